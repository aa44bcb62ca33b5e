//! What the model said, what the scheduler did, and how often they agree.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fmt, fs};

use itertools::Itertools;
use serde_json::Value;

/// By feasible node.
type Scores = BTreeMap<String, i64>;

#[derive(Clone)]
pub struct Prediction {
    scores: Scores,
    /// It need not wait for the old pod to end.
    pub is_at_once: bool,
    filters: Vec<String>,
    snapshot: String,
    scheduler_config: String,
}

impl Prediction {
    /// From a `replacement` of `explain`, and the files that it was given.
    pub fn new(replacement: &Value, snapshot: String, scheduler_config: String) -> Self {
        let list = |value: &Value| value.as_array().unwrap().clone();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let scores = list(&replacement["fits"]).into_iter().flat_map(|fit| {
            list(&fit["nodes"]).into_iter().map(move |node| (text(&node), fit["score"].as_i64().unwrap()))
        });
        Self {
            scores: scores.collect(),
            is_at_once: replacement["outcome"] == "Scheduled",
            filters: list(&replacement["refused"]).iter().map(|group| text(&group["filter"])).collect(),
            snapshot,
            scheduler_config,
        }
    }

    pub fn nowhere(&self) -> Self {
        Self { scores: Scores::new(), filters: Vec::new(), ..self.clone() }
    }
}

#[derive(Debug)]
pub struct Reality {
    pub node: Option<String>,
    scores: Scores,
    by_plugin: BTreeMap<String, Scores>,
    message: Value,
}

impl Reality {
    /// From the pod, and the scheduler's log lines about it.
    pub fn new<'a>(pod: &Value, log: impl Iterator<Item = &'a str>) -> Self {
        let node = pod["spec"]["nodeName"].as_str().map(String::from);
        // An only feasible node is not scored.
        let scores = node.iter().map(|node| (node.clone(), 0)).collect();
        let message = pod["status"]["conditions"][0]["message"].clone();
        let mut reality = Self { node, scores, by_plugin: BTreeMap::new(), message };
        for line in log {
            let field = |key: &str| line.split(' ').find_map(|word| word.strip_prefix(key)).unwrap().trim_matches('"');
            let score = || (field("node=").to_owned(), field("score=").parse().unwrap());
            if line.contains("Calculated node's final score") {
                reality.scores.extend([score()]);
            } else if line.contains("Plugin scored node") {
                reality.by_plugin.entry(field("plugin=").to_owned()).or_default().extend([score()]);
            }
        }
        reality
    }
}

#[derive(Default)]
pub struct Tally {
    pub placements: usize,
    pub refusals: usize,
    /// Pods for which the model named a node that the scheduler refused.
    pub false_fits: usize,
    pub false_refusals: usize,
    /// Placements on one of the model's top-scoring nodes.
    pub on_top: usize,
    /// Placements for which every node is as far behind the best as the scheduler has it.
    pub same_scores: usize,
    /// The filters that refused a node, and the scores that told nodes apart.
    pub filters: BTreeSet<String>,
    pub scorers: BTreeSet<String>,
}

impl Tally {
    pub fn add(&mut self, case: &str, prediction: &Prediction, reality: &Reality) {
        let (ours, theirs) = (behind_the_best(&prediction.scores), behind_the_best(&reality.scores));
        self.false_fits += usize::from(ours.keys().any(|node| !theirs.contains_key(node)));
        self.false_refusals += usize::from(theirs.keys().any(|node| !ours.contains_key(node)));
        if let Some(node) = &reality.node {
            self.placements += 1;
            self.on_top += usize::from(ours.get(node) == Some(&0));
            self.same_scores += usize::from(ours == theirs);
        } else {
            self.refusals += 1;
        }
        self.filters.extend(prediction.filters.iter().cloned());
        let telling = reality.by_plugin.iter().filter(|(_, scores)| !scores.values().all_equal());
        self.scorers.extend(telling.map(|(plugin, _)| plugin.clone()));
        if ours != theirs {
            let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(case.replace([',', ' '], "-"));
            fs::create_dir_all(&folder).unwrap();
            fs::write(folder.join("snapshot.json"), &prediction.snapshot).unwrap();
            fs::write(folder.join("scheduler.yaml"), &prediction.scheduler_config).unwrap();
            let Reality { by_plugin, message, .. } = reality;
            println!(
                "{case}, in {}\n  model     {ours:?}\n  scheduler {theirs:?}\n  {by_plugin:?} {message}",
                folder.display()
            );
        }
    }
}

/// The scheduler leaves out plugins that would score all nodes alike, so only differences compare.
fn behind_the_best(scores: &Scores) -> Scores {
    let best = scores.values().max().unwrap_or(&0);
    scores.iter().map(|(node, score)| (node.clone(), best - score)).collect()
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { placements, refusals, false_fits, false_refusals, on_top, same_scores, .. } = self;
        write!(
            f,
            "{placements} placed and {refusals} unschedulable; {false_fits} false fits, {false_refusals} false refusals; "
        )?;
        write!(f, "{on_top} on a top-scoring node, {same_scores} with the same scores")
    }
}
