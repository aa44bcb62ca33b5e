//! What the server's answers mean for the moves.

use std::time::Duration;

use tokio::time::Instant;

use super::{Executor, GONE, MissingPermission, REVALIDATION_LIFE, Request, Response, View};
use crate::analysis::report::Attempt;
use crate::planning::plan::{Config, Method, Move};
use crate::run::execute::cluster::Reply;
use crate::run::execute::confirmation::{Answer, Question, workload_of};
use crate::run::execute::pacing::Pacing;
use crate::run::execute::state::{Departure, MoveState};
use crate::run::execute::surge::SurgeStep;

/// How soon a budget that one of our own moves has spent is asked again.
const BUDGET_RETRY: Duration = Duration::from_secs(1);

impl Executor {
    /// Ends the moves that need what the role does not allow.
    pub(super) fn forbid(&mut self, permission: &MissingPermission, config: &Config) {
        let needs_it = |planned: &Move| match permission {
            MissingPermission::ToTaint { .. } => planned.tainted_nodes().next().is_some(),
            MissingPermission::ToSurge { namespace, .. } => {
                planned.method == Method::Surge && planned.subject.namespace == *namespace
            }
        };
        let (MissingPermission::ToTaint { problem } | MissingPermission::ToSurge { problem, .. }) = permission;
        for index in self.moves.indices(|active| active.state.is_waiting() && needs_it(&active.planned)) {
            self.end_as_refused(index, &Reply::Forbidden(problem.clone()), problem, config);
        }
    }

    /// Returns the requests that follow at once.
    pub(in crate::run::execute) fn receive(&mut self, response: Response, view: View<'_>) -> Vec<Request> {
        let config = view.config;
        self.take_in(view);
        match response {
            Response::Confirm(answer, question) => return self.take_confirmation(*question, answer, config),
            Response::Taint(taint, reply) => self.taints.take_reply(&taint, reply),
            Response::Move(id, reply) => {
                if let Reply::Throttled(pause) = reply {
                    self.throttled_until = self.throttled_until.max(Some(Instant::now() + pause));
                }
                match self.moves.index_of(id).map(|index| (index, &self.moves.all[index].state)) {
                    Some((index, MoveState::Surging(_))) => self.take_reply_to_surge(index, reply, config),
                    Some((index, MoveState::Requested)) => self.take_reply_to_eviction(index, reply),
                    _ => {}
                }
            }
            Response::CreationFailure(id, message) => {
                if let Some(surge) = self.moves.index_of(id).and_then(|index| self.moves.all[index].state.surge_mut()) {
                    surge.learn_why_creation_fails(message);
                }
            }
        }
        self.fruitless_revalidation = None;
        Vec::new()
    }

    /// Returns the requests that the read lets go ahead. The other moves need another revalidation.
    fn take_confirmation(&mut self, question: Question, answer: Answer, config: &Config) -> Vec<Request> {
        let waiting = self.moves.indices(|active| {
            active.state.awaits_confirmation_since().is_some() && workload_of(&active.planned) == question.workload
        });
        let Some(verdict) = self.confirmations.conclude(question, answer) else { return Vec::new() };
        let may_act = verdict.is_ok() && !self.is_stale && !self.is_throttled() && config.settings.is_open_at(self.now);
        let mut requests = Vec::new();
        for index in waiting {
            let active = &mut self.moves.all[index];
            let is_fresh = |since: Instant| since.elapsed() < REVALIDATION_LIFE;
            let is_sound = may_act && active.state.awaits_confirmation_since().is_some_and(is_fresh);
            let may_start =
                self.cycle.may_start_moves() && !self.cycle.broken_commands.contains_key(&active.command.id);
            match active.state.surge_mut() {
                Some(surge) if is_sound && self.cycle.is_leader() && !self.is_paused => {
                    surge.step = SurgeStep::Evicting;
                    requests.push(Request::Evict(active.id, active.as_released().into()));
                }
                Some(surge) => surge.step = SurgeStep::Starting(Instant::now()),
                None if is_sound && may_start => requests.push(self.start(index)),
                None => {
                    let obstacle = verdict.as_ref().err().map(|cause| Attempt::deferred(&active.planned, cause));
                    active.wait(Duration::ZERO, obstacle);
                    self.fruitless_revalidation = None;
                }
            }
        }
        requests
    }

    fn take_reply_to_eviction(&mut self, index: usize, reply: Reply) {
        let planned = self.moves.all[index].planned.clone();
        let detail = reply.to_string();
        let departure = match reply {
            Reply::Accepted => Departure::Evicted,
            Reply::Migrating => Departure::Migrating,
            Reply::Gone => Departure::Removed,
            Reply::Denied(_) | Reply::Forbidden(_) => return self.end(index, reply.status(), &detail),
            Reply::Lost(_) => {
                self.end(index, reply.status(), &detail);
                // The pod may yet go, or be gone on a watch that has stalled.
                self.moves.all[index].state = MoveState::Unanswered { since: Instant::now() };
                return self.confirmations.revoke(&planned);
            }
            Reply::Changed | Reply::Budget { .. } | Reply::Throttled(_) => {
                // So that it does not count as one of the moves that have spent the budget.
                self.moves.all[index].wait(Duration::ZERO, None);
                let is_ours_to_blame = Pacing::of(&self.moves.all).charges_budget_of(&planned);
                let pause = reply.retry_after().or(is_ours_to_blame.then_some(BUDGET_RETRY));
                return self.retry_or_end(index, Attempt::deferred(&planned, &detail), pause);
            }
        };
        self.moves.record_departure(index, departure);
        let detail = (departure == Departure::Removed).then(|| GONE.to_owned());
        self.report(index, Attempt::new(&planned, reply.status(), detail));
    }
}
