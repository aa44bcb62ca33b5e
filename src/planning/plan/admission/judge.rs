//! Sorts a forecast's feasible nodes into good and bad ones, and decides whether the likely ones make a move worthwhile.

use fixedbitset::FixedBitSet;
use itertools::{Either, Itertools};

use super::{caution, surge};
use crate::cluster::model::{Name, STEER_TAINT};
use crate::cluster::snapshot::{NodeId, Snapshot};
use crate::planning::plan::command::{Landing, Method, Outcome};
use crate::planning::plan::context::{Candidate, Context};
use crate::planning::plan::cost::Cost;
use crate::planning::plan::hold::{Hold, NodeCounts, WayOut, hold_if};
use crate::planning::plan::rule::PlacementRule;
use crate::planning::plan::step::Turn;
use crate::planning::scheduler::{Fidelity, Forecast, Layout, Scheduler, both, without};

/// Thousands of nodes can tie.
const MOST_NAMED_LANDINGS: usize = 5;
/// A hold says which of the refused nodes would be better only if they are few enough for that to be of use.
const MOST_PRICED_REFUSALS: usize = 100;
/// So many have to reach `minLandingOdds` together.
const PACKING_EVICTIONS_JUDGED_AS_ONE: f64 = 20.0;

#[derive(Clone, Copy)]
enum Objection<'a> {
    NoBetter,
    Doomed,
    Kubelet,
    Skew,
    Contested,
    WorseFor(Turn<'a>),
    Breaks(PlacementRule),
}

pub(super) struct Judge<'a> {
    context: &'a Context<'a>,
    snapshot: &'a Snapshot,
    layout: &'a Layout<'a>,
    candidate: Candidate<'a>,
    forecast: &'a Forecast<'a>,
    cost: Cost<'a>,
    /// The feasible nodes without an objection.
    good: FixedBitSet,
    /// The others, each under the first objection to it.
    bad: Vec<(Objection<'a>, FixedBitSet)>,
}

impl<'a> Judge<'a> {
    pub(super) fn new(
        context: &'a Context<'a>,
        layout: &'a Layout<'a>,
        candidate: Candidate<'a>,
        forecast: &'a Forecast<'a>,
    ) -> Self {
        let snapshot = context.snapshot;
        let Candidate { turn, pod, origin, .. } = candidate;
        let cost = turn.cost(layout, pod);
        let good = forecast.feasible().clone();
        let mut judge = Self { context, snapshot, layout, candidate, forecast, cost, good, bad: Vec::new() };
        judge.require(&candidate.better_among(&judge.good, &judge.cost), Objection::NoBetter);
        judge.require(layout.lookup.destinations(), Objection::Doomed);
        judge.require(&layout.lookup.admitting(snapshot.pod(pod)), Objection::Kubelet);
        judge.object(&forecast.skewing, Objection::Skew);
        candidate.contested.into_iter().for_each(|nodes| judge.object(nodes, Objection::Contested));
        for other in context.turns_with_a_veto(pod, turn) {
            if !judge.good.is_clear() {
                judge.object(&other.vetoes(layout, turn, (pod, origin), &judge.good), Objection::WorseFor(other));
            }
        }
        for (rule, nodes) in candidate.guard.iter().flat_map(|guard| guard.breaches(layout, pod, origin)) {
            judge.object(&nodes, Objection::Breaks(rule));
        }
        judge
    }

    fn require(&mut self, nodes: &FixedBitSet, objection: Objection<'a>) {
        if !self.good.is_subset(nodes) {
            self.bad.push((objection, without(&self.good, nodes)));
            self.good.intersect_with(nodes);
        }
    }

    fn object(&mut self, nodes: &FixedBitSet, objection: Objection<'a>) {
        if !self.good.is_disjoint(nodes) {
            self.bad.push((objection, both(&self.good, nodes)));
            self.good.difference_with(nodes);
        }
    }

