//! The part of a cluster that says whether one pod can be surged: its Deployment, and a few nodes with their pods.

use std::sync::Arc;

use itertools::Itertools;

use super::need::replicas;
use super::survey::Survey;
use crate::cluster::model::{Attraction, Pod};
use crate::cluster::snapshot::{Key, Kind, Listing, Object, Objects};
use crate::cluster::surge_request::with_surge_request;

/// Beside the pod's own. It bounds the time of an answer, whatever the cluster's size.
pub(super) const MOST_NODES: usize = 24;
/// Where more than those may take the replacement, no excerpt can show that it has no landing, so a few will do.
const NODES_AMONG_MANY: usize = 2;

pub(super) struct Excerpt {
    pub objects: Objects,
    /// Whether any node of the whole cluster [may take](Survey::may_take) the replacement.
    pub has_candidates: bool,
    /// Whether a replacement that has no landing here has none in the whole cluster.
    pub is_conclusive: bool,
}

impl Excerpt {
    /// The pod takes the place of its namesake, and no other pod keeps its surge request.
    pub(super) fn around(pod: &Pod, whole: &Objects, survey: &Survey) -> Self {
        let candidates = whole.nodes().filter(|node| survey.may_take(node, pod)).take(MOST_NODES + 1).collect_vec();
        let has_every_candidate = candidates.len() <= MOST_NODES;
        let count = if has_every_candidate { MOST_NODES } else { NODES_AMONG_MANY };
        let others = candidates.iter().copied().chain(whole.nodes()).map(|node| &node.name).unique().take(count);
        let names = others.chain(&pod.node).unique().collect_vec();
        let has_every_node = whole.nodes().nth(names.len()).is_none();
        let node_entry = |key: Key| Some((key.clone(), whole.get(Kind::Node, &key)?.clone()));
        let nodes = names.iter().filter_map(|name| node_entry(Key::global(name))).collect();

        // The survey may be out of date about the replicas, which matter most.
        let is_replica = |other: &Pod| other.namespace == pod.namespace && other.owner == pod.owner;
        let neighbours = names.iter().flat_map(|name| survey.pods_on(name)).filter(|other| !is_replica(other));
        let mut pods: Listing = neighbours.map(unrequested).map(pod_entry).collect();
        pods.extend(replicas(whole, pod).map(unrequested).map(pod_entry));
        pods.extend([pod_entry(Arc::new(pod.clone()))]);

        let mut objects = whole.clone();
        objects.replace(Kind::Node, nodes);
        objects.replace(Kind::Pod, pods);
        for kind in [Kind::PodDisruptionBudget, Kind::Service].into_iter().filter(|&kind| whole.has_read(kind)) {
            let in_namespace = whole.named(kind, &pod.namespace, "");
            objects.replace(kind, in_namespace.map(|(key, object)| (key.clone(), object.clone())).collect());
        }
        Self {
            objects,
            has_candidates: !candidates.is_empty(),
            is_conclusive: has_every_node
                || candidates.is_empty()
                || (has_every_candidate && !looks_at_other_nodes(pod)),
        }
    }
}

/// Whether a node can be refused to it for what is missing on other nodes.
fn looks_at_other_nodes(pod: &Pod) -> bool {
    !pod.spec.spread.is_empty() || pod.spec.affinity.iter().any(|rule| rule.attraction == Attraction::Required)
}

fn unrequested(pod: &Arc<Pod>) -> Arc<Pod> {
    if pod.marks.surge_request.is_some() { Arc::new(with_surge_request(pod, None)) } else { pod.clone() }
}

fn pod_entry(pod: Arc<Pod>) -> (Key, Object) {
    (Key { namespace: pod.namespace.clone(), name: pod.name.clone() }, Object::Pod(pod))
}
