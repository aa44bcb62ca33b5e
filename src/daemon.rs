//! One cycle or a loop of them, and all the wiring between the parts.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;
use tokio::signal::unix::{SignalKind, signal};
use tokio::time::{Instant, sleep, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::cluster::{self, Access, Cache, Client};
use crate::evict::{Api, Attempt, Bounds, Evictor, Fate};
use crate::plan::{self, Eviction, Plan};
use crate::policy::Policy;
use crate::snapshot::Snapshot;
use crate::telemetry::{self, Metrics, Readiness, Retention, ServeError};
use crate::text::printable;

const DEFAULT_DEADLINE: Duration = Duration::from_secs(90);
/// After a signal, the process ends by then whatever it is doing.
const SHUTDOWN_TIME: Duration = Duration::from_secs(8);

pub(crate) struct Options {
    pub policy: Policy,
    pub access: Access,
    pub dry_run: bool,
    /// `None` for one cycle.
    pub interval: Option<Duration>,
    pub deadline: Option<Duration>,
    pub listen: Option<SocketAddr>,
    pub retention: Retention,
}

/// What a cycle prints.
#[derive(PartialEq, Serialize)]
pub(crate) struct Report {
    #[serde(flatten)]
    pub plan: Plan,
    /// Absent from a dry run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<Vec<Attempt>>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Read(#[from] cluster::Error),
    #[error(transparent)]
    Serve(#[from] ServeError),
    #[error("cannot set up metrics: {0}")]
    Metrics(#[from] metrics_exporter_prometheus::BuildError),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("{0}")]
    Forbidden(String),
    #[error("no eviction succeeded: {0}")]
    Evict(String),
    #[error("the view of the cluster is out of date, so nothing was planned")]
    Stale,
}

pub(crate) type Printer<'a> = &'a mut dyn FnMut(Report) -> std::io::Result<()>;

pub(crate) async fn run(options: Options, print: Printer<'_>) -> Result<(), Error> {
    let began = Instant::now();
    let stop = stop_on_signal()?;
    if options.dry_run && options.interval.is_none() {
        let reading = async { cluster::read(&Client::connect(&options.access).await?, &options.policy.usage).await };
        let Some(snapshot) = stop.run_until_cancelled(reading).await.transpose()? else { return Ok(()) };
        return Ok(print(Report { plan: plan::plan(&snapshot, &options.policy.config), results: None })?);
    }
    let Some(mut daemon) = stop.run_until_cancelled(Daemon::start(&options, &stop, print)).await.transpose()? else {
        return Ok(());
    };
    let result = match options.interval {
        None => daemon.cycle(began).await,
        Some(interval) => daemon.repeat(interval).await,
    };
    daemon.api.flush_events().await;
    if stop.is_cancelled() { Ok(()) } else { result }
}

fn stop_on_signal() -> std::io::Result<CancellationToken> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let stop = CancellationToken::new();
    let signalled = stop.clone();
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        signalled.cancel();
        sleep(SHUTDOWN_TIME).await;
        std::process::exit(0);
    });
    Ok(stop)
}

struct Daemon<'a> {
    options: &'a Options,
    stop: &'a CancellationToken,
    print: Printer<'a>,
    api: Api,
    evictor: Evictor,
    metrics: Arc<Metrics>,
}

impl<'a> Daemon<'a> {
    async fn start(options: &'a Options, stop: &'a CancellationToken, print: Printer<'a>) -> Result<Self, Error> {
        let (metrics, readiness) = (Arc::new(Metrics::new(options.retention)?), Readiness::default());
        if let Some(address) = options.listen {
            match telemetry::serve(address, metrics.clone(), readiness.clone()).await {
                // One cycle is over before anything scrapes it.
                Err(error) if options.interval.is_none() => tracing::warn!("{error}"),
                result => result?,
            }
        }
        let client = Client::connect(&options.access).await?;
        let cache = Cache::start(&client).await?;
        readiness.get_or_init(|| Box::new(cache.probe()));
        let policy = &options.policy;
        let api = Api::new(client, cache, policy.config.grace_period_seconds);
        Ok(Self {
            options,
            stop,
            print,
            api,
            evictor: Evictor::new(policy.evictions_per_second, policy.eviction_burst),
            metrics,
        })
    }

