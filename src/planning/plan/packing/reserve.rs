//! What a large cluster keeps free for pods that are still to come, as it cannot keep a place for each.
//!
//! The scheduler fills the kept nodes evenly. Left alone, it would fill the zone that some pods need with others that
//! could go anywhere.

use fixedbitset::FixedBitSet;
use foldhash::{HashMap, HashSet};
use itertools::Itertools;

use super::space::Space;
use crate::cluster::model::{HOSTNAME, ZONE};
use crate::cluster::snapshot::{NodeId, PodId, Snapshot};
use crate::planning::packing::add;
use crate::planning::scheduler::Layout;

pub(super) struct Reserve {
    /// By node. A pool is the nodes of one zone that the same pods may use.
    pools: Vec<usize>,
    /// By pool.
    members: Vec<FixedBitSet>,
    /// The pods that cannot use every pool, each with the one that the search chose.
    tied: HashMap<PodId, usize>,
    /// By pool and resource, the sum of the tied pods that are still to come.
    owed: Vec<Vec<i64>>,
    /// The pools whose tied pods need all their room.
    tight: FixedBitSet,
}

impl Reserve {
    pub(super) fn new(layout: &Layout<'_>, space: &Space<'_>, moves: &[(PodId, NodeId)]) -> Self {
        let snapshot = layout.snapshot();
        let mut is_limited = HashMap::default();
        let mut limits = HashSet::default();
        let tied = moves.iter().filter(|&&(pod, _)| {
            let pod = snapshot.pod(pod);
            let is_limited = *is_limited.entry((&pod.spec.node_affinity, &pod.spec.tolerations)).or_insert_with(|| {
                let mut possible = FixedBitSet::clone(&layout.lookup.allowed(pod));
                possible.intersect_with(&layout.lookup.tolerating(pod));
                let is_limited = space.kept().any(|node| !possible.contains(node.index()));
                limits.extend(is_limited.then_some(possible));
                is_limited
            });
            is_limited
                || !pod.claims.is_empty()
                || pod.spec.spread.iter().any(|spread| spread.hard || spread.topology_key.as_str() != HOSTNAME)
        });
        let tied = tied.collect_vec();
        let mut numbers = HashMap::default();
        let pools = snapshot.nodes().map(|(id, node)| {
            let users = limits.iter().positions(|limit| limit.contains(id.index())).collect_vec();
            let next = numbers.len();
            *numbers.entry((node.label(ZONE), users)).or_insert(next)
        });
        let pools = pools.collect_vec();
        let tied: HashMap<_, _> = tied.into_iter().map(|&(pod, node)| (pod, pools[node.index()])).collect();
        let mut owed = vec![vec![0; space.scale.names.len()]; numbers.len()];
        tied.iter().for_each(|(&pod, &pool)| add(&mut owed[pool], &space.scale.size(snapshot.pod(pod)), 1));
        let mut members = vec![FixedBitSet::with_capacity(pools.len()); numbers.len()];
        pools.iter().enumerate().for_each(|(node, &pool)| members[pool].insert(node));
        Self { pools, members, tied, owed, tight: FixedBitSet::new() }
    }

    pub(super) fn pool_of(&self, node: NodeId) -> &FixedBitSet {
        &self.members[self.pools[node.index()]]
    }

    /// These pods are not owed room any more.
    pub(super) fn pay(&mut self, snapshot: &Snapshot, space: &Space<'_>, pods: &[PodId]) {
        for (&pod, &pool) in pods.iter().filter_map(|pod| self.tied.get_key_value(pod)) {
            add(&mut self.owed[pool], &space.scale.size(snapshot.pod(pod)), -1);
        }
    }

    /// Works out anew which pools to keep free for the pods that are tied to them.
    pub(super) fn review(&mut self, space: &Space<'_>) {
        let mut by_pool = vec![Vec::new(); self.owed.len()];
        space.kept().for_each(|node| by_pool[self.pools[node.index()]].push(node));
        let is_tight = |(nodes, owed): (&Vec<NodeId>, &Vec<i64>)| {
            let free = |resource: usize| nodes.iter().map(|&node| space.free(node)[resource].max(0)).sum::<i64>();
            // Some of the room is in pieces that are too small.
            owed.iter().enumerate().any(|(resource, &owed)| owed + owed / 4 > free(resource))
        };
        self.tight = by_pool.iter().zip(&self.owed).positions(is_tight).collect();
    }

    /// Those of the nodes on which the pod takes no room that others need.
    pub(super) fn open_to(&self, pod: PodId, nodes: &FixedBitSet) -> FixedBitSet {
        let mut open = nodes.clone();
        let closed = self.tight.ones().filter(|pool| self.tied.get(&pod) != Some(pool));
        closed.for_each(|pool| open.difference_with(&self.members[pool]));
        open
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::model::Name;
    use crate::planning::plan;
    use crate::planning::strategy::consolidate::NAME;
    use crate::testing::{World, policy, spread};

    #[test]
    fn a_zone_whose_room_is_owed_to_pods_that_need_it_is_not_offered_to_others() {
        let offered = |cpu: &str| {
            let world = World::new("a1 a2 b1 b2").app("stays", "a1 b1", "").app("free", "b2", "");
            let snapshot = world.app("tied", "a2", &spread(&[(ZONE, "")])).cpu("tied-*", cpu).snapshot();
            let pod = |name: &str| snapshot.pods().find(|(_, pod)| pod.name() == name).unwrap().0;
            let [a1, b1] = ["a1", "b1"].map(|name| snapshot.node_named(&Name::new(name)).unwrap());
            let moves = [(pod("free-0"), b1), (pod("tied-0"), a1)];
            let config = policy(&[(NAME, "")], "steering: true").config;
            let strategy = policy(&[(NAME, "")], "").config.steps.remove(0).strategy;
            plan::with_planner(&snapshot, &config, NAME, strategy, |planner| {
                let space = Space::new(planner, 90.0, &moves);
                let mut reserve = Reserve::new(planner.layout(), &space, &moves);
                reserve.review(&space);
                let both = FixedBitSet::from_iter([a1.index(), b1.index()]);
                moves.map(|(pod, _)| reserve.open_to(pod, &both).contains(a1.index()))
            })
        };
        assert_eq!([offered("1"), offered("3400m")], [Some([true, true]), Some([false, true])]);
    }
}