    /// Returns the landing to report, and the node to reserve.
    pub(super) fn decide(&self, method: Method, attempts: u32) -> Result<(Landing, Option<NodeId>), Hold> {
        let Self { snapshot, layout, forecast, candidate: Candidate { turn, .. }, .. } = *self;
        let feasible = forecast.feasible();
        let unknown = snapshot.unknown_nodes();
        let protections = &turn.step.protections;
        let known = without(feasible, unknown);
        hold_if(known.is_disjoint(layout.lookup.destinations()), || {
            let nodes = self.count(snapshot.all_nodes());
            if method == Method::Surge { Hold::SurgeNoRoom(nodes, true) } else { Hold::NoLanding(Some(nodes)) }
        })?;
        let is_unselected = || known.is_disjoint(&layout.lookup.nodes_matching(&protections.node_selector));
        hold_if(protections.node_fit && is_unselected(), || Hold::NodeSelector { at_origin: false })?;

        let mut ranked = self.ranked();
        let mut likely = FixedBitSet::new();
        if self.knows_scores() {
            // An unknown node may be fuller than it looks, so it cannot be counted on to beat the others.
            while likely.is_disjoint(&known)
                && let Some(nodes) = ranked.next()
            {
                likely.union_with(&nodes);
            }
        } else if turn.goal.is_optional() {
            likely = feasible.clone();
        } else {
            likely = both(feasible, layout.lookup.destinations());
        }
        // If only a rule of resilience rules out the better nodes, name that rule, and not the node that would win.
        if let Some((objection @ Objection::Breaks(_), nodes)) = self.bad.last().filter(|_| self.good.is_clear()) {
            nodes.minimum().map_or(Ok(()), |node| Err(self.hold(NodeId::at(node), *objection)))?;
        }
        if !likely.is_subset(&self.good) {
            let firsts =
                self.bad.iter().filter_map(|(objection, nodes)| Some((both(nodes, &likely).minimum()?, objection)));
            let first = firsts.min_by_key(|&(node, _)| node).map(|first| match first {
                (_, Objection::NoBetter) => self.last_obstacle().unwrap_or(first),
                _ => first,
            });
            first.map_or(Ok(()), |(node, &objection)| Err(self.hold(NodeId::at(node), objection)))?;
        }
        let good = without(&self.good, unknown);
        caution::check_destinations(self.context, turn.goal, &self.cost, &good)?;
        likely.difference_with(unknown);
        if self.knows_scores() {
            self.check_odds(self.needed_odds(method, attempts), &good, &likely, ranked)?;
        }

        let first = self.least_helpful(&likely);
        let outcome = if forecast.waits { Outcome::ScheduledAfterTermination } else { Outcome::Scheduled };
        let nodes = first.iter().map(|&node| snapshot.node(node).name.to_string()).collect();
        let landing = Landing { nodes, node_count: likely.count_ones(..), ..Landing::without_node(outcome) };
        Ok((landing, first.first().copied()))
    }

    /// If there are better nodes and none is good, what rules out the last of them.
    fn last_obstacle(&self) -> Option<(usize, &Objection<'a>)> {
        let (objection, nodes) = self.bad.last().filter(|_| self.good.is_clear())?;
        let is_lasting = matches!(objection, Objection::WorseFor(_) | Objection::Kubelet | Objection::Skew);
        Some((nodes.minimum().filter(|_| is_lasting)?, objection))
    }

    fn knows_scores(&self) -> bool {
        self.forecast.profile.fidelity == Fidelity::Full
    }

    /// The feasible nodes in sets of one score, the highest first.
    fn ranked(&self) -> impl Iterator<Item = FixedBitSet> {
        self.forecast.ranked(self.layout).map(|(_, nodes)| nodes)
    }

    /// The likely nodes, the dearest first. With the first reserved, the plan has enough moves wherever the pod lands.
    fn least_helpful(&self, likely: &FixedBitSet) -> Vec<NodeId> {
        let costs = self.cost.of(likely);
        let nodes = costs.groups().iter().rev().flat_map(|(_, nodes)| match self.knows_scores() {
            true => Either::Left(nodes.ones()),
            false => Either::Right(self.ranked().flat_map(|tied| both(&tied, nodes).into_ones())),
        });
        nodes.take(MOST_NAMED_LANDINGS).map(NodeId::at).collect_vec()
    }

    /// For each attempt. A packing makes many moves on its last few good nodes, and an eviction that misses them takes a
    /// node past `maxUtilization` for good.
    fn needed_odds(&self, method: Method, attempts: u32) -> f64 {
        let in_all = self.context.settings.min_landing_odds;
        match attempts {
            1 if self.candidate.empties && method != Method::Surge => {
                in_all.powf(1.0 / PACKING_EVICTIONS_JUDGED_AS_ONE)
            }
            1 => in_all,
            _ => 1.0 - (1.0 - in_all).powf(1.0 / f64::from(attempts)),
        }
    }

    /// Checks the chance that a sample holds a good node which outscores every bad one, both if it is drawn at random
    /// and along the scheduler's walk. The `lower` scores are read only until the chance suffices.
    fn check_odds(
        &self,
        needed: f64,
        good: &FixedBitSet,
        top: &FixedBitSet,
        lower: impl Iterator<Item = FixedBitSet>,
    ) -> Result<(), Hold> {
        let feasible = self.forecast.feasible();
        let sample = self.forecast.profile.sample_size(self.snapshot.nodes().len());
        let all = feasible.count_ones(..);
        if all <= sample || self.bad.is_empty() {
            return Ok(());
        }
        let at_random = |winners: usize| 1.0 - (1.0 - sample as f64 / all as f64).powf(winners as f64);
        let samples = || self.layout.lookup.walks().samples(feasible, sample);
        let mut met = samples();
        let mut winners = 0;
        let above_every_bad = lower.take_while(|nodes| nodes.is_subset(&self.good)).map(|nodes| both(&nodes, good));
        for nodes in [top.clone()].into_iter().chain(above_every_bad) {
            winners += nodes.count_ones(..);
            met.mark(&nodes);
            if at_random(winners) >= needed && met.odds_of_meeting() >= needed {
                return Ok(());
            }
        }
        let odds = at_random(winners).min(samples().odds_of_a_good_winner(self.ranked(), good));
        hold_if(odds < needed, || Hold::LowOdds(odds.into(), self.could_retry()))
    }

