//! Which of the waiting moves go now, which wait on, and which are given up.

use std::time::Duration;

use foldhash::HashSet;
use tokio::time::Instant;

use super::steering::KeptTaints;
use super::{Executor, GONE, Request};
use crate::analysis::report::{Attempt, Status};
use crate::cluster::snapshot::{Key, Objects, Snapshot};
use crate::planning::plan::{self, Config, Hold, Move, Revalidation};
use crate::run::execute::active_move::ActiveMove;
use crate::run::execute::edit::Edit;
use crate::run::execute::pacing::{OpenSurges, Pacing};
use crate::run::execute::state::Effect::{Disrupts, Unplaced};
use crate::run::execute::state::MoveState;

/// Waiting moves are revalidated at least this often even if nothing changes, because some waits just run out.
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How often nodes are tainted for one move that then turns out to need others.
const MOST_TAINTINGS: u32 = 8;

impl Executor {
    pub(super) fn start_moves(&mut self, objects: Objects, config: &Config) -> Vec<Request> {
        for active in &mut self.moves.all {
            if matches!(active.state, MoveState::Confirming { .. }) && !self.confirmations.is_pending(&active.planned) {
                // The read that it was waiting for has been revoked.
                active.await_turn();
            }
        }
        let Some((snapshot, sound)) = self.revalidate(objects, config) else { return Vec::new() };
        let request = |index: usize| {
            let planned = &self.moves.all[index].planned;
            match self.confirmations.is_confirmed(planned) {
                true => Some(self.start(index)),
                false => self.confirmations.begin(planned, &snapshot.objects).map(Request::Confirm),
            }
        };
        sound.into_iter().filter_map(request).collect()
    }

    /// For a move that is revalidated and confirmed.
    pub(super) fn start(&mut self, index: usize) -> Request {
        self.bucket.take();
        let ActiveMove { id, planned, state, .. } = &mut self.moves.all[index];
        let MoveState::Confirming { surge: Some(surge), .. } = std::mem::replace(state, MoveState::Requested) else {
            return Request::Evict(*id, planned.clone().into());
        };
        let release = Edit::Release {
            pod: Key::new(&planned.victim.namespace, &planned.victim.name),
            release: surge.release.clone().into(),
            deployment_uid: surge.deployment_uid.clone(),
        };
        *state = MoveState::Surging(surge);
        Request::Surge(*id, release)
    }

    /// How many moves may start now, by the rate and by the client's limit.
    fn free_slots(&mut self) -> usize {
        let promised = self.moves.indices(|active| matches!(active.state, MoveState::Confirming { .. })).len();
        self.bucket.available().min(self.spare_requests).saturating_sub(promised)
    }

    fn is_worth_revalidating(&self, objects: &Objects) -> bool {
        let is_unchanged =
            |(revision, time): (u64, Instant)| revision == objects.revision && time.elapsed() < LONGEST_PAUSE;
        self.cycle.may_start_moves()
            && !self.is_throttled()
            && !self.fruitless_revalidation.is_some_and(is_unchanged)
            && !self.taints.are_changing()
            && !self.taints.is_another_run_steering()
    }

