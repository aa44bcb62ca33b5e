//! Carries out `apply`: one cycle, whose plan comes from a file.

use std::time::Duration;

use tokio::time::timeout;

use super::reporter::{Reporter, log_replacement};
use super::signal::stop_on_signal;
use crate::analysis::report::{Attempt, Report, Status};
use crate::cluster::snapshot::{Objects, Snapshot};
use crate::cluster::text::counted;
use crate::planning::plan::{Cluster, PlanFile, Restored};
use crate::planning::policy::Policy;
use crate::run::execute::{Api, Bounds, Driver, Executor};
use crate::source::api::history_store::Store;
use crate::source::api::{self, Cache, Client};
use crate::source::clock;

/// A run that was told to stop must not hang on its history.
const LAST_SAVE_TIME: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Read(#[from] api::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error("it was made for another cluster: {planned}, whose kube-system has the UID {uid}, and not {found}")]
    OtherCluster { planned: String, uid: String, found: String },
    #[error(
        "the namespace kube-system cannot be read, so this may be another cluster; that takes list and watch on namespaces"
    )]
    UnknownCluster,
    #[error("it was stopped before any move")]
    Stopped,
    #[error("{} could not be made or finished; apply the file again to carry on", counted(.0, "approved move"))]
    Unfinished(usize),
}

pub(crate) async fn run(client: Client, policy: &Policy, file: &PlanFile, deadline: Duration) -> Result<Report, Error> {
    let Policy { config, usage, .. } = policy;
    let stop = stop_on_signal()?;
    let cache = stop.run_until_cancelled(Cache::start(&client)).await.ok_or(Error::Stopped)??;
    let api = &Api::new(client.clone(), cache);
    let mut driver = Driver::new(Executor::new(policy.evictions_per_second, policy.eviction_burst), api);
    let memory = driver.executor.memory();
    let mut history = Store::new(&client, memory.clone(), true);
    let reading = async {
        // First, because reading the history may create it.
        check_cluster(&file.cluster, &driver.await_objects(config).await)?;
        history.refresh(Duration::ZERO).await;
        api.measure(usage, &memory).await;
        Ok::<_, Error>(driver.await_objects(config).await)
    };
    let objects = stop.run_until_cancelled(reading).await.ok_or(Error::Stopped)??;
    let Restored { plan, skipped } = file.restore(&Snapshot::new(objects, clock::now()), config);
    driver.executor.set_planned_at(file.planned_at.as_second());

    let reporter = Reporter { api, has_failure_events: policy.failure_events, metrics: None, trace: None };
    let conclusion = tokio::select! {
        conclusion = driver.carry_out(plan.into(), Bounds::single(deadline, stop), config, &reporter, |_| false) => conclusion,
        never = history.keep_saving() => match never {},
    };
    let replacements = driver.executor.take_replacements(clock::now());
    replacements.iter().for_each(log_replacement);
    if tokio::join!(timeout(LAST_SAVE_TIME, history.save()), api.flush_events()).0.is_err() {
        tracing::warn!("the history was not saved in time");
    }
    let skipped = skipped.into_iter().map(|(subject, cause)| Attempt::skipped(subject, cause));
    let results = Some(conclusion.attempts.into_iter().chain(skipped).collect());
    Ok(Report { cluster: client.name(), plan: conclusion.plan, results, replacements: Some(replacements) })
}

/// No later cycle makes up for a move that is still wanted.
pub(crate) fn judge(report: &Report) -> Result<(), Error> {
    let is_settled = |attempt: &&Attempt| attempt.is_success() || attempt.result == Status::Skipped;
    match report.results.iter().flatten().filter(|attempt| !is_settled(attempt)).count() {
        0 => Ok(()),
        left => Err(Error::Unfinished(left)),
    }
}

fn check_cluster(Cluster { name, uid }: &Cluster, objects: &Objects) -> Result<(), Error> {
    match objects.cluster_uid().ok_or(Error::UnknownCluster)? {
        found if found == uid => Ok(()),
        found => Err(Error::OtherCluster { planned: name.clone(), uid: uid.clone(), found: found.to_owned() }),
    }
}
