//! A cluster in memory that runs on tokio's clock: it replaces evicted and released pods, keeps budgets, and shows
//! each change only after a lag. The live tests cover what it simplifies.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::{NOW, World};
use crate::cluster::leftovers::Release;
use crate::cluster::model::{Effect, Name, Pod, STEER_TAINT, Taint, Time};
use crate::cluster::snapshot::{Key, Kind, Object, Objects, Snapshot};
use crate::planning::plan::{Method, Move};
use crate::planning::scheduler::{Profiles, Scheduler};
use crate::run::execute::{Cluster, Edit, Reply};
use crate::source::api::Bucket;
use crate::source::api::confirm::Query;

const LAG: Duration = Duration::from_millis(300);

type Change = Box<dyn FnOnce(&mut Objects)>;

pub(crate) struct Simulation {
    /// How long a new pod takes to become ready, if it ever does.
    pub startup: Option<Duration>,
    /// How long an evicted pod takes to stop.
    pub grace: Duration,
    /// As a StatefulSet does.
    pub replaces_after_grace: bool,
    pub stale_until: Option<Instant>,
    /// The node of every replacement, in place of the model's choice.
    pub lands_on: Option<&'static str>,
    /// The same for the next few, which comes first.
    pub landings: RefCell<VecDeque<&'static str>>,
    /// The workloads whose evicted pods nothing replaces.
    pub unreplaced: &'static [&'static str],
    /// Answers to give to the next consistent reads, in place of the view itself.
    pub truths: RefCell<VecDeque<Result<Objects, String>>>,
    pub reads: RefCell<Vec<Query>>,
    pub read_time: Duration,
    /// The client's limit on requests.
    pub limit: Option<RefCell<Bucket>>,
    /// Answers to give in place of the next real ones. A lost one takes effect if it says so.
    pub script: RefCell<VecDeque<Reply>>,
    /// Each request, as milliseconds from the start and the pod's name.
    pub requests: RefCell<Vec<(u128, String)>>,
    /// Like `script`, for edits.
    pub edit_script: RefCell<VecDeque<Reply>>,
    /// Each write that took effect, as milliseconds from the start and a verb with its object.
    pub writes: RefCell<Vec<(u128, String)>>,
    pub may_not_patch: &'static [Kind],
    /// By app, the fewest pods that were ready and not evicted.
    pub fewest_ready: RefCell<BTreeMap<String, usize>>,
    /// The same, by budget. None is enforced here, so that only the executor can keep it.
    pub fewest_healthy: RefCell<BTreeMap<String, usize>>,
    began: Instant,
    visible: RefCell<Objects>,
    due: RefCell<Vec<(Instant, Change)>>,
    evicted: RefCell<Vec<Box<str>>>,
    /// By name, each released pod's replacement.
    released: RefCell<BTreeMap<Box<str>, Key>>,
    created: Cell<usize>,
    /// Of the taints that were written, by node and key.
    expiries: RefCell<BTreeMap<(Name, Name), Time>>,
}

impl Simulation {
    pub(crate) fn new(world: &World) -> Self {
        Self {
            startup: Some(Duration::from_secs(4)),
            grace: Duration::from_secs(2),
            replaces_after_grace: false,
            stale_until: None,
            lands_on: None,
            unreplaced: &[],
            truths: RefCell::default(),
            reads: RefCell::default(),
            read_time: Duration::ZERO,
            limit: None,
            script: RefCell::default(),
            requests: RefCell::default(),
            fewest_ready: RefCell::default(),
            fewest_healthy: RefCell::default(),
            landings: RefCell::default(),
            edit_script: RefCell::default(),
            writes: RefCell::default(),
            may_not_patch: &[],
            released: RefCell::default(),
            created: Cell::new(0),
            expiries: RefCell::default(),
            began: Instant::now(),
            visible: world.objects().into(),
            due: RefCell::default(),
            evicted: RefCell::default(),
        }
    }

    pub(crate) fn after(&self, delay: Duration, change: impl FnOnce(&mut Objects) + 'static) {
        let mut due = self.due.borrow_mut();
        due.push((Instant::now() + delay, Box::new(change)));
        due.sort_by_key(|(time, _)| *time);
    }

    fn catch_up(&self) {
        let changes: Vec<_> = self.due.borrow_mut().extract_if(.., |(time, _)| *time <= Instant::now()).collect();
        let objects = &mut *self.visible.borrow_mut();
        for (_, change) in changes {
            change(objects);
            bind_pending(objects);
            update_budgets(objects);
        }
    }

    fn note(&self, write: String) {
        self.writes.borrow_mut().push((self.began.elapsed().as_millis(), write));
    }