    async fn repeat(&mut self, interval: Duration) -> Result<(), Error> {
        for cycle in 0u64.. {
            let began = Instant::now();
            match self.cycle(began).await {
                // A role that is wrong from the start should fail the installation, not hide in a log.
                Err(error @ Error::Forbidden(_)) if cycle == 0 => return Err(error),
                Err(error @ Error::Io(_)) => return Err(error),
                Err(error) => tracing::error!("the cycle failed: {}", printable(&error)),
                Ok(()) => {}
            }
            if self.stop.run_until_cancelled(sleep_until(began + interval)).await.is_none() {
                break;
            }
        }
        Ok(())
    }

    async fn cycle(&mut self, began: Instant) -> Result<(), Error> {
        let Some(plan) = self.evictor.snapshot(&self.api).map(|snapshot| self.plan(&snapshot)) else {
            self.metrics.record_cycle(false, &[], began.elapsed(), cluster::now());
            return Err(Error::Stale);
        };
        let results = if self.options.dry_run { None } else { Some(self.evict(&plan, began).await) };
        let attempts = results.as_deref().unwrap_or_default();
        let verdict = judge(attempts);
        let fates = attempts.iter().map(|attempt| attempt.result).sorted().dedup_with_count();
        let fates = fates.map(|(count, fate)| format!(", {count} {fate}")).join("");
        let kind = if self.options.dry_run { "dry run" } else { "cycle" };
        tracing::info!("{kind} done: {} planned{fates}, {} held back", plan.evictions.len(), plan.held.len());
        self.metrics.record_cycle(verdict.is_ok(), attempts, began.elapsed(), cluster::now());
        (self.print)(Report { plan, results })?;
        verdict
    }

    fn plan(&self, snapshot: &Snapshot) -> Plan {
        let config = &self.options.policy.config;
        let mut times = vec![Duration::ZERO; config.steps.len()];
        let plan = plan::observed_plan(snapshot, config, &mut |step, turn| {
            let began = Instant::now();
            turn();
            times[step] += began.elapsed();
        });
        self.metrics.record_plan(&plan, config.steps.iter().zip(times));
        plan
    }

    async fn evict(&mut self, plan: &Plan, began: Instant) -> Vec<Attempt> {
        let Self { options, api, metrics, evictor, stop, .. } = self;
        let bounds = Bounds { began, deadline: deadline(options.deadline, options.interval), stop: stop.clone() };
        let mut listener = |eviction: &Eviction, attempt: &Attempt| {
            log(attempt);
            metrics.record_attempt(attempt, cluster::now());
            if attempt.result == Fate::Evicted || (attempt.is_error() && options.policy.failure_events) {
                api.announce(eviction, attempt.detail.as_deref());
            }
        };
        evictor.carry_out(&*api, &options.policy.config, &plan.evictions, &bounds, &mut listener).await
    }
}

fn deadline(set: Option<Duration>, interval: Option<Duration>) -> Duration {
    set.unwrap_or_else(|| DEFAULT_DEADLINE.max(interval.unwrap_or_default() * 3 / 4))
}

fn log(attempt: &Attempt) {
    let plan::Subject { namespace, pod, node, strategy, reason, .. } = &attempt.subject;
    let detail = attempt.detail.as_ref().unwrap_or(reason);
    let line = printable(&format_args!("{} {namespace}/{pod} on {node} ({strategy}): {detail}", attempt.result));
    match attempt.result {
        Fate::Evicted => tracing::info!("{line}"),
        _ if attempt.is_error() => tracing::warn!("{line}"),
        _ => tracing::debug!("{line}"),
    }
}

/// One pod's failure is not the cycle's, unless the role is to blame or nothing else got through.
fn judge(attempts: &[Attempt]) -> Result<(), Error> {
    let first = |fate: Fate| {
        attempts.iter().find(|attempt| attempt.result == fate).map(|attempt| attempt.detail.clone().unwrap_or_default())
    };
    match (first(Fate::Forbidden), first(Fate::Failed), first(Fate::Evicted)) {
        (Some(detail), ..) => Err(Error::Forbidden(detail)),
        (None, Some(detail), None) => Err(Error::Evict(detail)),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_deadline_grows_with_a_long_interval_unless_it_is_set() {
        let seconds = |set: Option<u64>, interval: Option<u64>| {
            deadline(set.map(Duration::from_secs), interval.map(Duration::from_secs)).as_secs()
        };
        assert_eq!([seconds(None, None), seconds(None, Some(10)), seconds(None, Some(600))], [90, 90, 450]);
        assert_eq!(seconds(Some(20), Some(600)), 20);
    }
}
