//! The scheduler model against the real kube-scheduler, on seeded random clusters.
//!
//! `explain` gives the model's score for each node that it finds feasible, and the scheduler's log gives the real ones.

mod random;
mod tally;
mod trial;

use std::env;
use std::ops::Range;

use tally::Tally;

use crate::harness::{ControlPlane, is_skipped_before, server_is_at_least};

fn compare(seeds: Range<u64>, steps: usize) -> Tally {
    let (plane, mut tally) = (ControlPlane::without_controllers(), Tally::default());
    trial::prepare(&plane);
    seeds.for_each(|seed| trial::run(&plane, seed, steps, &mut tally));
    println!("{tally}");
    assert_eq!((tally.false_fits, tally.false_refusals), (0, 0), "{tally}");
    assert!(tally.on_top * 100 >= tally.placements * 98, "{tally}");
    // The model follows 1.34, and older schedulers round and weigh a little differently.
    assert!(tally.same_scores * 100 >= tally.placements * 98 || !server_is_at_least(34), "{tally}");
    tally
}

#[test]
fn the_model_agrees_with_the_scheduler() {
    let tally = compare(0..4, 25);
    assert!(tally.placements >= 50 && tally.refusals > 0, "{tally}");
}

/// `REBALANCER_FIRST_SEED` chooses other clusters.
#[test]
#[ignore = "slow"]
fn the_model_agrees_over_a_thousand_placements() {
    if is_skipped_before(34, "using every filter and score") {
        return;
    }
    let first = env::var("REBALANCER_FIRST_SEED").map_or(100, |seed| seed.parse().unwrap());
    let tally = compare(first..first + 40, 45);
    assert!(tally.placements >= 1000, "{tally}");
    assert_eq!((tally.filters.len(), tally.scorers.len()), (11, 7), "{:?} {:?}", tally.filters, tally.scorers);
}
