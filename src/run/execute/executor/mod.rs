//! Decides which requests to send, from a view of the cluster and the time. It does no I/O.
//!
//! A plan is submitted, the executor is stepped until it is idle, and the cycle is concluded. Open surges, taints and
//! replacements belong to no cycle, and each step looks after them.
//!
//! `admission` starts moves, `surging` sees surges through within `surge_bounds`, `steering` looks after the taints,
//! `limits` counts moves against the policy's limits, `replies` takes the server's answers, and `ending` ends a cycle.

mod admission;
mod ending;
mod limits;
mod replies;
mod steering;
mod surge_bounds;
mod surging;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use ending::Conclusion;
use steering::KeptTaints;
use tokio::time::Instant;

use super::active_move::MoveId;
use super::cluster::Reply;
use super::confirmation::{Answer, Confirmations, Question, workload_of};
use super::cycle::{Bounds, Cycle, Finished, Interruption};
use super::edit::Edit;
use super::moves::Moves;
use super::news::News;
use super::state::MoveState;
use super::surge::SurgeStep;
use super::taints::{TaintKey, Taints};
use crate::analysis::report::{Attempt, Status};
use crate::cluster::history::Row;
use crate::cluster::model::{Name, Pod, Surge, Time};
use crate::cluster::snapshot::{Key, Objects};
use crate::planning::plan::{Config, Method, Move, Plan, Subject};
use crate::source::api::history_store::Memory;
use crate::source::api::{Bucket, Rate};

/// How long the revalidation of a move holds while its workload is being confirmed.
const REVALIDATION_LIFE: Duration = Duration::from_secs(5);
const GONE: &str = "the pod is already gone or going";

/// What a step is decided on.
pub(super) struct View<'a> {
    pub config: &'a Config,
    /// `None` while the data is out of date.
    pub objects: Option<Objects>,
    pub now: Time,
    /// How many requests can be sent without delay.
    pub spare_requests: usize,
}

pub(super) enum Request {
    Confirm(Box<Question>),
    Evict(MoveId, Box<Move>),
    Surge(MoveId, Edit),
    Taint(TaintKey, Edit),
    /// Why this ReplicaSet creates no pod.
    CreationFailure(MoveId, Key),
}

pub(super) enum Response {
    Confirm(Answer, Box<Question>),
    Move(MoveId, Reply),
    Taint(TaintKey, Reply),
    CreationFailure(MoveId, Option<String>),
}

/// Each with what to add to the role.
pub(super) enum MissingPermission {
    ToTaint { problem: String },
    ToSurge { namespace: Name, problem: String },
}

pub(crate) struct Executor {
    moves: Moves,
    taints: Taints,
    confirmations: Confirmations,
    bucket: Bucket,
    /// The last one that was submitted.
    cycle: Cycle,
    /// The pods of earlier cycles that count against the limits, each with the time until which it does.
    spent: Vec<(Instant, Arc<Pod>)>,
    /// Since the last conclusion.
    attempts: Vec<Attempt>,
    news: Vec<(Move, News)>,
    /// These four are as in the last view.
    now: Time,
    spare_requests: usize,
    is_stale: bool,
    is_paused: bool,
    /// When the objects for the last plan were taken.
    planned_at: Time,
    /// The server asked for a pause until then.
    throttled_until: Option<Instant>,
    /// The revision and time of the last revalidation, if it let no move go and nothing has happened since.
    fruitless_revalidation: Option<(u64, Instant)>,
    /// A revalidation has let a move go, and replacements have been on their way to nodes ever since.
    is_advancing: bool,
    kept_taints: KeptTaints,
    /// A move has ended since the taints were last reconciled, so some may have become needless.
    may_have_needless_taints: bool,
}

impl Executor {
    pub(crate) fn new(per_second: f64, burst: u32) -> Self {
        Self {
            moves: Moves::default(),
            taints: Taints::default(),
            confirmations: Confirmations::default(),
            bucket: Bucket::full(Rate { per_second, burst }),
            cycle: Cycle::none(),
            spent: Vec::new(),
            attempts: Vec::new(),
            news: Vec::new(),
            now: 0,
            spare_requests: 0,
            is_stale: false,
            is_paused: false,
            planned_at: 0,
            throttled_until: None,
            fruitless_revalidation: None,
            is_advancing: false,
            kept_taints: KeptTaints::Of(Vec::new()),
            may_have_needless_taints: false,
        }
    }

