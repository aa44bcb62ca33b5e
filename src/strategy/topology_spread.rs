//! `RemovePodsViolatingTopologySpreadConstraint`: restores the spread that pods ask for.
//!
//! A constraint's imbalance is the sum, over all pairs of its domains, of the squared amount by
//! which their difference exceeds `maxSkew`, divided by the number of domains. It is zero exactly
//! when the constraint holds, so slack in one constraint is free to be spent on another. A
//! workload's constraints are solved together by lowering the sum of their imbalances.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Deserialize;

use super::scope::{LabelSelector, Namespaces};
use crate::model::{Pod, SpreadConstraint};
use crate::plan::{Cost, Goal, Planner, Strategy, Verdict, balance};
use crate::scheduler::{Layout, Tally};
use crate::snapshot::{NodeId, PodId};

/// Keeps the division by the number of domains in whole numbers.
const SCALE: i64 = 1 << 16;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct TopologySpread {
    namespaces: Namespaces,
    label_selector: LabelSelector,
    constraints: Vec<WhenUnsatisfiable>,
    /// Accepted, and without effect: the landing is always checked.
    #[serde(rename = "topologyBalanceNodeFit")]
    _node_fit: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
enum WhenUnsatisfiable {
    DoNotSchedule,
    ScheduleAnyway,
}

fn goal_of(constraint: &SpreadConstraint) -> Goal {
    if constraint.hard { Goal::Spread } else { Goal::Improve }
}

impl Strategy for TopologySpread {
    fn goals(&self) -> Vec<Goal> {
        let hard = self.constraints.is_empty() || self.constraints.contains(&WhenUnsatisfiable::DoNotSchedule);
        let soft = self.constraints.contains(&WhenUnsatisfiable::ScheduleAnyway);
        [hard.then_some(Goal::Spread), soft.then_some(Goal::Improve)].into_iter().flatten().collect()
    }

    fn propose(&self, goal: Goal, planner: &mut Planner<'_>) {
        let groups = planner.layout().lookup.spread_groups().iter();
        let examined = groups.filter(|group| group.pods.iter().any(|&pod| planner.origin(pod).is_some()));
        let enabled = self.goals();
        for pods in examined.map(|group| group.pods.clone()).collect_vec() {
            let carrier = planner.snapshot().pod(pods[0]);
            for constraint in carrier.spec.spread.iter() {
                if goal_of(constraint) == goal {
                    report_if_fine(planner, pods[0], constraint);
                } else if !enabled.contains(&goal_of(constraint)) {
                    advise_if_violated(planner, pods[0], constraint);
                }
            }
            while propose_one(planner, goal, &pods) != Verdict::Refused {}
        }
    }

    fn cost<'a>(&'a self, goal: Goal, layout: &'a Layout<'_>, pod: PodId) -> Cost<'a> {
        let counting = layout.lookup.constraints_counting(layout.snapshot().pod(pod));
        let without_pod = |other: PodId| layout.node_of(other).filter(|_| other != pod);
        let spreads: Vec<Spread<'_>> = counting
            .filter(|(_, constraint)| goal_of(constraint) == goal)
            .map(|(carrier, constraint)| Spread::new(Tally::new(layout, carrier, constraint, without_pod), constraint))
            .collect();
        Cost::by_node(move |node| spreads.iter().map(|spread| spread.cost_of_arriving(node)).sum())
    }

    fn selects(&self, pod: &Pod) -> bool {
        self.namespaces.selects(pod) && self.label_selector.0.matches(&pod.labels)
    }
}

/// Proposes the pod whose leaving does the most for all the violated constraints together.
fn propose_one(planner: &mut Planner<'_>, goal: Goal, pods: &[PodId]) -> Verdict {
    let (snapshot, layout) = (planner.snapshot(), planner.layout());
    let carrier = snapshot.pod(pods[0]);
    let constraints = carrier.spec.spread.iter().filter(|constraint| goal_of(constraint) == goal);
    let spreads: Vec<Spread<'_>> = constraints.map(|constraint| Spread::current(layout, carrier, constraint)).collect();
    let reason = spreads.iter().filter(|spread| spread.is_violated()).map(Spread::violation).join("; ");
    if reason.is_empty() {
        return Verdict::Refused;
    }
    let on_node = pods.iter().filter_map(|&pod| layout.node_of(pod)).counts();
    let victims = pods.iter().filter_map(|&id| {
        let (pod, node) = (snapshot.pod(id), planner.origin(id)?);
        let counting = || spreads.iter().filter(|spread| spread.constraint.selects(&pod.labels));
        counting().any(|spread| spread.is_overfull(node)).then(|| {
            let relief: i64 = counting().map(|spread| spread.relief_of_leaving(node)).sum();
            let fullness: u32 = counting().filter_map(|spread| spread.tally.count_at(node)).sum();
            (
                Reverse((relief, fullness)),
                pod.marks.prefer_no_eviction,
                Reverse(on_node.get(&node)),
                planner.harm(id),
                id,
            )
        })
    });
    let victims = victims.sorted().map(|(.., id)| id);
    planner.propose_one_of(victims, &reason)
}

