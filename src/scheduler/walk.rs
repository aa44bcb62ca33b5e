//! The order in which the scheduler meets the nodes.
//!
//! Its sample is no random draw. It takes one node from each zone in turn, carries on where it
//! stopped for the last pod, and stops at enough feasible ones. So nodes that are neighbours in that
//! order, as those of a new pool or a small zone are, are mostly missed together.

use std::collections::VecDeque;

use fixedbitset::FixedBitSet;
use itertools::Itertools;

use crate::model::ZONE;
use crate::snapshot::{NodeId, Snapshot};

/// Within a zone, a scheduler has the nodes that it started with by name, and later ones as they
/// came. When it started is not known, so the worse of the two orders counts.
pub(crate) struct Walks(Vec<Vec<NodeId>>);

impl Walks {
    pub(super) fn new(snapshot: &Snapshot) -> Self {
        let by_name = snapshot.nodes().map(|(id, _)| id).collect_vec();
        let by_age = by_name.iter().copied().sorted_by_key(|&node| snapshot.node(node).created).collect_vec();
        let in_turn = |mut nodes: Vec<NodeId>| {
            let mut met = foldhash::HashMap::default();
            let zone = |node: NodeId| snapshot.node(node).label(ZONE);
            nodes.sort_by_cached_key(|&node| {
                (*met.entry(zone(node)).and_modify(|count| *count += 1).or_insert(0), zone(node))
            });
            nodes
        };
        Self([by_name, by_age].into_iter().map(in_turn).dedup().collect())
    }

    /// The share of the samples that hold one of these nodes.
    pub(crate) fn odds_of_meeting(&self, nodes: &FixedBitSet, feasible: &FixedBitSet, sample: usize) -> f64 {
        self.least(|walk| {
            let met = walk.iter().filter(|node| feasible.contains(node.index()));
            let places = met.positions(|node| nodes.contains(node.index())).collect_vec();
            let all = feasible.count_ones(..);
            let gaps = places.iter().circular_tuple_windows().map(|(from, to)| (to + all - from - 1) % all + 1);
            gaps.map(|gap| gap.min(sample)).sum::<usize>() as f64 / all as f64
        })
    }

    /// The share of the samples whose top-scoring nodes are all good.
    pub(crate) fn odds_of_a_good_winner(
        &self,
        feasible: &[(NodeId, i64)],
        sample: usize,
        is_good: impl Fn(NodeId) -> bool,
    ) -> f64 {
        let mut ranks = vec![None; self.0[0].len()];
        feasible.iter().for_each(|&(node, score)| ranks[node.index()] = Some((score, !is_good(node))));
        self.least(|walk| {
            let ranks = walk.iter().filter_map(|node| ranks[node.index()]).collect_vec();
            // The nodes of the sample that no later one of it outranks, so the first is its winner.
            let mut contenders: VecDeque<(usize, (i64, bool))> = VecDeque::new();
            let mut good = 0;
            for (place, &rank) in ranks.iter().chain(&ranks[..sample - 1]).enumerate() {
                while contenders.pop_back_if(|(_, earlier)| *earlier <= rank).is_some() {}
                contenders.push_back((place, rank));
                contenders.pop_front_if(|(first, _)| *first + sample <= place);
                let (_, (_, is_bad)) = contenders[0];
                good += usize::from(place + 1 >= sample && !is_bad);
            }
            good as f64 / ranks.len() as f64
        })
    }

    fn least(&self, odds: impl Fn(&[NodeId]) -> f64) -> f64 {
        self.0.iter().map(|walk| odds(walk)).fold(1.0, f64::min)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{World, ago};

    type Sample = Vec<(NodeId, i64)>;

    #[test]
    fn takes_the_zones_in_turn_by_name_and_by_age() {
        let world = World::new("a1 a2 a3 b1").patch("a1", &format!("metadata: {{creationTimestamp: '{}'}}", ago(5)));
        let snapshot = world.snapshot();
        let names = |walk: &Vec<NodeId>| walk.iter().map(|&node| snapshot.node(node).name()).join(" ");
        assert_eq!(Walks::new(&snapshot).0.iter().map(names).collect_vec(), ["a1 b1 a2 a3", "a2 b1 a3 a1"]);
    }

    #[test]
    fn the_odds_are_those_of_trying_every_start() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let walks = Walks(vec![(0..30).map(NodeId::at).collect()]);
            let nodes = (0..30).filter(|&index| index < 8 || random.bool()).collect_vec();
            let feasible = nodes.iter().map(|&index| (NodeId::at(index), random.i64(0..5))).collect_vec();
            let good: FixedBitSet = (0..30).filter(|_| random.u32(..4) == 0).collect();
            let (sample, is_good) = (random.usize(1..8), |node: NodeId| good.contains(node.index()));
            let share = |test: &dyn Fn(Sample) -> bool| {
                let samples = (0..feasible.len())
                    .map(|start| feasible.iter().cycle().skip(start).take(sample).copied().collect());
                samples.map(test).filter(|&passes| passes).count() as f64 / feasible.len() as f64
            };
            let meets = share(&|sample| sample.iter().any(|own| is_good(own.0)));
            let wins = share(&|sample| sample.iter().max_set_by_key(|own| own.1).iter().all(|own| is_good(own.0)));
            assert_eq!(walks.odds_of_meeting(&good, &nodes.into_iter().collect(), sample), meets, "seed {seed}");
            assert_eq!(walks.odds_of_a_good_winner(&feasible, sample, is_good), wins, "seed {seed}");
        }
    }
}