    pub(crate) fn set_rate(&mut self, per_second: f64, burst: u32) {
        self.bucket.set_rate(Rate { per_second, burst });
    }

    /// The history that it keeps, for whoever loads and stores that.
    pub(crate) fn memory(&self) -> Memory {
        self.moves.memory.clone()
    }

    pub(crate) fn open_surges(&self) -> impl Iterator<Item = &Subject> {
        self.moves.open_surges().map(|active| &active.planned.subject)
    }

    /// Whether a surge or a needless taint would be left behind if the process ended now.
    pub(crate) fn has_changes_to_revert(&self) -> bool {
        self.open_surges().next().is_some() || self.has_taints_to_tidy()
    }

    /// Whether a cycle would have a result even with an empty plan.
    pub(crate) fn has_something_to_report(&self) -> bool {
        !self.attempts.is_empty() || self.moves.has_something_to_report()
    }

    /// Whether a newer plan could take over and leave no command half done.
    pub(crate) fn is_only_following(&self) -> bool {
        let packs = |planned: &Move| planned.empties || planned.makes_room_for.is_some();
        self.has_started_all_moves() && !self.moves.open_surges().any(|active| packs(&active.planned))
    }

    fn has_started_all_moves(&self) -> bool {
        !self.moves.all.iter().any(|active| active.state.is_undecided())
    }

    /// The replacements that were judged since the last call, and those of later evictions that could not be.
    pub(crate) fn take_replacements(&mut self, now: Time) -> Vec<Row> {
        self.moves.report(now)
    }

    /// With what this process has done, whether or not the watch shows that yet.
    pub(crate) fn correct(&mut self, objects: Objects, now: Time) -> Objects {
        self.moves.correct(objects, now).0
    }

    pub(super) fn objects_for_a_plan(&mut self, view: View<'_>) -> Option<Objects> {
        self.planned_at = view.now;
        let objects = view.objects?;
        self.moves.follow_replacements(&objects, view.config, view.now);
        Some(self.correct(objects, view.now))
    }

    /// For a plan that was made on earlier objects than the last that were taken.
    pub(crate) fn set_planned_at(&mut self, time: Time) {
        self.planned_at = time;
    }

    /// Begins a cycle. What the last one has given up on gets another try.
    pub(super) fn submit(&mut self, plan: Arc<Plan>, bounds: Bounds, missing: &[MissingPermission], config: &Config) {
        let number = self.cycle.number + 1;
        self.moves.forget_ended(&plan);
        for active in &mut self.moves.all {
            // The policy that planned it may be another by now, so it is not begun again.
            active.releases = 0;
            if let Some(surge) = active.state.surge_mut() {
                surge.is_stuck = false;
                surge.failure = None;
            }
        }
        self.moves.add(&plan, number);
        self.taints.forget_failures();
        self.confirmations = Confirmations::for_cycle(number);
        self.cycle = Cycle::new(number, plan, self.planned_at, bounds);
        self.fruitless_revalidation = None;
        missing.iter().for_each(|permission| self.forbid(permission, config));
    }

    pub(super) fn step(&mut self, view: View<'_>) -> Vec<Request> {
        let config = view.config;
        let objects = self.take_in(view);
        self.shut_down_if_due(config);
        let requests = objects.map(|objects| self.decide(objects, config)).unwrap_or_default();
        self.defer_what_may_not_start();
        requests
    }

    fn decide(&mut self, objects: Objects, config: &Config) -> Vec<Request> {
        if !self.cycle.has_adopted_surges && self.cycle.may_adopt() {
            self.cycle.has_adopted_surges = true;
            self.moves.adopt_surges(&objects, config, self.cycle.number, self.now);
        }
        // On the same view as the revalidation, which must not see a replacement that has not been judged.
        if self.moves.follow_replacements(&objects, config, self.now) {
            self.fruitless_revalidation = None;
        }
        if self.cycle.interruption().is_none() && self.moves.has_several_failures() {
            tracing::warn!("{}", Interruption::SeveralFailures);
            self.cycle.interrupt(Some(Interruption::SeveralFailures));
        }
        self.confirmations.catch_up(&objects);
        let mut requests = self.advance_surges(&objects, config);
        self.give_up_broken_commands();
        self.defer_what_may_not_start();
        self.plan_further(&objects, config);
        requests.extend(self.reconcile_taints(&objects, config));
        requests.extend(self.start_moves(objects, config));
        requests
    }

