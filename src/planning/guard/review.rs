//! Answers one eviction.

use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use itertools::Itertools;

use super::answer::{Allowance, Answer, Wait};
use super::excerpt::Excerpt;
use super::need::{
    deployment_of, has_strict_budget, is_awaited_by_a_surge, is_last_ready, is_refused_by_budget, replicas,
};
use super::strategy::step;
use super::survey::Survey;
use crate::cluster::history::History;
use crate::cluster::model::{Name, Pod, Time, duration};
use crate::cluster::snapshot::{Key, Kind, Object, Objects, Snapshot};
use crate::cluster::surge_request::{REMEMBERED_SECONDS, SurgeRequest, with_surge_request};
use crate::planning::plan::{self, Assumptions, Config, EVICTION_GUARD, Hold, Settings};

/// How long an allowed eviction is taken for granted before the watch shows it.
const LEAVING_SECONDS: Time = 10;
/// How soon a pod is tried again whose budget refuses the eviction anyway. Refusing it delays nobody.
const RETRY_BEHIND_BUDGET_SECONDS: Time = 30;

pub(crate) struct Eviction {
    pub pod: Key,
    /// Its precondition, if it has one.
    pub uid: Option<String>,
    pub user: String,
    pub is_dry_run: bool,
    /// A run of this program asks for it, and has made its own checks.
    pub is_ours: bool,
}

/// What is known of the cluster at the time of a review.
#[derive(Clone, Copy)]
pub(crate) struct View<'a> {
    pub objects: &'a Objects,
    pub survey: &'a Survey,
    pub history: &'a Arc<History>,
    pub now: Time,
}

pub(crate) struct Reviewer {
    /// The policy's settings, with the guard's step alone.
    config: Config,
    max_delay: Duration,
    /// By UID, when each pod's eviction was allowed. A drain asks for all of a node's pods at once.
    leaving: HashMap<Box<str>, Time>,
    /// By UID and readiness, when each pod's refusals end. It bounds them also if the pod has no request. Refusals of a
    /// starting pod must not use up the time for its own surge.
    deadlines: HashMap<(Box<str>, bool), Time>,
}

impl Reviewer {
    pub(crate) fn new(settings: &Settings, max_delay: Duration) -> Self {
        Self { config: config(settings), max_delay, leaving: HashMap::default(), deadlines: HashMap::default() }
    }

    pub(crate) fn adopt(&mut self, settings: &Settings) {
        self.config = config(settings);
    }

    /// For when the request could not be put on the pod, so that no surge will come.
    pub(crate) fn give_up(&mut self, uid: &str, now: Time) {
        self.deadlines.insert((uid.into(), true), now);
    }

    pub(crate) fn review(&mut self, eviction: &Eviction, view: View<'_>) -> Answer {
        if eviction.is_dry_run {
            return Answer::Allow(Allowance::DryRun);
        }
        let pod = match view.objects.get(Kind::Pod, &eviction.pod) {
            Some(Object::Pod(pod)) if eviction.uid.as_ref().is_none_or(|uid| **uid == *pod.uid) => pod,
            _ => return Answer::Allow(Allowance::UnknownPod),
        };
        self.leaving.retain(|_, since| view.now < *since + LEAVING_SECONDS);
        self.deadlines.retain(|_, deadline| view.now < *deadline + REMEMBERED_SECONDS);
        match self.refusal(eviction, pod, view) {
            Ok((wait, request)) => {
                self.leaving.remove(&pod.uid);
                self.deadlines.insert((pod.uid.clone(), pod.is_ready()), request.expires_at);
                let is_missing =
                    wait != Wait::GuardedPods && pod.is_ready() && SurgeRequest::open_on(pod, view.now).is_none();
                Answer::Refuse { wait, until: request.expires_at, request: is_missing.then_some(request) }
            }
            Err(allowance) => {
                if !is_refused_by_budget(view.objects, pod) {
                    self.leaving.insert(pod.uid.clone(), view.now);
                }
                Answer::Allow(allowance)
            }
        }
    }

    /// The cheap checks come first, and settle most evictions.
    fn refusal(&self, eviction: &Eviction, pod: &Pod, view: View<'_>) -> Result<(Wait, SurgeRequest), Allowance> {
        if eviction.is_ours {
            return Err(Allowance::OwnEviction);
        }
        if !self.needs_guard(pod, view.objects) {
            return Err(Allowance::NotNeeded);
        }
        let request = SurgeRequest::new(pod, &eviction.user, self.deadline(pod, view)?);
        let settings = &self.config.settings;
        if let Some(pause) = settings.pause(view.objects) {
            return Err(Allowance::Held(Hold::Paused(pause)));
        }
        if !settings.is_open_at(view.now) {
            return Err(Allowance::Held(Hold::OutsideWindow));
        }
        let wait = if self.is_last_guard(pod, view.objects) {
            self.has_work_left(pod, view).then_some(Wait::GuardedPods).ok_or(Allowance::Held(Hold::OwnPod))?
        } else if pod.is_released() {
            self.check_terms(pod, view).map(|()| Wait::Replacement)?
        } else if !pod.is_ready() {
            self.check_terms(pod, view).map(|()| Wait::OtherReplicas)?
        } else {
            self.try_surge(&with_surge_request(pod, Some(&request)), view)?
        };
        Ok((wait, request))
    }

