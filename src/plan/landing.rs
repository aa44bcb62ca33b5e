//! Decides whether a replacement's likely landings make an eviction worthwhile.

use std::cmp::Reverse;
use std::ops::Range;

use fixedbitset::FixedBitSet;
use itertools::Itertools;

use super::caution::Caution;
use super::hold::{Hold, hold_if};
use super::report::{Landing, Outcome};
use super::{Config, Cost, Goal, Step};
use crate::model::{Name, Pod};
use crate::scheduler::{Fidelity, Forecast, Layout, Scheduler, Walks};
use crate::snapshot::{NodeId, PodId, Snapshot};

/// Thousands of nodes can tie.
const MOST_NAMED_LANDINGS: usize = 5;
/// How many nodes below the top score are judged at first. Each batch costs a few passes over all nodes.
const FIRST_BATCH: usize = 32;
/// In a full cluster every victim is held, and pricing each one's refused nodes for a message would cost pods × nodes.
const MOST_PRICED_REFUSALS: usize = 100;

/// One strategy's wish to move one pod.
#[derive(Clone, Copy)]
pub(super) struct Proposal<'a> {
    pub config: &'a Config,
    pub caution: Caution,
    pub step: &'a Step,
    pub goal: Goal,
    pub pod: PodId,
    pub origin: NodeId,
}

/// The landing to report, and the node to reserve.
type Decision = Result<(Landing, Option<NodeId>), Hold>;

pub(super) fn decide(scheduler: &mut Scheduler<'_>, proposal: Proposal<'_>) -> Decision {
    let Proposal { config, goal, .. } = proposal;
    let snapshot = scheduler.layout().snapshot();
    let pod = snapshot.pod(proposal.pod);
    let without_node = |outcome: Outcome| Ok((Landing::without_node(outcome), None));
    if pod.is_finished() {
        return without_node(Outcome::NotReplaced);
    }
    if pod.owner.is_none() {
        return if goal.is_optional() { Err(Hold::NotReplaced) } else { without_node(Outcome::NotReplaced) };
    }
    if goal == Goal::Remove {
        return without_node(Outcome::Unknown);
    }
    if pod.is_owned_by("DaemonSet") && !may_stay(scheduler.layout(), pod, proposal.origin) {
        hold_if(goal == Goal::Restart && pod.is_ready(), || Hold::NotReplaced)?;
        return without_node(Outcome::NotReplaced);
    }
    let pinned = pod.is_owned_by("DaemonSet") || snapshot.controller_of(pod).is_some_and(|own| own.pinned);
    hold_if(pinned && goal != Goal::Restart, || Hold::Pinned)?;

    let unknown = scheduler.unknown_about(proposal.pod);
    if let Some(unknown) = &unknown {
        let blocks = goal != Goal::Restart && pod.is_ready() && !config.allow_unknown_landings;
        hold_if(blocks, || Hold::UnknownLanding(unknown.clone()))?;
    }
    let overlaps = overlaps_its_replacement(pod, config);
    let forecast = scheduler.forecast(proposal.pod, overlaps);
    hold_if(config.migrates(pod) && forecast.waits, || {
        Hold::NoLanding("none has room while it is still running".into())
    })?;
    let may_go_pending = match goal {
        Goal::Restart if !pod.is_ready() => true,
        _ => config.allow_pending_replacements && goal != Goal::Improve,
    };
    let (mut landing, node) = if forecast.feasible.is_empty() && may_go_pending {
        (Landing::without_node(Outcome::Pending), None)
    } else {
        Judge::new(scheduler.layout(), proposal, &forecast).decide()?
    };
    if let Some(victim) = forecast.endangered.map(|victim| snapshot.pod(victim)) {
        return Err(Hold::WouldPreempt(format!("{}/{}", victim.namespace, victim.name)));
    }
    if node.is_some()
        && let Some(leading) = scheduler.forecast_in_the_lead(proposal.pod, overlaps)
    {
        hold_if(
            !Judge::new(scheduler.layout(), proposal, &forecast).is_safe_in_any_order(scheduler, &leading),
            || Hold::Contested,
        )?;
    }
    if unknown.is_some() && node.is_some() {
        landing.outcome = Outcome::Unknown;
    }
    Ok((landing, node))
}