    /// Returns the moves that are sound now, and ends those that there is no point in waiting for.
    fn revalidate(&mut self, objects: Objects, config: &Config) -> Option<(Snapshot, Vec<usize>)> {
        let slots = self.free_slots();
        if slots == 0 || !self.is_worth_revalidating(&objects) {
            return None;
        }
        let began = Instant::now();
        let revision = objects.revision;
        let mut due = self.due_moves();
        // Enough to see the whole of a command before it is begun.
        let most = slots + due.iter().map(|&index| self.moves.all[index].command.size - 1).max()?;
        let (objects, stand_ins) = self.moves.correct(objects, self.now);
        let snapshot = Snapshot::expecting(objects, stand_ins, self.now);
        let moves = &self.moves.all;
        let waiting = self.moves.indices(|active| active.state.is_waiting()).into_iter();
        let postponed = waiting.filter(|index| due.binary_search(index).is_err());
        let postponed: Vec<_> = postponed.map(|index| &moves[index].planned).collect();
        let planned = due.iter().map(|&index| &moves[index].planned);
        let mut result = plan::revalidate(&snapshot, config, planned, &postponed, self.cycle.planned_at, most);
        // Again, because a revalidation can take long.
        self.cycle.may_start_moves().then_some(())?;

        // What is held may be waiting for the sound moves, so they count first.
        let mut pacing = Pacing::of(moves);
        result.moves.iter().for_each(|sound| pacing.reserve(sound));
        let with_index = |sound: Move| {
            let index = due.extract_if(.., |&mut index| moves[index].planned.victim.uid == sound.victim.uid).next()?;
            Some((index, Move { attempts: sound.attempts.max(moves[index].planned.attempts), ..sound }))
        };
        let mut sound: Vec<_> = std::mem::take(&mut result.moves).into_iter().filter_map(with_index).collect();
        let (held, gone): (Vec<_>, Vec<_>) =
            due.into_iter().partition(|&index| snapshot.objects.has_running(&moves[index].planned.victim));
        let unready = self.unready_commands(&held, &result, &pacing);
        let had_sound_moves = !sound.is_empty();
        sound.retain(|&(index, _)| !unready.contains(&moves[index].command.id));
        let accepted = self.accept(sound, slots, &snapshot, config);
        for index in gone {
            self.end_alone(index, Attempt::new(&self.moves.all[index].planned, Status::Skipped, Some(GONE.into())));
        }
        let in_need_of_room = self.hold(&held, &result, &pacing);
        // A move that is no part of the packing can be steered only once all of the packing's taints are off.
        let is_shut_out =
            |&(index, hold): &(usize, &Hold)| *hold == Hold::Contested && !self.moves.all[index].planned.empties;
        let must_clear = in_need_of_room.iter().any(is_shut_out) && !had_sound_moves && !pacing.is_scheduling();
        let is_contested = in_need_of_room.iter().any(|(_, hold)| **hold == Hold::Contested);
        let avoided = if must_clear { Vec::new() } else { result.avoided.clone() };
        // The replacement that contests a move may be that of a sound one which is not made after all.
        let contest_may_end = had_sound_moves
            || Pacing::of(&self.moves.all).is_disrupting()
            || self.taints.has_steering_taints_beside(&avoided);
        let room_may_come = self.may_make_way(&held, &result, had_sound_moves, &unready);
        for (index, hold) in in_need_of_room {
            let may_clear = room_may_come || (*hold == Hold::Contested && contest_may_end);
            self.wait_or_end(index, hold, Status::Skipped, may_clear);
        }
        let has_acted = !accepted.is_empty() || self.moves.all.iter().any(|active| active.state.is_steering());
        self.is_advancing = has_acted || (self.is_advancing && Pacing::of(&self.moves.all).is_scheduling());
        // Each change holds up all moves and costs patches, so a packing gives up its taints a few at a time.
        let shares_taints = result.shares_taints && !must_clear;
        self.kept_taints = match result.in_the_way {
            _ if shares_taints && (self.is_advancing || !is_contested) => KeptTaints::AllBut(Vec::new()),
            nodes if shares_taints && !nodes.is_empty() => KeptTaints::AllBut(nodes),
            _ if self.is_advancing => KeptTaints::OfTheNextMove,
            _ => KeptTaints::Of(avoided),
        };
        self.fruitless_revalidation = (!has_acted).then_some((revision, began));
        Some((snapshot, accepted))
    }

    fn due_moves(&mut self) -> Vec<usize> {
        let behind_surges = self.wait_for_surges();
        let pacing = Pacing::of(&self.moves.all);
        let now = Instant::now();
        let mut due = self.moves.indices(|ActiveMove { planned, state, .. }| {
            state.is_due(now) && !self.confirmations.is_pending(planned) && !pacing.awaits_canary(planned)
        });
        due.retain(|index| !behind_surges.contains(index));
        due
    }

    /// Returns the plain evictions that need no revalidation until a surge has finished. Before the first surge of their
    /// node they are revalidated with it, so that it does not begin for nothing.
    fn wait_for_surges(&mut self) -> HashSet<usize> {
        let surges = OpenSurges::of(&self.moves.all);
        let waiting = self.moves.indices(|ActiveMove { planned, state, command, .. }| {
            state.is_waiting()
                && surges.hold_back(planned, command.id)
                && surges.are_under_way_on(&planned.subject.node)
        });
        for &index in &waiting {
            let planned = &self.moves.all[index].planned;
            let may_clear = !surges.are_stuck_on(&planned.subject.node);
            self.retry_or_end(index, behind_a_surge(planned), may_clear.then_some(Duration::ZERO));
        }
        waiting.into_iter().collect()
    }

    /// Those that have not begun, and have a move that the others would not make way for.
    fn unready_commands(&self, held: &[usize], result: &Revalidation, pacing: &Pacing) -> HashSet<usize> {
        let moves = &self.moves.all;
        let begun: HashSet<usize> =
            moves.iter().filter(|active| active.state.is_under_way()).map(|active| active.command.id).collect();
        let is_obstacle = |active: &&ActiveMove| match result.holds.get(&active.planned.victim.uid) {
            _ if active.command.size == 1 || begun.contains(&active.command.id) => false,
            None => result.is_cut_short,
            Some(Hold::Contested) => false,
            Some(hold) if hold.depends_on_layout() => active.command.is_of_one_node,
            Some(hold) => !will_be_lifted(hold, &active.planned, pacing),
        };
        held.iter().map(|&index| &moves[index]).filter(is_obstacle).map(|active| active.command.id).collect()
    }