fn report_if_fine(planner: &mut Planner<'_>, carrier: PodId, constraint: &SpreadConstraint) {
    let (layout, pod) = (planner.layout(), planner.snapshot().pod(carrier));
    let spread = Spread::current(layout, pod, constraint);
    let key = &constraint.topology_key;
    let detail = if layout.lookup.topology(key).domains.is_empty() {
        format!("no node has the topologyKey {key}, so moving pods cannot help that constraint")
    } else if spread.tally.domains().next().is_none() {
        format!("no node that it can use has {key} and the other keys of its constraints")
    } else if constraint.counting_selector().is_none() || !constraint.selects(&pod.labels) {
        format!("its constraint on {key} does not count its own pods, so moving them changes nothing")
    } else if spread.is_violated() {
        return;
    } else {
        format!("{key} has {}, within maxSkew {}", balance::describe(spread.tally.domains()), constraint.max_skew)
    };
    planner.report_fine(carrier, &detail);
}

fn advise_if_violated(planner: &mut Planner<'_>, carrier: PodId, constraint: &SpreadConstraint) {
    let spread = Spread::current(planner.layout(), planner.snapshot().pod(carrier), constraint);
    if spread.is_violated() {
        let kind = if constraint.hard { WhenUnsatisfiable::DoNotSchedule } else { WhenUnsatisfiable::ScheduleAnyway };
        let advice = format!("{}, but the strategy's `constraints` do not list {kind:?}.", spread.violation());
        planner.advise(carrier, &advice);
    }
}

/// One constraint's counts, and what one pod more or less does to its imbalance.
struct Spread<'a> {
    constraint: &'a SpreadConstraint,
    tally: Tally,
    minimum: u32,
    /// For each count that a domain has: the rise in imbalance as one such domain reaches that
    /// count, and as it goes one beyond.
    steps: BTreeMap<u32, (i64, i64)>,
}

impl<'a> Spread<'a> {
    fn current(layout: &Layout<'_>, carrier: &Pod, constraint: &'a SpreadConstraint) -> Self {
        Self::new(Tally::new(layout, carrier, constraint, |pod| layout.node_of(pod)), constraint)
    }

    fn new(tally: Tally, constraint: &'a SpreadConstraint) -> Self {
        let counts = tally.domains().map(|(_, count)| count).chain(tally.lacks_domains().then_some(0));
        let histogram: Vec<(usize, u32)> = counts.sorted_unstable().dedup_with_count().collect();
        let domains: usize = histogram.iter().map(|(domains, _)| domains).sum();
        let penalty = |difference: i64| (difference.abs() - i64::from(constraint.max_skew)).max(0).pow(2);
        let rise_from = |count: i64| -> i64 {
            let against = |&(domains, other): &(usize, u32)| {
                domains as i64 * (penalty(count + 1 - i64::from(other)) - penalty(count - i64::from(other)))
            };
            histogram.iter().map(against).sum::<i64>() * (SCALE / domains as i64).max(1)
        };
        let steps =
            histogram.iter().map(|&(_, count)| (count, (rise_from(i64::from(count) - 1), rise_from(count.into()))));
        Self { constraint, minimum: tally.minimum(), steps: steps.collect(), tally }
    }

    fn is_violated(&self) -> bool {
        self.tally.skew() > self.constraint.max_skew
    }

    fn is_overfull(&self, node: NodeId) -> bool {
        self.tally.count_at(node).is_some_and(|count| count - self.minimum > self.constraint.max_skew)
    }

    fn relief_of_leaving(&self, node: NodeId) -> i64 {
        self.tally.count_at(node).map_or(0, |count| self.steps[&count].0)
    }

    /// A node outside every domain costs as much as the fullest: escaping the count is no cure.
    fn cost_of_arriving(&self, node: NodeId) -> i64 {
        let step = self.tally.count_at(node).map(|count| &self.steps[&count]).or(self.steps.values().next_back());
        step.map_or(0, |step| step.1)
    }

    fn violation(&self) -> String {
        let SpreadConstraint { topology_key, max_skew, min_domains, .. } = self.constraint;
        let counts = balance::describe(self.tally.domains());
        let missing =
            if self.tally.lacks_domains() { format!(" with minDomains {min_domains}") } else { String::new() };
        format!("{topology_key} has {counts}, beyond maxSkew {max_skew}{missing}")
    }
}