/// Whether a DaemonSet would create its pod on this node again.
fn may_stay(layout: &Layout<'_>, pod: &Pod, node: NodeId) -> bool {
    layout.lookup.tolerating(pod).contains(node.index()) && layout.lookup.allowed(pod).contains(node.index())
}

/// These controllers replace a pod as soon as it starts terminating. Others wait until it is gone.
pub(super) fn overlaps_its_replacement(pod: &Pod, config: &Config) -> bool {
    let ends_at_once = config.grace_period_seconds.map_or(pod.spec.ends_at_once, |seconds| seconds == 0);
    config.migrates(pod)
        || (!ends_at_once && matches!(pod.owner_kind(), Some("ReplicaSet" | "ReplicationController" | "Job")))
}

#[derive(Clone, Copy)]
enum Objection<'a> {
    Doomed,
    NoBetter,
    WorseFor(&'a Step),
}

struct Judge<'a> {
    snapshot: &'a Snapshot,
    proposal: Proposal<'a>,
    forecast: &'a Forecast<'a>,
    walks: &'a Walks,
    own: Cost<'a>,
    own_at_origin: Option<i64>,
    /// The other enabled goals of equal or higher rank, each with its cost at the origin.
    vetoes: Vec<(&'a Step, Cost<'a>, Option<i64>)>,
}

impl<'a> Judge<'a> {
    fn new(layout: &'a Layout<'a>, proposal: Proposal<'a>, forecast: &'a Forecast<'a>) -> Self {
        let Proposal { config, pod, origin, .. } = proposal;
        let snapshot = layout.snapshot();
        let goals = config.goals_about(snapshot.pod(pod));
        let is_own = |step: &Step, goal: Goal| std::ptr::eq(step, proposal.step) && goal == proposal.goal;
        let vetoes = goals.filter(|&(step, goal)| goal <= proposal.goal && !is_own(step, goal)).map(|(step, goal)| {
            let cost = step.strategy.cost(goal, layout, pod);
            let at_origin = cost.at(origin);
            (step, cost, at_origin)
        });
        let own = proposal.step.strategy.cost(proposal.goal, layout, pod);
        let walks = layout.lookup.walks();
        Self { snapshot, proposal, forecast, walks, own_at_origin: own.at(origin), own, vetoes: vetoes.collect() }
    }

