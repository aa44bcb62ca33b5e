//! Carries out `drain` and `move`: looks first, cordons, and runs cycles until nothing is left to wait for.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::reporter::{Reporter, log_replacement};
use super::signal::stop_on_signal;
use crate::analysis::report::Attempt;
use crate::cluster::history::Row;
use crate::cluster::model::Name;
use crate::cluster::snapshot::{Objects, Snapshot};
use crate::cluster::text::{printable, some_of};
use crate::planning::drain::{Allowances, NotFound, Progress, Review, Target, Task, UnreadablePod, has_failed};
use crate::planning::plan::{self, Held, Plan};
use crate::planning::policy::Policy;
use crate::run::execute::{Api, Bounds, Cluster, Driver, Edit, Executor, Reply};
use crate::source::api::{self, Cache, Client};
use crate::source::clock;

/// The pods that are left are planned anew at least this often.
const CYCLE_TIME: Duration = Duration::from_secs(30);
const PAUSE_BETWEEN_CYCLES: Duration = Duration::from_millis(500);
const PAUSE_AFTER_REFUSALS: Duration = Duration::from_secs(5);
const MOST_NAMES: usize = 5;

pub(crate) struct Options {
    pub target: Target,
    pub allowances: Allowances,
    /// Move what can be moved, although some pods cannot.
    pub is_partial: bool,
    pub max_nodes: Option<NonZeroUsize>,
    pub timeout: Option<Duration>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Read(#[from] api::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    NotFound(#[from] NotFound),
    #[error(transparent)]
    Unreadable(#[from] UnreadablePod),
    #[error("nothing was changed, because not every pod could leave")]
    Refused(Vec<Held>),
    #[error("nothing was changed, because this user lacks a permission; add {}", .0.join(" and "))]
    Forbidden(Vec<String>),
    #[error("node {0} could not be cordoned: {1}")]
    Cordon(Name, Reply),
    #[error("not every pod could leave")]
    Stuck(Vec<Held>),
    #[error("{0}")]
    Failed(String),
    #[error("it was stopped or timed out; run it again to carry on{}", left(.0))]
    Stopped(Vec<String>),
}

fn left(waiting: &[String]) -> String {
    if waiting.is_empty() { String::new() } else { format!(". Still to come: {}", some_of(waiting, MOST_NAMES)) }
}

/// What was planned, and what became of it.
#[derive(Default)]
pub(crate) struct Account {
    /// Unset until the drain is begun.
    pub plan: Option<Arc<Plan>>,
    /// The last for each pod.
    pub attempts: Vec<Attempt>,
    pub replacements: Vec<Row>,
}

pub(crate) async fn run(client: Client, policy: Policy, options: &Options, account: &mut Account) -> Result<(), Error> {
    let stop = stop_on_signal()?;
    if let Some(timeout) = options.timeout {
        let stop = stop.clone();
        tokio::spawn(async move {
            sleep(timeout).await;
            stop.cancel();
        });
    }
    let cache = stop.run_until_cancelled(Cache::start(&client)).await.ok_or(Error::Stopped(Vec::new()))??;
    let namespace = client.namespace().to_owned();
    let api = &Api::new(client, cache);
    let driver = Driver::new(Executor::new(policy.evictions_per_second, policy.eviction_burst), api);
    let mut drain = Drain { api, driver, policy, stop, account, waiting: Vec::new() };
    let result = drain.run(options, &namespace).await;
    api.flush_events().await;
    result
}

struct Drain<'a> {
    api: &'a Api,
    driver: Driver<'a, Api>,
    policy: Policy,
    stop: CancellationToken,
    account: &'a mut Account,
    /// As it was last logged.
    waiting: Vec<String>,
}

impl Drain<'_> {
    async fn run(&mut self, options: &Options, usual_namespace: &str) -> Result<(), Error> {
        let objects = self.view().await?;
        let task = Task::find(&options.target, options.allowances, &objects, usual_namespace)?;
        if !options.is_partial {
            task.check_readable(&objects)?;
        }
        let review = Review::new(&task, &mut self.policy.config, objects, clock::now());
        if !review.obstacles.is_empty() && !options.is_partial {
            return Err(Error::Refused(review.obstacles));
        }
        let missing = self.api.missing_rules(&review.plan, task.cordons()).await;
        if !missing.is_empty() {
            return Err(Error::Forbidden(missing));
        }
        self.account.plan = Some(review.plan.into());
        let mut stuck = Vec::new();
        for nodes in task.nodes.chunks(options.max_nodes.map_or(usize::MAX, NonZeroUsize::get)) {
            if task.cordons() {
                self.cordon(nodes).await?;
            }
            stuck.extend(self.empty(&task, nodes).await?);
            if !stuck.is_empty() && !options.is_partial {
                break;
            }
        }
        if !stuck.is_empty() {
            return Err(Error::Stuck(stuck));
        }
        let objects = self.view().await?;
        task.check_readable(&objects)?;
        match self.account.replacements.iter().find(|row| has_failed(&row.record, &objects)) {
            Some(Row { record, detail, .. }) => {
                Err(Error::Failed(format!("{} in {}: {detail}", record.workload, record.namespace)))
            }
            None => Ok(()),
        }
    }