    fn could_retry(&self) -> bool {
        !super::may_surge_against_odds(self.context, self.candidate)
            && surge::check_eligible(self.snapshot, self.candidate.pod).is_ok()
    }

    fn could_steer(&self) -> bool {
        !self.context.settings.steering
            && self.knows_scores()
            && !self.snapshot.pod(self.candidate.pod).tolerates_softly(STEER_TAINT)
            && !self.good.is_subset(self.snapshot.unknown_nodes())
    }

    fn way_out(&self, better: &NodeCounts) -> WayOut {
        let Candidate { turn, pod, destinations, .. } = self.candidate;
        let strategy = &turn.step.strategy;
        let has_none = better.open == 0 && destinations.is_none();
        match has_none.then(|| strategy.explain_no_better_node(self.layout, pod)).flatten() {
            Some(cause) => WayOut::Strategy { cause, setting: strategy.setting().as_deref().map(Name::new) },
            None if self.could_steer() => WayOut::Steering,
            None => WayOut::Unknown,
        }
    }

    /// Whether this replacement and the earlier ones land well, whichever the scheduler meets first.
    pub(super) fn is_safe_in_any_order(&self, scheduler: &Scheduler<'_>, if_first: &Forecast<'_>) -> bool {
        let leaves_their_room = match self.knows_scores() {
            true => if_first.top(self.layout).all(|node| self.good.contains(node.index())),
            false => if_first.feasible().is_subset(self.forecast.feasible()),
        };
        let is_contested = |node| scheduler.expected.is_contested(self.layout, self.candidate.pod, NodeId::at(node));
        let Candidate { pod, guard, .. } = self.candidate;
        let is_a_guess = guard.is_some_and(|guard| guard.depends_on(self.layout, pod, &scheduler.expected.pods));
        leaves_their_room && !is_a_guess && !self.good.ones().all(is_contested)
    }

    /// The nodes that would have to score less for so many good ones to beat all the others. `None` if no node is good.
    pub(super) fn rivals(&self, winners: usize) -> Option<FixedBitSet> {
        let good = without(&without(&self.good, self.snapshot.unknown_nodes()), self.layout.kept_empty());
        let mut wanted = Some(winners.min(good.count_ones(..))).filter(|&wanted| wanted > 0)?;
        let mut rivals = without(&without(self.forecast.feasible(), &self.good), self.layout.kept_empty());
        // Scores that are not known may be anything.
        if self.knows_scores() {
            let mut ranked = self.ranked();
            let mut above = FixedBitSet::new();
            while wanted > 0
                && let Some(nodes) = ranked.next()
            {
                wanted = wanted.saturating_sub(nodes.intersection_count(&good));
                above.union_with(&nodes);
            }
            rivals.intersect_with(&above);
        }
        Some(rivals)
    }

    fn hold(&self, id: NodeId, objection: Objection<'_>) -> Hold {
        let node = self.snapshot.node(id).name.clone();
        match objection {
            Objection::Breaks(rule) => Hold::LessResilient { node, rule },
            Objection::Contested => Hold::Contested,
            Objection::Skew => Hold::SurgeSkew { node, can_steer: self.could_steer() },
            Objection::Doomed | Objection::Kubelet => {
                let check = self.snapshot.pod(self.candidate.pod).spec.kubelet_needs.check(self.snapshot.node(id));
                match (objection, check) {
                    (Objection::Kubelet, Err(refusal)) => Hold::KubeletRefuses { node, refusal },
                    _ => Hold::DoomedLanding(node),
                }
            }
            Objection::WorseFor(other) => Hold::Conflict { node, other: other.as_opponent().into() },
            Objection::NoBetter => {
                let all = self.snapshot.all_nodes();
                let feasible = self.forecast.feasible();
                let are_many = all.difference_count(feasible) > MOST_PRICED_REFUSALS;
                let better =
                    self.count(self.candidate.better_among(if are_many { feasible } else { &all }, &self.cost));
                let refused = are_many.then(|| self.count(without(&all, feasible)).into());
                Hold::NoImprovement { node, way_out: self.way_out(&better), better, refused }
            }
        }
    }

    fn count(&self, mut nodes: FixedBitSet) -> NodeCounts {
        let Self { snapshot, layout, forecast: Forecast { verdicts, .. }, .. } = self;
        let unknown = nodes.intersection_count(snapshot.unknown_nodes()) as u32;
        nodes.difference_with(snapshot.unknown_nodes());
        let passed = both(&nodes, verdicts.passed());
        let open = passed.intersection_count(layout.lookup.destinations()) as u32;
        let refused = verdicts.refused().map(|(refusal, refused)| (refusal, refused.intersection_count(&nodes) as u32));
        let refused = refused.map(|(refusal, count)| (refusal.to_string().into(), count));
        NodeCounts { open, unusable: passed.count_ones(..) as u32 - open, unknown, refused: refused.collect() }
    }
}
