//! Steps the executor on fresh views of the cluster, and sends the requests that it decides on.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use itertools::Itertools;
use tokio::time::{Instant, sleep, sleep_until};

use super::cluster::{Cluster, Reply};
use super::cycle::Bounds;
use super::executor::{Conclusion, Executor, MissingPermission, Request, Response, View};
use super::news::News;
use crate::cluster::model::Surge;
use crate::cluster::snapshot::{Kind, Objects};
use crate::planning::plan::{Config, Method, Move, Plan};
use crate::source::api::confirm::{Pods, Query};

/// The shortest time between steps, during a cycle.
const STEP_TIME: Duration = Duration::from_millis(50);
/// The shortest time between steps, while only what earlier cycles have left is looked after.
const STEP_TIME_BETWEEN_CYCLES: Duration = Duration::from_millis(500);
/// How long the watch gets to show what became of an eviction without a clear answer.
const LOST_REPLY_WAIT: Duration = Duration::from_secs(3);

pub(crate) type OnReply = Box<dyn FnOnce(&Reply)>;

/// Logs, metrics, Events and traces.
pub(crate) trait Observer {
    fn tell(&self, planned: &Move, news: &News);

    /// Called as an eviction is requested. The result is called with its reply.
    fn trace_eviction(&self, planned: &Move) -> Option<OnReply>;
}

/// A request goes out only while the driver is awaited. So it returns only once each eviction and release has its reply,
/// or one could be sent long after it was decided on.
pub(crate) struct Driver<'a, C> {
    pub executor: Executor,
    cluster: &'a C,
    in_flight: FuturesUnordered<LocalBoxFuture<'a, Response>>,
    next_step: Instant,
}

impl<'a, C: Cluster> Driver<'a, C> {
    pub(crate) fn new(executor: Executor, cluster: &'a C) -> Self {
        Self { executor, cluster, in_flight: FuturesUnordered::new(), next_step: Instant::now() }
    }

    /// The cluster to plan on. `None` while the data is out of date.
    pub(crate) fn objects_for_a_plan(&mut self, config: &Config) -> Option<Objects> {
        self.executor.objects_for_a_plan(self.view(config))
    }

    /// The same, as soon as the data is up to date.
    pub(crate) async fn await_objects(&mut self, config: &Config) -> Objects {
        loop {
            if let Some(objects) = self.objects_for_a_plan(config) {
                return objects;
            }
            sleep(STEP_TIME).await;
        }
    }

    /// Submits the plan, and waits until the executor is idle, or until a newer plan is wanted.
    pub(crate) async fn carry_out(
        &mut self,
        plan: Arc<Plan>,
        bounds: Bounds,
        config: &Config,
        observer: &impl Observer,
        mut is_superseded: impl FnMut(&Executor) -> bool,
    ) -> Conclusion {
        let checking = bounds.stop.run_until_cancelled(missing_permissions(self.cluster, &plan, config));
        let missing = self.during(config, observer, checking).await.unwrap_or_default();
        self.executor.submit(plan, bounds, &missing, config);
        self.next_step = Instant::now();
        let mut gives_way = false;
        loop {
            if !self.advance(config, observer).await {
                continue;
            }
            if !gives_way && is_superseded(&self.executor) {
                gives_way = true;
                self.executor.supersede();
            }
            if self.executor.is_idle(config) || (gives_way && !self.executor.awaits_replies()) {
                break;
            }
        }
        let conclusion = self.executor.conclude();
        self.tell(observer);
        conclusion
    }

    /// Looks after open surges, taints and replacements while something else is waited for.
    pub(crate) async fn during<T>(
        &mut self,
        config: &Config,
        observer: &impl Observer,
        other: impl Future<Output = T>,
    ) -> T {
        let mut other = pin!(other);
        let result = loop {
            let has_work = self.executor.has_work() || !self.in_flight.is_empty();
            tokio::select! {
                biased;
                result = &mut other => break result,
                _ = self.advance(config, observer), if has_work => {}
            }
        };
        while self.executor.awaits_replies() && !self.in_flight.is_empty() {
            self.advance(config, observer).await;
        }
        result
    }

