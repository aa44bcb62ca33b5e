//! The objects of a cluster by kind and name: what a list fills and a watch keeps current.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arcstr::ArcStr;
use foldhash::HashMap;
use itertools::Itertools;

use super::usage::{Readings, Usage};
use crate::cluster::history::History;
use crate::cluster::model::{
    Budget, Claim, Controller, EndpointSlice, Labels, Name, Node, Owner, Pod, Service, Shared, TeamTerms, TermsSource,
    Time, Volume, version,
};

/// The kinds that are read. Snapshot files hold these names, which are the API's.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, strum::Display, strum::EnumString, strum::VariantArray,
)]
pub(crate) enum Kind {
    Node,
    Pod,
    Namespace,
    PodDisruptionBudget,
    Service,
    Deployment,
    ReplicaSet,
    StatefulSet,
    DaemonSet,
    ReplicationController,
    PersistentVolumeClaim,
    PersistentVolume,
    #[strum(serialize = "CSINode")]
    CsiNode,
    PriorityClass,
    EndpointSlice,
    Job,
}

impl Kind {
    /// The kinds that plans and runs read. Only `doctor` has a use for the others.
    pub(crate) fn planned() -> impl Iterator<Item = Self> {
        <Self as strum::VariantArray>::VARIANTS.iter().copied().filter(|&kind| kind != Self::EndpointSlice)
    }

    pub(crate) fn group(self) -> &'static str {
        match self {
            Self::PodDisruptionBudget => "policy",
            Self::Deployment | Self::ReplicaSet | Self::StatefulSet | Self::DaemonSet => "apps",
            Self::Job => "batch",
            Self::CsiNode => "storage.k8s.io",
            Self::PriorityClass => "scheduling.k8s.io",
            Self::EndpointSlice => "discovery.k8s.io",
            _ => "",
        }
    }

    /// Its name in URLs and RBAC rules.
    pub(crate) fn resource(self) -> String {
        let ending = if self == Self::PriorityClass { "es" } else { "s" };
        format!("{self}{ending}").to_lowercase()
    }

    /// Whether no plan can be made without it.
    pub(crate) fn is_essential(self) -> bool {
        matches!(self, Self::Node | Self::Pod)
    }
}

/// The namespace is empty for a kind that has none.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key {
    pub namespace: Name,
    pub name: ArcStr,
}

impl Key {
    pub(crate) fn new(namespace: &Name, name: &str) -> Self {
        Self { namespace: namespace.clone(), name: name.into() }
    }

    pub(crate) fn global(name: &str) -> Self {
        Self::new(&Name::default(), name)
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}{separator}{}", self.namespace, self.name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Object {
    Node(Arc<Node>),
    Pod(Arc<Pod>),
    Namespace {
        uid: Box<str>,
        labels: Labels,
        is_partitioned: bool,
        terms: Option<Shared<TeamTerms>>,
    },
    Budget(Arc<Budget>),
    Service(Arc<Service>),
    EndpointSlice(Arc<EndpointSlice>),
    Controller(Arc<Controller>),
    Claim(Arc<Claim>),
    Volume(Arc<Volume>),
    /// How many volumes each CSI driver can attach to the node of this name.
    VolumeLimits(Vec<(Name, u32)>),
    Priority(i32),
    Unreadable(Arc<Unreadable>),
}

impl Object {
    fn as_pod(&self) -> Option<&Arc<Pod>> {
        if let Self::Pod(pod) = self { Some(pod) } else { None }
    }
}

/// What could be made out of an object that did not decode.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unreadable {
    pub cause: String,
    pub labels: Labels,
    /// The node of a pod.
    pub node: Option<Name>,
}

pub(crate) type Listing = BTreeMap<Key, Object>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Objects {
    /// A kind is present once it has been read in full, even when it has no objects. A listing is
    /// copied only when it changes while a snapshot still uses it.
    listings: BTreeMap<Kind, Arc<Listing>>,
    /// Changes with the listings and the usage, and never to a number that another copy has had.
    pub revision: u64,
    pub usage: Arc<Usage>,
    pub history: Arc<History>,
    /// If they come from a dump that may lack pods, a paragraph that says why.
    pub missing_pods: Option<String>,
    /// The API server's `gitVersion`.
    server_version: Option<Name>,
}