    fn decide(&self) -> Decision {
        let Proposal { config, step, pod, .. } = self.proposal;
        let (snapshot, feasible) = (self.snapshot, &self.forecast.feasible);
        let known = || feasible.iter().filter(|&&(node, _)| !snapshot.is_unknown(node));
        hold_if(!known().any(|&(node, _)| snapshot.node(node).is_destination()), || self.no_landing())?;
        let selector = &step.protections.node_selector;
        let fits_selected = || known().any(|&(node, _)| selector.matches(&snapshot.node(node).labels));
        hold_if(step.protections.node_fit && !fits_selected(), || {
            Hold::NodeSelector("it fits on no node that matches")
        })?;

        let profile = config.schedulers.of(&snapshot.pod(pod).spec.scheduler);
        let scores_are_known = profile.fidelity == Fidelity::Full;
        // An unknown node may be fuller than it looks, so it cannot be counted on to beat the others.
        let top = known().map(|&(_, score)| score).max().unwrap_or(0);
        let is_likely = |node: NodeId, score: i64| match scores_are_known {
            true => score >= top,
            false => self.proposal.goal.is_optional() || snapshot.node(node).is_destination(),
        };
        let mut likely: Vec<(NodeId, i64)> =
            feasible.iter().copied().filter(|&(node, score)| is_likely(node, score)).collect();
        if let Some((node, objection)) = likely.iter().find_map(|&(node, _)| Some((node, self.objection(node)?))) {
            return Err(self.hold(node, objection));
        }
        let good = known().map(|&(node, _)| node).filter(|&node| self.objection(node).is_none());
        self.proposal.caution.check_destinations(snapshot, self.proposal.goal, &self.own, good)?;
        let sample = profile.sample_size(snapshot.nodes().len());
        if scores_are_known && feasible.len() > sample {
            self.check_odds(sample, top)?;
        }

        // Reserving the least helpful landing leaves the plan enough moves whichever one it is.
        likely.retain(|&(node, _)| !snapshot.is_unknown(node));
        let ranks = likely.iter().map(|&(node, score)| (Reverse(self.own.at(node)), Reverse(score), node));
        let first = ranks.k_smallest(MOST_NAMED_LANDINGS).map(|(.., node)| node).collect_vec();
        let outcome = if self.forecast.waits { Outcome::ScheduledAfterTermination } else { Outcome::Scheduled };
        let nodes = first.iter().map(|&node| snapshot.node(node).name.to_string()).collect();
        Ok((Landing { outcome, nodes, node_count: likely.len() }, first.first().copied()))
    }

    /// Whether the move stays sound however earlier replacements land, and they do if it lands first.
    fn is_safe_in_any_order(&self, scheduler: &Scheduler<'_>, leading: &Forecast<'_>) -> bool {
        let Proposal { config, pod, .. } = self.proposal;
        let is_good = |node: NodeId| self.forecast.verdicts.passes(node) && self.objection(node).is_none();
        let leaves_their_room = match config.schedulers.of(&self.snapshot.pod(pod).spec.scheduler).fidelity {
            Fidelity::Full => leading.top().all(is_good),
            _ => leading.verdicts.passed().is_subset(self.forecast.verdicts.passed()),
        };
        leaves_their_room
            && self.forecast.feasible.iter().any(|&(node, _)| is_good(node) && !scheduler.is_contested(pod, node))
    }

    fn is_better(&self, node: NodeId) -> bool {
        match (self.proposal.goal, self.own_at_origin) {
            (Goal::Restart, _) => true,
            (Goal::Comply, None) => node != self.proposal.origin,
            (_, at_origin) => self.own.at(node) < at_origin,
        }
    }