    /// Takes one response or makes one step, and returns whether it was a step.
    async fn advance(&mut self, config: &Config, observer: &impl Observer) -> bool {
        let response = tokio::select! {
            biased;
            Some(response) = self.in_flight.next() => Some(response),
            () = sleep_until(self.next_step) => None,
        };
        let is_step = response.is_none();
        let view = self.view(config);
        let requests = match response {
            Some(response) => self.executor.receive(response, view),
            None => self.step(view),
        };
        for request in requests {
            self.in_flight.push(send(request, self.cluster, config, observer));
        }
        self.tell(observer);
        is_step
    }

    fn step(&mut self, view: View<'_>) -> Vec<Request> {
        let began = Instant::now();
        let requests = self.executor.step(view);
        let pause = if self.executor.is_between_cycles() { STEP_TIME_BETWEEN_CYCLES } else { STEP_TIME };
        // On a large cluster, leave the watches as much time as the step took.
        self.next_step = Instant::now() + pause.max(began.elapsed());
        requests
    }

    fn view<'c>(&self, config: &'c Config) -> View<'c> {
        let cluster = self.cluster;
        View { config, objects: cluster.objects(), now: cluster.now(), spare_requests: cluster.spare_requests() }
    }

    fn tell(&mut self, observer: &impl Observer) {
        for (planned, news) in self.executor.take_news() {
            observer.tell(&planned, &news);
        }
    }
}

/// Asked before the first move, so that no command is begun that the role would stop halfway.
async fn missing_permissions(cluster: &impl Cluster, plan: &Plan, config: &Config) -> Vec<MissingPermission> {
    let mut missing = Vec::new();
    if plan.commands.is_empty() {
        return missing;
    }
    if config.settings.steering
        && let Some(problem) = cluster.missing_permission(Kind::Node, "").await
    {
        tracing::warn!("{problem}");
        missing.push(MissingPermission::ToTaint { problem });
    }
    let surges = plan.moves().filter(|planned| planned.method == Method::Surge);
    let namespaces = surges.map(|planned| planned.subject.namespace.clone()).unique().collect_vec();
    let may_surge = !namespaces.is_empty() || config.settings.surge != Surge::Never;
    if may_surge && let Some(problem) = cluster.missing_permission(Kind::Pod, "").await {
        if namespaces.is_empty() {
            tracing::warn!("{problem}");
        }
        // A Role may allow it in some.
        for namespace in namespaces {
            if cluster.missing_permission(Kind::Pod, &namespace).await.is_some() {
                missing.push(MissingPermission::ToSurge { namespace, problem: problem.clone() });
            }
        }
    }
    missing
}

fn send<'a>(
    request: Request,
    cluster: &'a impl Cluster,
    config: &Config,
    observer: &impl Observer,
) -> LocalBoxFuture<'a, Response> {
    match request {
        Request::Confirm(question) => {
            async move { Response::Confirm(cluster.confirm(&question.query).await, question) }.boxed_local()
        }
        Request::Evict(id, planned) => {
            let trace_reply = observer.trace_eviction(&planned);
            let grace_seconds = config.settings.grace_period_seconds;
            async move {
                let reply = cluster.evict(&planned, grace_seconds).await;
                if let Some(trace_reply) = trace_reply {
                    trace_reply(&reply);
                }
                let took_effect = matches!(reply, Reply::Lost(_)) && has_left(cluster, &planned).await;
                Response::Move(id, if took_effect { Reply::Accepted } else { reply })
            }
            .boxed_local()
        }
        Request::Surge(id, edit) => async move { Response::Move(id, cluster.edit(&edit).await) }.boxed_local(),
        Request::Taint(taint, edit) => async move { Response::Taint(taint, cluster.edit(&edit).await) }.boxed_local(),
        Request::CreationFailure(id, replica_set) => {
            async move { Response::CreationFailure(id, cluster.creation_failure(&replica_set).await) }.boxed_local()
        }
    }
}

/// An eviction without a clear answer is not repeated. The watch tells whether it took effect, or else a consistent read.
async fn has_left(cluster: &impl Cluster, Move { subject, victim, .. }: &Move) -> bool {
    sleep(LOST_REPLY_WAIT).await;
    let is_gone = |objects: Objects| !objects.has_running(victim);
    let query = Query {
        namespace: victim.namespace.clone(),
        pods: Pods::Named(subject.pod.to_string()),
        node: subject.node.to_string(),
    };
    cluster.objects().is_some_and(is_gone) || cluster.confirm(&query).await.is_ok_and(is_gone)
}
