//! One pod: what each strategy made of it, and what protects it.

use itertools::Itertools;
use serde::Serialize;

use super::facts;
use crate::model::{Name, Pod, Qos};
use crate::plan::inquiry::{Answers, Ruling};
use crate::plan::prospect::Prospect;
use crate::plan::{Config, Eviction, Goal, Held, Hold, Step, Subject};
use crate::snapshot::PodId;

/// Of one strategy about one workload, which can have one for each node.
const MOST_REMARKS: usize = 5;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PodAccount {
    pub namespace: String,
    pub name: String,
    pub node: Option<String>,
    /// `Kind/name`.
    pub workload: String,
    /// Its phase, or `Terminating`.
    pub phase: &'static str,
    pub ready: bool,
    pub qos_class: Qos,
    pub cpu_shares: i64,
    pub verdict: Stance,
    /// The plan's own entries.
    pub eviction: Option<Eviction>,
    pub held: Option<Held>,
    pub strategies: Vec<Opinion>,
    pub protections: Vec<Protection>,
    pub budgets: Vec<String>,
    pub replacement: Option<Prospect>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) enum Stance {
    Evict,
    Held,
    NotWanted,
    NotExamined,
}

/// What one strategy made of the pod.
#[derive(Debug, Serialize)]
pub(crate) struct Opinion {
    pub profile: String,
    pub strategy: String,
    pub verdict: Stance,
    pub detail: String,
    /// The first is the one that decided.
    pub holds: Vec<Obstacle>,
    /// What it reported about the pod's workload or node, or the cluster.
    pub remarks: Vec<String>,
}

#[derive(Debug, PartialEq, Serialize)]
pub(crate) struct Obstacle {
    pub cause: &'static str,
    pub detail: String,
    pub setting: Option<String>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Protection {
    pub profile: String,
    #[serde(flatten)]
    pub obstacle: Obstacle,
}

impl From<&Held> for Obstacle {
    fn from(held: &Held) -> Self {
        Self { cause: held.cause, detail: held.detail.clone(), setting: held.setting.clone() }
    }
}

impl From<Hold> for Obstacle {
    fn from(hold: Hold) -> Self {
        Self { cause: hold.cause(), detail: hold.to_string(), setting: hold.setting() }
    }
}

pub(super) fn is_about(subject: &Subject, pod: &Pod) -> bool {
    subject.pod == pod.name() && subject.namespace == pod.namespace()
}

impl PodAccount {
    pub(super) fn new(config: &Config, answers: &Answers<'_>, id: PodId) -> Self {
        let snapshot = answers.before().snapshot();
        let pod = snapshot.pod(id);
        let eviction = answers.plan.evictions.iter().find(|own| is_about(&own.subject, pod)).cloned();
        let held = answers.plan.held.iter().find(|own| is_about(&own.subject, pod)).cloned();
        let case = Case { config, answers, id, pod, eviction: eviction.as_ref(), held: held.as_ref() };
        let strategies = config.steps.iter().enumerate().flat_map(|(index, step)| case.opinions(index, step));
        let strategies = strategies.collect_vec();
        let profiles = config.steps.iter().unique_by(|step| &step.profile).filter(|_| snapshot.node_of(id).is_some());
        let protections = profiles.flat_map(|step| {
            let holds = step.protections.all(snapshot, config, id).into_iter();
            holds.map(|hold| Protection { profile: step.profile.clone(), obstacle: hold.into() })
        });
        Self {
            namespace: pod.namespace.to_string(),
            name: pod.name.to_string(),
            node: pod.node.as_ref().map(Name::to_string),
            workload: snapshot.workload_of(id).owner.to_string(),
            phase: if pod.deleted.is_some() { "Terminating" } else { pod.phase.into() },
            ready: pod.is_ready(),
            qos_class: pod.qos,
            cpu_shares: pod.cpu_shares(),
            verdict: match (&eviction, &held) {
                (Some(_), _) => Stance::Evict,
                (None, Some(_)) => Stance::Held,
                _ if strategies.iter().all(|own| own.verdict == Stance::NotExamined) => Stance::NotExamined,
                _ => Stance::NotWanted,
            },
            eviction,
            held,
            strategies,
            protections: protections.collect(),
            budgets: snapshot.budgets_of(pod).map(|budget| budget.name.to_string()).sorted().collect(),
            replacement: answers.prospect(id).cloned(),
        }
    }
}

struct Case<'a, 'l> {
    config: &'a Config,
    answers: &'a Answers<'l>,
    id: PodId,
    pod: &'a Pod,
    eviction: Option<&'a Eviction>,
    held: Option<&'a Held>,
}

impl Case<'_, '_> {
    /// One for each goal that the step proposed the pod for, or else one that says why there is none.
    fn opinions(&self, index: usize, step: &Step) -> Vec<Opinion> {
        let opinion = |verdict: Stance, detail: String, holds: Vec<Obstacle>| Opinion {
            profile: step.profile.clone(),
            strategy: step.name.clone(),
            remarks: if verdict == Stance::NotExamined { Vec::new() } else { self.remarks(index, step) },
            verdict,
            detail,
            holds,
        };
        let ruled = self.answers.rulings(self.id, index).map(|Ruling { reason, holds }| {
            // An accepted move is still held if no window is open.
            let holds = holds.iter().chain(self.held.filter(|_| holds.is_empty())).map(Obstacle::from).collect_vec();
            opinion(if holds.is_empty() { Stance::Evict } else { Stance::Held }, reason.clone(), holds)
        });
        let mut opinions = ruled.collect_vec();
        if opinions.is_empty() {
            let (verdict, detail) = match (self.exclusion(step), self.eviction) {
                (Some(why), _) => (Stance::NotExamined, why.to_owned()),
                (None, Some(own)) => (Stance::NotWanted, format!("{} moves it already", own.subject.strategy)),
                (None, None) => (Stance::NotWanted, facts::unwanted(step, self.answers.before(), self.id)),
            };
            opinions.push(opinion(verdict, detail, Vec::new()));
        }
        opinions
    }