fn next_revision() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Ordering::Relaxed) + 1
}

impl Objects {
    pub(crate) fn replace(&mut self, kind: Kind, listing: Listing) {
        self.revision = next_revision();
        self.listings.insert(kind, Arc::new(listing));
    }

    pub(crate) fn measure(&mut self, readings: Readings, now: Time) {
        self.revision = next_revision();
        self.usage = Arc::new(Usage::new(readings, self.nodes(), self.pods().map(|pod| &**pod), now));
    }

    pub(crate) fn set_server_version(&mut self, version: Option<Name>) {
        if version.is_some() && version != self.server_version {
            self.server_version = version;
            self.revision = next_revision();
        }
    }

    /// The minor version of the control plane. No kubelet is newer, which tells it where the server has not.
    pub(super) fn kubernetes_minor(&self) -> Option<u32> {
        self.server_version.as_deref().and_then(version::minor).or_else(|| {
            let kubelet =
                |(_, object): (_, &Object)| if let Object::Node(node) = object { node.kubelet_minor } else { None };
            self.of(Kind::Node).filter_map(kubelet).max()
        })
    }

    /// Kubernetes gives a cluster no identity. The UID of kube-system, which cannot be deleted, is the usual stand-in.
    pub(crate) fn cluster_uid(&self) -> Option<&str> {
        match self.get(Kind::Namespace, &Key::global("kube-system"))? {
            Object::Namespace { uid, .. } if !uid.is_empty() => Some(uid),
            _ => None,
        }
    }

    /// `None` unless another copy of the objects has it too.
    pub(crate) fn listing_if_shared(&self, kind: Kind) -> Option<Arc<Listing>> {
        self.listings.get(&kind).filter(|listing| Arc::strong_count(listing) > 1).cloned()
    }

    pub(crate) fn listing_mut(&mut self, kind: Kind) -> &mut Listing {
        self.revision = next_revision();
        Arc::make_mut(self.listings.entry(kind).or_default())
    }

    pub(crate) fn get(&self, kind: Kind, key: &Key) -> Option<&Object> {
        self.listings.get(&kind)?.get(key)
    }

    /// In the order of their keys.
    pub(crate) fn of(&self, kind: Kind) -> impl Iterator<Item = (&Key, &Object)> {
        self.listings.get(&kind).into_iter().flat_map(|listing| listing.iter())
    }

    /// Those of a namespace whose names begin with the prefix.
    pub(crate) fn named(&self, kind: Kind, namespace: &Name, prefix: &str) -> impl Iterator<Item = (&Key, &Object)> {
        let onward = self.listings.get(&kind).map(|listing| listing.range(Key::new(namespace, prefix)..));
        onward
            .into_iter()
            .flatten()
            .take_while(move |(key, _)| key.namespace == *namespace && key.name.starts_with(prefix))
    }