    fn create_like(&self, old: &Pod) -> Key {
        self.created.update(|count| count + 1);
        let delay = if self.replaces_after_grace { self.grace } else { Duration::ZERO };
        let now = self.now() + delay.as_secs() as Time;
        let name = format!("new-{}", self.created.get());
        let new = Pod {
            name: name.as_str().into(),
            uid: name.into(),
            node: self.landings.borrow_mut().pop_front().or(self.lands_on).map(Name::new),
            ready: false,
            ready_changed: Some(now),
            created: now,
            started: Some(now),
            ..old.clone()
        };
        let key = Key::new(&new.namespace, &new.name);
        let (created, started) = (key.clone(), key.clone());
        if !self.unreplaced.contains(&old.label("app").unwrap()) {
            self.after(delay + LAG * 2, |objects| {
                drop(objects.listing_mut(Kind::Pod).insert(created, Object::Pod(new.into())))
            });
        }
        if let Some(startup) = self.startup {
            let since = Some(now + startup.as_secs() as Time);
            self.after(delay + startup, move |objects| {
                change_pod(objects, &started, |pod| (pod.ready, pod.ready_changed) = (pod.node.is_some(), since));
            });
        }
        key
    }

    fn terminate(&self, key: Key) {
        let end_of_grace = self.now() + if self.replaces_after_grace { self.grace.as_secs() as Time } else { 0 };
        let ending = key.clone();
        self.after(LAG, move |objects| change_pod(objects, &ending, |pod| pod.deleted = Some(end_of_grace)));
        self.after(self.grace, move |objects| drop(objects.listing_mut(Kind::Pod).remove(&key)));
    }

    fn release(&self, key: Key, release: Release) {
        self.note(format!("release {}", key.name));
        let Some(Object::Pod(old)) = self.visible.borrow().get(Kind::Pod, &key).cloned() else { return };
        self.released.borrow_mut().insert(key.name.as_str().into(), self.create_like(&old));
        self.after(LAG, move |objects| change_pod(objects, &key, |pod| *pod = release.apply(pod)));
    }

    /// Its ReplicaSet then deletes the replacement.
    pub(crate) fn restore(&self, key: Key, release: Release) {
        if let Some(replacement) = self.released.borrow_mut().remove(&*key.name) {
            self.note(format!("restore {}", key.name));
            self.terminate(replacement);
        }
        self.after(LAG, move |objects| {
            change_pod(objects, &key, |pod| *pod = if pod.is_released() { release.revert(pod) } else { pod.clone() });
        });
    }

    /// Whether a taint was written with another expiry since, which the view may not show yet.
    fn was_renewed(&self, node: &Name, key: &Name, value: &str) -> bool {
        self.expiries.borrow().get(&(node.clone(), key.clone())).is_some_and(|expiry| expiry.to_string() != value)
    }

    fn retaint(&self, node: &str, key: Name, until: Option<Time>) {
        self.note(format!(
            "{}{} {node}",
            if until.is_some() { "" } else { "un" },
            key.trim_start_matches("rebalancer/")
        ));
        self.expiries.borrow_mut().extend(until.map(|until| ((Name::new(node), key.clone()), until)));
        let node = Key::global(node);
        self.after(LAG, move |objects| {
            let Some(Object::Node(node)) = objects.listing_mut(Kind::Node).get_mut(&node) else { return };
            let taints = &mut Arc::make_mut(node).own_taints;
            taints.retain(|taint| taint.key != key);
            taints.extend(until.map(|until| Taint {
                key,
                value: Name::new(&until.to_string()),
                effect: Effect::PreferNoSchedule,
            }));
        });
    }

    fn remove(&self, old: &Pod, is_replaced: bool) {
        self.terminate(Key::new(&old.namespace, &old.name));
        if is_replaced {
            self.create_like(old);
        }
        self.evicted.borrow_mut().push(old.uid.clone());
        self.note_fewest(&self.fewest_ready, old.label("app").unwrap(), |pod| pod.label("app") == old.label("app"));
        for (key, object) in self.visible.borrow().of(Kind::PodDisruptionBudget) {
            let Object::Budget(budget) = object else { continue };
            self.note_fewest(&self.fewest_healthy, &key.name, |pod| {
                budget.selector.as_ref().unwrap().matches(&pod.labels)
            });
        }
    }

    fn note_fewest(&self, record: &RefCell<BTreeMap<String, usize>>, name: &str, counts: impl Fn(&Pod) -> bool) {
        let serves = |pod: &&Arc<Pod>| counts(pod) && pod.is_ready() && !self.evicted.borrow().contains(&pod.uid);
        let ready = self.visible.borrow().pods().filter(serves).count();
        record.borrow_mut().entry(name.to_owned()).and_modify(|fewest| *fewest = ready.min(*fewest)).or_insert(ready);
    }
}

impl Cluster for Simulation {
    fn objects(&self) -> Option<Objects> {
        self.catch_up();
        (self.stale_until <= Some(Instant::now())).then(|| self.visible.borrow().clone())
    }

    fn now(&self) -> Time {
        NOW + self.began.elapsed().as_secs() as Time
    }