    /// A move that needs taints gets them first, and then another revalidation. Each later one was judged with them on.
    fn accept(&mut self, sound: Vec<(usize, Move)>, slots: usize, snapshot: &Snapshot, config: &Config) -> Vec<usize> {
        let mut pacing = Pacing::of(&self.moves.all);
        let surges = OpenSurges::of(&self.moves.all);
        let mut accepted = Vec::new();
        let mut awaits_taints = false;
        for (index, planned) in sound {
            let active = &mut self.moves.all[index];
            if surges.hold_back(&planned, active.command.id) {
                active.wait(Duration::ZERO, Some(behind_a_surge(&planned)));
            } else if accepted.len() >= slots || pacing.awaits_canary(&planned) {
                active.await_turn();
            } else if !self.taints.are_ready_for(&planned) {
                // The later ones only go along with the taints that the first has asked for.
                active.taintings += u32::from(!awaits_taints);
                awaits_taints = true;
                active.planned = planned;
                active.state = MoveState::Steering;
                if active.taintings > MOST_TAINTINGS {
                    self.end(index, Status::Deferred, "the nodes to taint for it keep changing");
                }
            } else if awaits_taints {
                active.await_turn();
            } else {
                active.await_confirmation(planned, &snapshot.objects, config.settings.surge_timeout, snapshot.now);
                pacing.add(active);
                accepted.push(index);
            }
        }
        accepted
    }

    /// Returns the moves whose hold depends on where other pods are. The others wait or end.
    fn hold<'r>(&mut self, held: &[usize], result: &'r Revalidation, pacing: &Pacing) -> Vec<(usize, &'r Hold)> {
        let mut in_need_of_room = Vec::new();
        for &index in held {
            let active = &mut self.moves.all[index];
            match result.holds.get(&active.planned.victim.uid) {
                Some(hold) if hold.depends_on_layout() => in_need_of_room.push((index, hold)),
                Some(hold) => {
                    let may_clear = will_be_lifted(hold, &active.planned, pacing);
                    let status = if may_pass(hold) { Status::Deferred } else { Status::Skipped };
                    self.wait_or_end(index, hold, status, may_clear);
                }
                None if result.is_cut_short => active.await_turn(),
                None => {
                    let detail = Some("the move is not needed any more".to_owned());
                    let attempt = Attempt::new(&active.planned, Status::Skipped, detail);
                    match pacing.has(Unplaced, &active.planned) {
                        true => active.wait(Duration::ZERO, Some(attempt)),
                        false => self.end_alone(index, attempt),
                    }
                }
            }
        }
        in_need_of_room
    }

    /// Whether another move may still change where the pods are.
    fn may_make_way(
        &self,
        held: &[usize],
        result: &Revalidation,
        had_sound_moves: bool,
        unready: &HashSet<usize>,
    ) -> bool {
        let hold_of = |index: usize| result.holds.get(&self.moves.all[index].planned.victim.uid);
        // Without a sound move, those that revalidation has not reached are themselves waiting for the held ones.
        let is_unreached = |index: usize| result.is_cut_short && !had_sound_moves && hold_of(index).is_none();
        let is_stuck = |&index: &usize| is_unreached(index) || hold_of(index).is_some_and(Hold::depends_on_layout);
        let stuck: HashSet<usize> = held.iter().copied().filter(is_stuck).collect();
        let surges = OpenSurges::of(&self.moves.all);
        let waiting = self.moves.indices(|ActiveMove { planned, state, command, .. }| {
            state.is_waiting() && !unready.contains(&command.id) && !surges.hold_back(planned, command.id)
        });
        waiting.into_iter().any(|index| !stuck.contains(&index)) || Pacing::of(&self.moves.all).is_shifting()
    }

    fn wait_or_end(&mut self, index: usize, hold: &Hold, status: Status, may_clear: bool) {
        let attempt = Attempt::new(&self.moves.all[index].planned, status, Some(hold.to_string()));
        self.retry_or_end(index, Attempt { setting: hold.setting(), ..attempt }, may_clear.then_some(Duration::ZERO));
    }
}

fn behind_a_surge(planned: &Move) -> Attempt {
    Attempt::deferred(planned, &Hold::SurgeFirst.to_string())
}

fn is_pace(hold: &Hold) -> bool {
    matches!(hold, Hold::Pace { .. } | Hold::LastReadyReplica | Hold::SurgeLimit(_))
}

fn is_budget(hold: &Hold) -> bool {
    matches!(hold, Hold::Budget(..) | Hold::BudgetSpent(_))
}

/// Whether the hold ends once our own earlier moves are complete.
fn will_be_lifted(hold: &Hold, planned: &Move, pacing: &Pacing) -> bool {
    *hold == Hold::SurgeFirst
        || (is_pace(hold) && pacing.has(Disrupts, planned))
        || (is_budget(hold) && pacing.charges_budget_of(planned))
}

/// Whether a later cycle may well be able to make the move.
fn may_pass(hold: &Hold) -> bool {
    *hold == Hold::SurgeFirst || is_pace(hold) || is_budget(hold) || hold.passes_with_time()
}
