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
        if let Err(hold) = self.check_arrivals(node, pods) {
            pods.iter().for_each(|&pod| self.hold(pod, node, reason, hold.clone()));
        } else if let Err((obstacle, hold)) = self.rehearse(node, pods) {
            self.has_assumed_packing |= hold.depends_on_layout();
            self.hold(obstacle, node, reason, hold);
            // In a recheck, the planned victims have to learn why they stay.
            if self.is_recheck() {
                let hold = Hold::NeighbourStays(self.snapshot().pod(obstacle).name.to_string());
                pods.iter().for_each(|&pod| self.hold(pod, node, reason, hold.clone()));
            }
        } else {
            let accepted = pods.iter().filter(|&&pod| self.propose(pod, reason) != Verdict::Refused).count();
            self.has_assumed_packing |= accepted > 0;
        }
        self.scheduler.assumes_packing = false;
    }

    /// A node that has gained a pod since the plan, or may be about to, is not one to empty.
    fn check_arrivals(&self, node: NodeId, pods: &[PodId]) -> Result<(), Hold> {
        let Some(narrowing) = &self.narrowing else { return Ok(()) };
        let is_new = |pod: &PodId| {
            !narrowing.victims.contains_key(pod) && self.snapshot().pod(*pod).created >= narrowing.planned_at
        };
        hold_if(pods.iter().any(is_new), || Hold::NodeRefilled)?;
        hold_if(self.scheduler.may_receive_a_runner(node), || Hold::Contested)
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
                    self.allowance
                        .spent_budget(pod)
                        .map_or(Ok(()), |budget| Err(Hold::BudgetSpent(budget.name.clone())))?;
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
