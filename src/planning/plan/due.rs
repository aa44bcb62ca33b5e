//! The moves of a plan that are still to be made, found in a later snapshot.

use foldhash::HashMap;
use itertools::Itertools;

use super::command::{Method, Move};
use super::context::Candidate;
use super::resilience::Guard;
use crate::cluster::model::{Name, Time};
use crate::cluster::snapshot::{NodeId, PodId, Snapshot};

pub(super) struct Due<'a> {
    /// Those that are to be made now, each after its place in the plan.
    pub moves: HashMap<PodId, (usize, &'a Move)>,
    /// They are not checked, but keep their places on the nodes.
    pub postponed: Vec<(PodId, &'a Move)>,
    /// Of both sorts.
    surges_by_node: std::collections::HashMap<&'a Name, Vec<&'a Move>>,
    pub planned_at: Time,
}

/// What a revalidation has found so far about the due commands.
#[derive(Default)]
pub(super) struct Tally {
    /// How many searched commands have a move that is accepted or waits for its landing.
    pub active_commands: usize,
    /// How many others wait for pods to start.
    pub paced_commands: usize,
    /// Whether a command was not checked, because others have to go first.
    pub has_left_commands_out: bool,
    /// See [`Revalidation`](super::Revalidation).
    pub in_the_way: Vec<NodeId>,
}

impl<'a> Due<'a> {
    pub(super) fn find(
        snapshot: &Snapshot,
        due: impl Iterator<Item = &'a Move>,
        postponed: &[&'a Move],
        planned_at: Time,
    ) -> Self {
        let due: HashMap<&str, _> = due.enumerate().map(|(place, due)| (&*due.victim.uid, (place, due))).collect();
        let later: HashMap<&str, &Move> = postponed.iter().map(|&later| (&*later.victim.uid, later)).collect();
        let staying = snapshot.pods().filter(|&(pod, _)| snapshot.stays(pod));
        let all = due.values().map(|&(_, planned)| planned).chain(postponed.iter().copied());
        let surges = all.filter(|planned| planned.method == Method::Surge);
        Self {
            surges_by_node: surges.into_group_map_by(|surge| &surge.subject.node),
            moves: snapshot.pods().filter_map(|(id, pod)| Some((id, *due.get(&*pod.uid)?))).collect(),
            postponed: staying.filter_map(|(id, pod)| Some((id, *later.get(&*pod.uid)?))).collect(),
            planned_at,
        }
    }

    pub(super) fn get(&self, pod: PodId) -> Option<&'a Move> {
        self.moves.get(&pod).map(|&(_, planned)| planned)
    }

    /// Whether the pod's move is a plain eviction, and its command has a surge that has not begun.
    pub(super) fn awaits_a_surge(&self, pod: PodId) -> bool {
        let Some(eviction) = self.get(pod).filter(|planned| planned.method != Method::Surge) else { return false };
        self.surges_by_node.get(&eviction.subject.node).into_iter().flatten().any(|surge| surge.terms == eviction.terms)
    }

    /// Gives the candidate the method and the floors of its planned move.
    pub(super) fn as_planned<'c>(&self, candidate: Candidate<'c>) -> Candidate<'c> {
        let Some(planned) = self.get(candidate.pod) else { return candidate };
        let guard = candidate.guard.map(|guard| Guard { floors: planned.floors.unwrap_or(guard.floors), ..guard });
        Candidate {
            guard,
            is_planned_surge: planned.method == Method::Surge,
            planned_attempts: planned.attempts,
            ..candidate
        }
    }
}
