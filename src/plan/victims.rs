//! The order in which victims are tried.

use std::cmp::Reverse;

use itertools::Itertools;

use super::Planner;
use crate::snapshot::PodId;

/// Pricing a pod for every strategy is not cheap, and thousands can tie.
const MOST_COMPARED: usize = 8;

impl Planner<'_> {
    /// A sort key that puts the pods whose eviction hurts least first. Use it among victims that are
    /// equally useful.
    pub fn harm(&self, id: PodId) -> impl Ord + use<> {
        let pod = self.snapshot().pod(id);
        (
            self.reluctance(id),
            pod.is_ready(),
            pod.spec.priority,
            pod.qos,
            pod.marks.deletion_cost,
            Reverse(pod.created),
            id,
        )
    }

    /// A sort key for what weighs more than the rest of the harm: that the evictor would find its budget
    /// spent, that it asks to stay, and that it is a serving workload's only replica.
    pub(crate) fn reluctance(&self, id: PodId) -> [bool; 3] {
        let pod = self.snapshot().pod(id);
        let is_alone = pod.is_ready() && self.snapshot().workload_of(id).pods.len() == 1;
        [self.allowance.spent_budget(id).is_some(), pod.marks.prefer_no_eviction, is_alone]
    }

    /// Sorts by a strategy's own key, and then by harm. Among the best, a pod that other strategies also
    /// want gone comes first, because one eviction then does the work of two.
    pub(crate) fn in_order<K: Ord>(&self, victims: impl Iterator<Item = (K, PodId)>) -> Vec<PodId> {
        let mut victims = victims.map(|(key, pod)| (key, self.harm(pod), pod)).sorted().collect_vec();
        let ties_with_first = |(key, _, pod): &&(K, _, PodId)| {
            *key == victims[0].0 && self.reluctance(*pod) == self.reluctance(victims[0].2)
        };
        let tied = victims.iter().take(MOST_COMPARED).take_while(ties_with_first).count();
        victims[..tied].sort_by_cached_key(|&(.., pod)| Reverse(self.others_that_mind(pod)));
        victims.into_iter().map(|(.., pod)| pod).collect()
    }

    /// How many other goals put a cost on the pod where it is.
    fn others_that_mind(&self, pod: PodId) -> usize {
        let (layout, origin) = (self.layout(), self.snapshot().node_of(pod));
        let others =
            self.config.goals_about(self.snapshot().pod(pod)).filter(|&(step, _)| !std::ptr::eq(step, self.step()));
        others
            .filter(|&(step, goal)| {
                origin.and_then(|origin| step.strategy.cost(goal, layout, pod).at(origin)) > Some(0)
            })
            .count()
    }
}