    /// Why the pod is not among those that the step may propose.
    fn exclusion(&self, step: &Step) -> Option<&'static str> {
        let (layout, pod) = (self.answers.before(), self.pod);
        Some(match layout.snapshot().node_of(self.id) {
            _ if pod.deleted.is_some() => "it is already terminating",
            None if pod.node.is_some() => "its node was not found",
            None if pod.spec.gated => "it has no node yet, and scheduling gates keep it from the scheduler",
            None => "it has no node yet",
            Some(node) if !self.config.node_roles.admit(layout.snapshot().node(node)) => {
                "the policy's nodeRoles leave out its node"
            }
            Some(node) if !layout.is_examined(node) => "the policy's nodeSelector leaves out its node",
            _ if !step.strategy.selects(pod) => "the strategy's arguments leave it out, by namespace, label or owner",
            _ if pod.is_finished() && !step.strategy.goals().contains(&Goal::Remove) => "it has finished",
            _ => return None,
        })
    }

    /// Picks from the plan's own lists.
    fn remarks(&self, index: usize, step: &Step) -> Vec<String> {
        let (plan, snapshot) = (&self.answers.plan, self.answers.before().snapshot());
        let (workload, node) = (snapshot.workload_of(self.id), self.pod.node.as_deref().unwrap_or_default());
        let (owner, namespace) = (workload.owner.to_string(), workload.namespace.as_str());
        let fine = plan.fine.iter().filter(|fine| {
            fine.workload == owner
                && fine.namespace == namespace
                && fine.strategy == step.name
                && fine.profile == step.profile
        });
        let fine = fine.map(|fine| fine.detail.as_str()).sorted_by_key(|detail| !detail.split(' ').contains(&node));
        let heading = format!("{}: ", step.name);
        let notes = plan.notes.iter().filter_map(|note| note.strip_prefix(&heading)).filter(|note| {
            let first_word = note.split(' ').next().unwrap_or_default();
            first_word == node || snapshot.node_named(&Name::new(first_word)).is_none()
        });
        let mut holds = self.answers.rulings(self.id, index).flat_map(|ruling| &ruling.holds);
        let gloss = holds.find_map(|held| facts::no_better(step, self.answers.before(), self.id, &held.hold));
        let remarks = gloss.as_deref().into_iter().chain(fine).chain(notes).take(MOST_REMARKS);
        remarks.map(|remark| remark.trim_end_matches('.').to_owned()).collect()
    }
}