    fn objection(&self, node: NodeId) -> Option<Objection<'a>> {
        if !self.is_better(node) {
            Some(Objection::NoBetter)
        } else if !self.snapshot.node(node).is_destination() {
            Some(Objection::Doomed)
        } else {
            self.vetoes
                .iter()
                .find(|(_, cost, at_origin)| cost.at(node) > *at_origin)
                .map(|veto| Objection::WorseFor(veto.0))
        }
    }

    /// Checks the chance that a sample holds a good node which outscores every bad one, both if it is
    /// drawn at random and along the scheduler's walk. The nodes at `top` and above are known to be good,
    /// and lower scores are judged only until the chance suffices.
    fn check_odds(&self, sample: usize, top: i64) -> Result<(), Hold> {
        let (feasible, needed) = (&self.forecast.feasible, self.proposal.config.min_landing_odds);
        let (walks, passed) = (self.walks, self.forecast.verdicts.passed());
        let miss = 1.0 - sample as f64 / feasible.len() as f64;
        let at_random = |winners: &FixedBitSet| 1.0 - miss.powf(winners.count_ones(..) as f64);
        let is_known = |node: &NodeId| !self.snapshot.is_unknown(*node);
        let scoring = |scores: Range<i64>| feasible.iter().filter(move |(_, score)| scores.contains(score));
        let known = |scores: Range<i64>| scoring(scores).map(|&(node, _)| node).filter(is_known).map(NodeId::index);
        let mut winners = FixedBitSet::with_capacity(passed.len());
        known(top..i64::MAX).for_each(|node| winners.insert(node));
        let (mut judged_down_to, mut batch) = (top, FIRST_BATCH);
        let suffice = |winners: &FixedBitSet| {
            at_random(winners) >= needed && walks.odds_of_meeting(winners, passed, sample) >= needed
        };
        while !suffice(&winners) {
            let Some(next) = self.forecast.score_of_next(batch, judged_down_to) else { break };
            let bad = scoring(next..judged_down_to).filter(|&&(node, _)| self.objection(node).is_some());
            let best_bad = bad.map(|&(_, score)| score).max();
            known(best_bad.map_or(next, |score| score + 1)..judged_down_to).for_each(|node| winners.insert(node));
            if best_bad.is_some() {
                if suffice(&winners) {
                    break;
                }
                let is_good = |node: NodeId| is_known(&node) && self.objection(node).is_none();
                let odds = at_random(&winners).min(walks.odds_of_a_good_winner(feasible, sample, is_good));
                return hold_if(odds < needed, || Hold::LowOdds(odds));
            }
            (judged_down_to, batch) = (next, batch * 4);
        }
        Ok(())
    }

    fn hold(&self, node: NodeId, objection: Objection<'_>) -> Hold {
        let node: Name = self.snapshot.node(node).name.clone();
        match objection {
            Objection::Doomed => Hold::DoomedLanding(node),
            Objection::WorseFor(step) => Hold::Conflict { node, strategy: step.name.clone() },
            Objection::NoBetter => Hold::NoImprovement { node, alternatives: self.alternatives() },
        }
    }

    /// What keeps the replacement off the nodes where it would be better off.
    fn alternatives(&self) -> String {
        let (all, passed) = (self.snapshot.all_nodes(), self.forecast.verdicts.passed());
        let better = |nodes: &FixedBitSet| {
            let better = nodes.ones().filter(|&node| self.is_better(NodeId::at(node))).collect();
            let census = self.census(better, "that the scheduler does not clearly prefer");
            (!census.is_empty()).then(|| format!("better nodes: {census}"))
        };
        if all.difference_count(passed) <= MOST_PRICED_REFUSALS {
            return better(&all).unwrap_or_else(|| "no node is better".to_owned());
        }
        let mut refused = all;
        refused.difference_with(passed);
        let feasible = better(passed).unwrap_or_else(|| "no feasible node is better".to_owned());
        format!("{feasible}; refused: {}", self.census(refused, ""))
    }

    fn no_landing(&self) -> Hold {
        Hold::NoLanding(self.census(self.snapshot.all_nodes(), "feasible"))
    }

    /// Counts nodes by what keeps the replacement off them, as the scheduler's events do.
    fn census(&self, mut nodes: FixedBitSet, otherwise: &str) -> String {
        let Self { snapshot, forecast: Forecast { verdicts, .. }, .. } = self;
        let unknown = nodes.intersection_count(snapshot.unknown_nodes());
        nodes.difference_with(snapshot.unknown_nodes());
        let passed = nodes.intersection_count(verdicts.passed());
        let open = verdicts
            .passed()
            .intersection(&nodes)
            .filter(|&node| snapshot.node(NodeId::at(node)).is_destination())
            .count();
        let ours = [
            (otherwise, open),
            ("not ready or being removed", passed - open),
            ("unknown because of an unreadable object", unknown),
        ];
        let ours = ours.into_iter().sorted().map(|(text, count)| (text.to_owned(), count));
        let refused = verdicts.refused().map(|(refusal, own)| (refusal.to_string(), own.intersection_count(&nodes)));
        ours.chain(refused).filter(|&(_, count)| count > 0).map(|(text, count)| format!("{count} {text}")).join(", ")
    }
}