    fn check_terms(&self, pod: &Pod, View { objects, now, .. }: View<'_>) -> Result<(), Allowance> {
        let terms = self.config.settings.check_terms_among(objects, pod, EVICTION_GUARD, now);
        terms.map_err(Allowance::Held)
    }

    fn is_leaving(&self, pod: &Pod) -> bool {
        self.leaving.contains_key(&pod.uid)
    }

    fn is_last_ready(&self, pod: &Pod, objects: &Objects) -> bool {
        is_last_ready(objects, pod, |replica| self.is_leaving(replica))
    }

    /// A released pod's budget opens by itself when the replacement is ready.
    fn needs_guard(&self, pod: &Pod, objects: &Objects) -> bool {
        let is_behind_budget = || pod.is_ready() && !pod.is_released() && has_strict_budget(objects, pod);
        deployment_of(pod).is_some()
            && (pod.is_ready() || is_awaited_by_a_surge(objects, pod))
            && (self.is_last_ready(pod, objects) || is_behind_budget())
    }

    /// Until when the pod's eviction may be refused, counted from the first refusal. Only a request on the pod tells
    /// of another replica's.
    fn deadline(&self, pod: &Pod, view: View<'_>) -> Result<Time, Allowance> {
        let is_behind_budget = is_refused_by_budget(view.objects, pod);
        let rest = if is_behind_budget { RETRY_BEHIND_BUDGET_SECONDS } else { REMEMBERED_SECONDS };
        let on_pod = SurgeRequest::of(pod, view.now).map(|request| request.expires_at);
        let known = on_pod.into_iter().chain(self.deadlines.get(&(pod.uid.clone(), pod.is_ready())).copied());
        let latest = duration::after(view.now, self.max_delay);
        let deadline = known.filter(|deadline| view.now < deadline + rest).fold(latest, Time::min);
        if view.now < deadline { Ok(deadline) } else { Err(Allowance::TimeIsUp) }
    }

    /// Whether no replica of this program would be left without the pod.
    fn is_last_guard(&self, pod: &Pod, objects: &Objects) -> bool {
        let Some(own_pod) = &self.config.settings.own_pod else { return false };
        replicas(objects, pod).any(|replica| own_pod.is(replica)) && self.is_last_ready(pod, objects)
    }

    /// Whether a request is open, or a drain of the guard's own node is about to make one.
    fn has_work_left(&self, guard: &Pod, view: View<'_>) -> bool {
        let View { objects, survey, now, .. } = view;
        let stays = |pod: &Pod| pod.uid != guard.uid && objects.has_running(pod) && !self.is_leaving(pod);
        let is_closed = |name: &&Name| matches!(objects.get(Kind::Node, &Key::global(name)), Some(Object::Node(node)) if !node.is_open());
        let mut neighbours = guard.node.iter().filter(is_closed).flat_map(|node| survey.pods_on(node));
        survey.requested.iter().any(|pod| stays(pod) && SurgeRequest::open_on(pod, now).is_some())
            || neighbours.any(|pod| stays(pod) && self.needs_guard(pod, objects) && self.deadline(pod, view).is_ok())
    }

    /// Asks the planner. What an excerpt cannot settle is left to the leader, which declines the request if need be.
    fn try_surge(&self, requested: &Pod, view: View<'_>) -> Result<Wait, Allowance> {
        let Excerpt { mut objects, has_candidates, is_conclusive } =
            Excerpt::around(requested, view.objects, view.survey);
        objects.history = view.history.clone();
        let leaving =
            objects.pods().filter(|pod| pod.uid != requested.uid && self.is_leaving(pod)).cloned().collect_vec();
        leaving.iter().for_each(|pod| objects.assume_terminating(pod, view.now));

        let plan = plan::plan(&Snapshot::new(objects, view.now), &self.config);
        if plan.moves().next().is_some() {
            return Ok(Wait::Replacement);
        }
        match plan.held.first().map_or(&Hold::NotSelected, |held| &*held.hold) {
            hold if hold.waits_for_other_moves() => {
                has_candidates.then_some(Wait::OtherReplicas).ok_or(Allowance::NoRoom)
            }
            hold if hold.depends_on_layout() && !is_conclusive => Ok(Wait::Replacement),
            hold => Err(Allowance::Held(hold.clone())),
        }
    }
}

/// The policy's assumptions are about steps that it does not have.
fn config(settings: &Settings) -> Config {
    Config { steps: vec![step()], settings: Settings { assumptions: Assumptions::default(), ..settings.clone() } }
}
