//! Proposals that are worth something only together: all the pods of a node.

use super::hold::{Hold, hold_if};
use super::landing;
use super::{Planner, Verdict};
use crate::snapshot::{NodeId, PodId};

impl Planner<'_> {
    /// Asks to evict these pods from their node, if every one could leave and land on a scheduler
    /// that packs. The limits may still leave some of them to later cycles.
    pub(crate) fn propose_emptying(&mut self, node: NodeId, pods: &[PodId], reason: &str) {
        self.scheduler.assumes_packing = true;
        match self.rehearse(node, pods) {
            Ok(()) => {
                let accepted = pods.iter().filter(|&&pod| self.propose(pod, reason) != Verdict::Refused).count();
                self.has_assumed_packing |= accepted > 0;
            }
            Err((obstacle, hold)) => {
                self.has_assumed_packing |= hold.depends_on_layout();
                // In a recheck, the planned victims have to learn why they stay.
                let planned = pods.iter().copied().filter(|&pod| self.is_recheck() && pod != obstacle);
                for pod in planned.collect::<Vec<_>>() {
                    self.hold(pod, node, reason, Hold::NeighbourStays(self.snapshot().pod(obstacle).name.to_string()));
                }
                self.hold(obstacle, node, reason, hold);
            }
        }
        self.scheduler.assumes_packing = false;
    }

    /// Makes all the moves and takes them back. A recheck, which meets a node half emptied and its
    /// workloads disrupted, only makes sure that no pod has come that could never leave.
    fn rehearse(&mut self, node: NodeId, pods: &[PodId]) -> Result<(), (PodId, Hold)> {
        let mut moved = Vec::new();
        let outcome = pods.iter().try_for_each(|&pod| {
            let mut attempt = || {
                hold_if(!self.step().strategy.selects(self.snapshot().pod(pod)), || Hold::NotEvictable)?;
                self.check_pod(pod, node)?;
                if !self.is_recheck() {
                    self.allowance.check_availability(pod, self.goal())?;
                    let proposal = self.proposal(pod, node);
                    let (_, to) = landing::decide(&mut self.scheduler, proposal)?;
                    self.scheduler.commit(pod, to, true);
                    moved.push(pod);
                }
                Ok(())
            };
            attempt().map_err(|hold| (pod, hold))
        });
        moved.into_iter().for_each(|pod| self.scheduler.revert(pod, node));
        outcome
    }
}