    fn spare_requests(&self) -> usize {
        self.limit.as_ref().map_or(usize::MAX, |bucket| bucket.borrow_mut().available())
    }

    async fn confirm(&self, query: &Query) -> Result<Objects, String> {
        self.reads.borrow_mut().push(query.clone());
        let truth = self.truths.borrow_mut().pop_front().unwrap_or_else(|| Ok(self.visible.borrow().clone()));
        if !self.read_time.is_zero() {
            tokio::time::sleep(self.read_time).await;
        }
        truth
    }

    async fn missing_permission(&self, kind: Kind, _namespace: &str) -> Option<String> {
        self.may_not_patch.contains(&kind).then(|| format!("add patch on {}", kind.resource()))
    }

    async fn creation_failure(&self, _replica_set: &Key) -> Option<String> {
        Some("exceeded quota: small".to_owned())
    }

    async fn edit(&self, edit: &Edit) -> Reply {
        self.catch_up();
        let reply = self.edit_script.borrow_mut().pop_front().unwrap_or(Reply::Accepted);
        if !takes_effect(&reply) {
            return reply;
        }
        match edit.clone() {
            Edit::Release { pod, .. } if self.released.borrow().contains_key(&*pod.name) => return Reply::Gone,
            Edit::Release { pod, release, .. } => self.release(pod, *release),
            Edit::Restore { pod, annotation, .. } => {
                self.restore(pod, serde_json::from_str(&annotation).unwrap_or_default())
            }
            Edit::RemoveSurgeRequest(pod) => self.note(format!("remove the request of {}", pod.name)),
            Edit::SetDeletionCost { pod, cost, .. } => self.note(format!("set the cost of {} to {cost:?}", pod.name)),
            Edit::Cordon(node) => self.note(format!("cordon {node}")),
            Edit::Taint { node, key, until } => self.retaint(&node, key, Some(until)),
            Edit::Untaint { node, key, value } if self.was_renewed(&node, &key, &value) => {}
            Edit::Untaint { node, key, .. } => self.retaint(&node, key, None),
        }
        reply
    }

    async fn evict(&self, eviction: &Move, _grace_seconds: Option<u32>) -> Reply {
        if let Some(bucket) = &self.limit {
            bucket.borrow_mut().take();
        }
        self.catch_up();
        self.requests.borrow_mut().push((self.began.elapsed().as_millis(), eviction.subject.pod.to_string()));
        let reply = self.script.borrow_mut().pop_front().unwrap_or(Reply::Accepted);
        if takes_effect(&reply) {
            if eviction.method == Method::Surge && self.released.borrow_mut().remove(&*eviction.victim.name).is_none() {
                return Reply::Gone;
            }
            self.note(format!("evict {}", eviction.subject.pod));
            self.remove(&eviction.victim, eviction.method != Method::Surge);
        }
        reply
    }
}

fn takes_effect(reply: &Reply) -> bool {
    *reply == Reply::Accepted || *reply == Reply::Lost("took effect".into())
}

fn change_pod(objects: &mut Objects, key: &Key, change: impl FnOnce(&mut Pod)) {
    if let Some(Object::Pod(pod)) = objects.listing_mut(Kind::Pod).get_mut(key) {
        change(Arc::make_mut(pod));
    }
}

fn bind_pending(objects: &mut Objects) {
    if objects.pods().all(|pod| pod.node.is_some()) {
        return;
    }
    let snapshot = Snapshot::new(objects.clone(), NOW);
    let profiles = Profiles::default();
    let mut scheduler = Scheduler::new(&snapshot, &profiles);
    let steered = snapshot.nodes().filter(|(_, node)| node.has_own_taint(STEER_TAINT));
    scheduler.steer(steered.map(|(node, _)| node.index()).collect());
    scheduler.expect_pending_pods();
    for (id, pod) in snapshot.pods().filter(|(_, pod)| pod.node.is_none()) {
        let node = scheduler.layout().node_of(id).map(|node| snapshot.node(node).name.clone());
        change_pod(objects, &Key::new(&pod.namespace, &pod.name), |pod| pod.node = node);
    }
}

/// Each budget keeps the number of healthy pods that it first asked for.
fn update_budgets(objects: &mut Objects) {
    let pods: Vec<Arc<Pod>> = objects.pods().cloned().collect();
    for object in objects.listing_mut(Kind::PodDisruptionBudget).values_mut() {
        let Object::Budget(budget) = object else { continue };
        let budget = Arc::make_mut(budget);
        let healthy =
            pods.iter().filter(|pod| pod.is_ready() && budget.selector.as_ref().unwrap().matches(&pod.labels));
        let (healthy, desired) = (healthy.count() as u32, budget.healthy - budget.allowed);
        (budget.allowed, budget.healthy) = (healthy.saturating_sub(desired), healthy.max(desired));
    }
}