    pub(crate) fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.of(Kind::Node).filter_map(|(_, object)| if let Object::Node(node) = object { Some(&**node) } else { None })
    }

    pub(crate) fn pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.of(Kind::Pod).filter_map(|(_, object)| object.as_pod())
    }

    pub(crate) fn pods_in(&self, namespace: &Name) -> impl Iterator<Item = &Pod> {
        let onward = self.listings.get(&Kind::Pod).into_iter().flat_map(|pods| pods.range(Key::new(namespace, "")..));
        onward.take_while(|(key, _)| key.namespace == *namespace).filter_map(|(_, object)| Some(&**object.as_pod()?))
    }

    /// The pods of these controllers, each with its namespace, from one pass over each namespace.
    pub(crate) fn replicas_of(
        &self,
        controllers: impl Iterator<Item = (Name, Owner)>,
    ) -> HashMap<(Name, Owner), Vec<&Pod>> {
        let mut found = HashMap::default();
        for (namespace, owners) in controllers.into_group_map() {
            let mut replicas: HashMap<Owner, Vec<&Pod>> = owners.into_iter().map(|owner| (owner, Vec::new())).collect();
            for pod in self.pods_in(&namespace) {
                if let Some(pods) = pod.owner.as_deref().and_then(|owner| replicas.get_mut(owner)) {
                    pods.push(pod);
                }
            }
            found.extend(replicas.into_iter().map(|(owner, pods)| ((namespace.clone(), owner), pods)));
        }
        found
    }

    pub(crate) fn controller(&self, namespace: &Name, owner: &Owner) -> Option<&Arc<Controller>> {
        match self.get(owner.kind.parse().ok()?, &Key::new(namespace, &owner.name))? {
            Object::Controller(controller) => Some(controller),
            _ => None,
        }
    }

    pub(crate) fn namespace_terms(&self, name: &str) -> Option<Shared<TeamTerms>> {
        match self.get(Kind::Namespace, &Key::global(name))? {
            Object::Namespace { terms, .. } => terms.clone(),
            _ => Some(TeamTerms::unreadable(TermsSource::Namespace(Name::new(name)))),
        }
    }

    /// A workload's terms, and then its namespace's. A Deployment copies its annotations to its ReplicaSets and never
    /// takes them back, so theirs do not count.
    pub(crate) fn inherited_terms(&self, namespace: &Name, workload: &Owner) -> Vec<Shared<TeamTerms>> {
        let kind = workload.kind.parse().ok().filter(|&kind| kind != Kind::Pod);
        let own = match kind.and_then(|kind| self.get(kind, &Key::new(namespace, &workload.name))) {
            Some(Object::Controller(controller)) => controller.terms.clone(),
            Some(Object::Unreadable(_)) => Some(TeamTerms::unreadable(TermsSource::Workload(workload.clone()))),
            _ => None,
        };
        own.into_iter().chain(self.namespace_terms(namespace)).collect()
    }

    /// How many pods a controller is set to keep, if that is known.
    pub(crate) fn wanted_replicas(&self, namespace: &Name, owner: &Owner) -> Option<usize> {
        self.controller(namespace, owner)?.replicas.map(|replicas| replicas as usize)
    }

    pub(crate) fn unreadable(&self, kind: Kind) -> impl Iterator<Item = (&Key, &Unreadable)> {
        self.of(kind).filter_map(|(key, object)| match object {
            Object::Unreadable(remains) => Some((key, &**remains)),
            _ => None,
        })
    }

    pub(crate) fn has_read(&self, kind: Kind) -> bool {
        self.listings.contains_key(&kind)
    }

    /// The kinds that plans need and that were not read. Jobs matter only while one of them has a pod.
    pub(crate) fn unread_kinds(&self) -> BTreeSet<Kind> {
        let matters = |kind: Kind| kind != Kind::Job || self.pods().any(|pod| pod.is_owned_by("Job") && pod.is_live());
        Kind::planned().filter(|&kind| !self.has_read(kind) && matters(kind)).collect()
    }

    /// Whether this very pod is here, and not terminating.
    pub(crate) fn has_running(&self, pod: &Pod) -> bool {
        let found = self.get(Kind::Pod, &Key::new(&pod.namespace, &pod.name));
        matches!(found, Some(Object::Pod(current)) if current.uid == pod.uid && current.deleted.is_none())
    }

    /// Whether the pod's node is ready. On another, a terminating pod serves nobody and may never end.
    pub(crate) fn has_kubelet(&self, pod: &Pod) -> bool {
        matches!(pod.node.as_ref().and_then(|name| self.get(Kind::Node, &Key::global(name))), Some(Object::Node(node)) if node.ready)
    }

    /// Marks an evicted pod as terminating, without waiting for the watch to say so.
    pub(crate) fn assume_terminating(&mut self, evicted: &Pod, now: Time) {
        if self.has_running(evicted)
            && let Some(Object::Pod(pod)) =
                self.listing_mut(Kind::Pod).get_mut(&Key::new(&evicted.namespace, &evicted.name))
        {
            Arc::make_mut(pod).deleted = Some(now);
        }
    }
}