    /// Whether a step could have anything to do, between cycles.
    pub(super) fn has_work(&self) -> bool {
        self.moves.all.iter().any(|active| !matches!(active.state, MoveState::Ended))
            || self.has_taints_to_tidy()
            || self.taints.has_others()
    }

    fn has_taints_to_tidy(&self) -> bool {
        self.taints.await_the_server() || self.taints.has_steering_taints() || self.may_have_needless_taints
    }

    /// Whether a pod is being evicted or released.
    pub(super) fn awaits_replies(&self) -> bool {
        self.moves.all.iter().any(|active| {
            matches!(active.state, MoveState::Requested)
                || matches!(active.state.surge_step(), Some(SurgeStep::Releasing | SurgeStep::Evicting))
        })
    }

    pub(super) fn is_between_cycles(&self) -> bool {
        self.cycle.is_concluded
    }

    pub(super) fn take_news(&mut self) -> Vec<(Move, News)> {
        std::mem::take(&mut self.news)
    }

    /// A pause in the view interrupts the cycle.
    fn take_in(&mut self, view: View<'_>) -> Option<Objects> {
        self.now = view.now;
        self.spare_requests = view.spare_requests;
        self.is_stale = view.objects.is_none();
        if let Some(objects) = &view.objects {
            self.is_paused = view.config.settings.pause(objects).is_some();
        }
        self.cycle.interrupt(self.is_paused.then_some(Interruption::Paused));
        view.objects
    }

    fn is_throttled(&self) -> bool {
        self.throttled_until > Some(Instant::now())
    }

    fn give_up_broken_commands(&mut self) {
        for index in self.moves.indices(|active| active.state.is_waiting()) {
            if let Some(pod) = self.cycle.broken_commands.get(&self.moves.all[index].command.id) {
                self.end(index, Status::Skipped, &format!("it is worth moving only together with {pod}, which stays"));
            }
        }
    }

    /// Ends a move for which a pod or a node could not be patched.
    fn end_as_refused(&mut self, index: usize, reply: &Reply, detail: &str, config: &Config) {
        // A pod's annotation alone must not be able to fail every run.
        let is_unasked = self.moves.all[index].planned.method == Method::Surge && config.settings.surge == Surge::Never;
        let status = if is_unasked && matches!(reply, Reply::Forbidden(_)) { Status::Deferred } else { reply.status() };
        self.end(index, status, detail);
    }

    fn end(&mut self, index: usize, status: Status, detail: &str) {
        self.retry_or_end(index, Attempt::new(&self.moves.all[index].planned, status, Some(detail.to_owned())), None);
    }

    /// Without a retry the pod stays, so the rest of its command is not worth making.
    fn retry_or_end(&mut self, index: usize, attempt: Attempt, retry_after: Option<Duration>) {
        let active = &mut self.moves.all[index];
        if let Some(pause) = retry_after {
            return active.wait(pause, Some(attempt));
        }
        self.cycle.broken_commands.entry(active.command.id).or_insert_with(|| active.planned.subject.pod.to_string());
        self.end_alone(index, attempt);
    }

    /// The rest of its command goes on.
    fn end_alone(&mut self, index: usize, attempt: Attempt) {
        self.moves.all[index].state = MoveState::Ended;
        self.report(index, attempt);
    }

    /// The cycle's last word on a move.
    fn report(&mut self, index: usize, attempt: Attempt) {
        let active = &self.moves.all[index];
        if active.command.cycle == self.cycle.number && !self.cycle.is_concluded {
            let victim = active.planned.victim.clone();
            self.cycle.finished.push(Finished {
                victim,
                workload: workload_of(&active.planned),
                status: attempt.result,
                is_guarded: active.planned.subject.is_guarded(),
            });
        }
        self.tell(index, News::Ended(attempt.clone().into()));
        self.attempts.push(attempt);
        self.may_have_needless_taints |= !self.taints.is_empty();
    }

    fn tell(&mut self, index: usize, news: News) {
        self.news.push((self.moves.all[index].planned.clone(), news));
    }
}
