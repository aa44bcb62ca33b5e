//! A stand-in for every node's kubelet: it starts bound pods, ends deleted ones, and records what it saw.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::TryStreamExt;
use itertools::Itertools;
use k8s_openapi::api::core::v1 as core;
use kube::api::{Api, DeleteParams, Patch, Preconditions, WatchEvent};
use serde_json::json;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::sleep;

use super::client::{Client, RUNTIME};
use super::pod::Pod;
use super::wait::POLL;
use super::{NAMESPACE, until_some};

/// Long enough that a ReplicaSet's replacement is usually scheduled while the old pod still holds its room.
const SHUTDOWN: Duration = Duration::from_millis(300);

pub struct Kubelets {
    api: Api<core::Pod>,
    state: Arc<Mutex<State>>,
    task: JoinHandle<()>,
}

#[derive(Clone, Default)]
struct State {
    /// `None` while pods never become ready.
    start_delay: Option<Duration>,
    /// By UID.
    pods: BTreeMap<String, Pod>,
    /// Each pod as it was when it began to terminate, oldest first.
    terminated: Vec<Pod>,
    /// By app, for the apps that are tracked.
    fewest_ready: BTreeMap<String, usize>,
}

impl Kubelets {
    pub(super) fn start(client: &Client) -> Self {
        let api = Api::namespaced(client.kube(), NAMESPACE);
        let state = Arc::new(Mutex::new(State { start_delay: Some(Duration::ZERO), ..State::default() }));
        let agent = Agent { api: api.clone(), state: state.clone(), jobs: JoinSet::new() };
        Self { api, state, task: RUNTIME.spawn(agent.run()) }
    }

    /// Applies to new pods, and to those that `never_ready` has held.
    pub fn ready_after(&self, delay: Duration) {
        self.state.lock().unwrap().start_delay = Some(delay);
    }

    /// New pods run, but fail their readiness probe.
    pub fn never_ready(&self) {
        self.state.lock().unwrap().start_delay = None;
    }

    pub fn pods(&self, app: &str) -> Vec<Pod> {
        self.caught_up().pods.into_values().filter(|pod| pod.app == app).collect()
    }

    /// Every pod that was evicted or deleted, oldest first.
    pub fn terminated(&self) -> Vec<Pod> {
        self.caught_up().terminated
    }

    /// The fewest replicas that were ready at any moment since the cluster was built.
    pub fn fewest_ready(&self, app: &str) -> usize {
        self.caught_up().fewest_ready[app]
    }

    pub(super) fn track_readiness(&self, app: &str, ready_now: usize) {
        self.state.lock().unwrap().fewest_ready.insert(app.to_owned(), ready_now);
    }

    /// The state once the watch agrees with the server, so that no answer is from before the call.
    fn caught_up(&self) -> State {
        until_some("the kubelets have seen every change", || {
            let listed = RUNTIME.block_on(self.api.list(&Default::default())).ok()?;
            let listed = listed.into_iter().map(Pod::from).sorted_by(|a, b| a.uid.cmp(&b.uid)).collect_vec();
            let state = self.state.lock().unwrap();
            state.pods.values().eq(&listed).then(|| state.clone())
        })
    }
}

impl Drop for Kubelets {
    fn drop(&mut self) {
        self.task.abort();
    }
}

struct Agent {
    api: Api<core::Pod>,
    state: Arc<Mutex<State>>,
    jobs: JoinSet<()>,
}

impl Agent {
    async fn run(mut self) {
        loop {
            // An error is an API server that a test has stopped.
            let _ = self.list_and_watch().await;
            sleep(POLL).await;
        }
    }

    async fn list_and_watch(&mut self) -> kube::Result<()> {
        let list = self.api.list(&Default::default()).await?;
        let version = list.metadata.resource_version.clone().unwrap();
        let mut events = Box::pin(self.api.watch(&Default::default(), &version).await?);
        let listed = list.into_iter().map(Pod::from).collect_vec();
        self.state.lock().unwrap().pods.retain(|uid, _| listed.iter().any(|pod| pod.uid == *uid));
        listed.into_iter().for_each(|pod| self.observe(pod, false));
        while let Some(event) = events.try_next().await? {
            match event {
                WatchEvent::Added(pod) | WatchEvent::Modified(pod) => self.observe(pod.into(), false),
                WatchEvent::Deleted(pod) => self.observe(pod.into(), true),
                WatchEvent::Bookmark(_) => {}
                WatchEvent::Error(_) => break,
            }
        }
        Ok(())
    }

    fn observe(&mut self, pod: Pod, gone: bool) {
        let state = &mut *self.state.lock().unwrap();
        let before = if gone { state.pods.remove(&pod.uid) } else { state.pods.insert(pod.uid.clone(), pod.clone()) };
        if let Some(fewest) = state.fewest_ready.get_mut(&pod.app) {
            *fewest = state.pods.values().filter(|other| other.app == pod.app && other.ready).count().min(*fewest);
        }
        if gone || pod.grace_seconds.is_some() {
            if before.is_none_or(|before| before.grace_seconds.is_none()) {
                state.terminated.push(pod.clone());
                self.jobs.spawn(end(self.api.clone(), pod));
            }
        } else if pod.node.is_some() && before.is_none_or(|before| before.node.is_none()) {
            self.jobs.spawn(start(self.api.clone(), pod, self.state.clone()));
        }
    }
}

async fn start(api: Api<core::Pod>, pod: Pod, state: Arc<Mutex<State>>) {
    let started = jiff::Timestamp::now();
    report(&api, &pod, started, "False").await;
    let delay = loop {
        if let Some(delay) = state.lock().unwrap().start_delay {
            break delay;
        }
        sleep(POLL).await;
    };
    sleep(delay).await;
    report(&api, &pod, started, "True").await;
}

async fn report(api: &Api<core::Pod>, pod: &Pod, started: jiff::Timestamp, ready: &str) {
    // The UID keeps the patch off a StatefulSet's next pod of the same name.
    let patch = Patch::Strategic(json!({
        "metadata": {"uid": pod.uid},
        "status": {
            "phase": "Running",
            "startTime": started,
            "conditions": [{"type": "Ready", "status": ready, "lastTransitionTime": jiff::Timestamp::now()}],
        },
    }));
    while should_retry(api.patch_status(&pod.name, &Default::default(), &patch).await) {
        sleep(POLL).await;
    }
}

async fn end(api: Api<core::Pod>, pod: Pod) {
    sleep(SHUTDOWN).await;
    let same_pod = Preconditions { uid: Some(pod.uid), resource_version: None };
    let at_once = DeleteParams::default().grace_period(0).preconditions(same_pod);
    while should_retry(api.delete(&pod.name, &at_once).await) {
        sleep(POLL).await;
    }
}

/// Every failure passes, except that the pod is gone or has been replaced.
fn should_retry<T>(result: kube::Result<T>) -> bool {
    result.is_err_and(|error| !matches!(error, kube::Error::Api(status) if matches!(status.code, 404 | 409 | 422)))
}