    async fn view(&mut self) -> Result<Objects, Error> {
        let objects = self.stop.run_until_cancelled(self.driver.await_objects(&self.policy.config)).await;
        objects.ok_or_else(|| Error::Stopped(self.waiting.clone()))
    }

    fn check_stop(&self) -> Result<(), Error> {
        if self.stop.is_cancelled() { Err(Error::Stopped(self.waiting.clone())) } else { Ok(()) }
    }

    async fn cordon(&mut self, nodes: &[Name]) -> Result<(), Error> {
        for node in nodes {
            self.check_stop()?;
            match self.api.edit(&Edit::Cordon(node.clone())).await {
                Reply::Accepted | Reply::Gone => tracing::info!("cordoned {}", printable(node)),
                reply => return Err(Error::Cordon(node.clone(), reply)),
            }
        }
        // Until the watch shows that, a plan would steer away from nodes that need no steering.
        while self.view().await?.nodes().any(|node| !node.cordoned && nodes.contains(&node.name)) {
            sleep(PAUSE_BETWEEN_CYCLES / 10).await;
        }
        Ok(())
    }

    /// Returns the pods that cannot leave.
    async fn empty(&mut self, task: &Task, nodes: &[Name]) -> Result<Vec<Held>, Error> {
        task.configure(&mut self.policy.config, nodes);
        loop {
            let snapshot = Snapshot::new(self.view().await?, clock::now());
            self.note_replacements();
            let plan = plan::plan(&snapshot, &self.policy.config);
            match Progress::of(task, nodes, &snapshot, &plan) {
                Progress::Done => return Ok(Vec::new()),
                Progress::Stuck(held) => return Ok(held),
                Progress::Waiting(waiting) if waiting != self.waiting => {
                    tracing::info!("{} to come: {}", waiting.len(), printable(&some_of(&waiting, MOST_NAMES)));
                    self.waiting = waiting;
                }
                Progress::Waiting(_) => {}
            }
            let is_in_vain = self.cycle(plan).await?;
            let pause = if is_in_vain { PAUSE_AFTER_REFUSALS } else { PAUSE_BETWEEN_CYCLES };
            self.stop.run_until_cancelled(sleep(pause)).await;
        }
    }

    /// Returns whether it tried moves, and made none.
    async fn cycle(&mut self, plan: Plan) -> Result<bool, Error> {
        let bounds = Bounds::single(CYCLE_TIME, self.stop.clone());
        let reporter =
            Reporter { api: self.api, has_failure_events: self.policy.failure_events, metrics: None, trace: None };
        let attempts =
            self.driver.carry_out(plan.into(), bounds, &self.policy.config, &reporter, |_| false).await.attempts;
        self.note_replacements();
        let refusals =
            attempts.iter().filter(|attempt| attempt.is_refusal()).map(|Attempt { subject, detail, .. }| {
                format!("{}/{}: {}", subject.namespace, subject.pod, detail.as_deref().unwrap_or_default())
            });
        let refusals = refusals.collect_vec();
        let is_in_vain = !attempts.is_empty() && !attempts.iter().any(Attempt::is_success);
        for attempt in attempts {
            self.account.attempts.retain(|earlier| earlier.subject != attempt.subject);
            self.account.attempts.push(attempt);
        }
        if refusals.is_empty() { Ok(is_in_vain) } else { Err(Error::Failed(some_of(refusals, MOST_NAMES))) }
    }

    fn note_replacements(&mut self) {
        for row in self.driver.executor.take_replacements(clock::now()) {
            if !row.record.is_open() {
                log_replacement(&row);
            }
            self.account.replacements.retain(|earlier| earlier.record.uid != row.record.uid);
            self.account.replacements.push(row);
        }
    }
}
