//! The scheduler's filters, in its order: worked out once for a pod, then checked for each node.

use std::rc::Rc;

use fixedbitset::FixedBitSet;

use super::affinity::Affinity;
use super::incoming::Incoming;
use super::spread::Spread;
use super::volumes::Volumes;
use crate::model::{Effect, Name, Node, Taint};
use crate::snapshot::NodeId;

/// Why the scheduler would not put a pod on a node. The text follows a number of nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub(crate) enum Refusal<'a> {
    #[error("cordoned")]
    Cordoned,
    #[error("with an untolerated taint")]
    Taint,
    #[error("not matching its node selector or affinity")]
    NodeAffinity,
    #[error("with its host port taken")]
    HostPort,
    #[error("with too many pods")]
    TooManyPods,
    #[error("with insufficient {0}")]
    Insufficient(&'a str),
    #[error("unable to use a volume claim that is taken or being deleted")]
    ClaimUnavailable,
    #[error("with its disk in use")]
    DiskConflict,
    #[error("at the limit of attached volumes")]
    VolumeLimit,
    #[error("outside its volume's node affinity")]
    VolumeAffinity,
    #[error("outside its volume's zone")]
    VolumeZone,
    #[error("lacking the topologyKey of a spread constraint")]
    SpreadLabel,
    #[error("where it would exceed the maxSkew of a spread constraint")]
    SpreadSkew,
    #[error("not matching its pod affinity")]
    PodAffinity,
    #[error("ruled out by its pod anti-affinity")]
    PodAntiAffinity,
    #[error("ruled out by another pod's anti-affinity")]
    OthersAntiAffinity,
}

/// The filters that look at one node alone.
pub(super) struct NodeFilters<'l, 'a> {
    incoming: Incoming<'l, 'a>,
    tolerates_cordon: bool,
    tolerating: Rc<FixedBitSet>,
    allowed: Rc<FixedBitSet>,
}

impl<'l, 'a> NodeFilters<'l, 'a> {
    pub(super) fn new(incoming: Incoming<'l, 'a>) -> Self {
        let Incoming { layout, pod, .. } = incoming;
        let cordon = Taint {
            key: Name::new("node.kubernetes.io/unschedulable"),
            value: Name::default(),
            effect: Effect::NoSchedule,
        };
        Self {
            incoming,
            tolerates_cordon: cordon.is_tolerated(&pod.spec.tolerations),
            tolerating: layout.lookup.tolerating(pod),
            allowed: layout.lookup.allowed(pod),
        }
    }

    pub(super) fn check(&self, id: NodeId, node: &Node) -> Result<(), Refusal<'a>> {
        if node.cordoned && !self.tolerates_cordon {
            Err(Refusal::Cordoned)
        } else if !self.tolerating.contains(id.index()) {
            Err(Refusal::Taint)
        } else if !self.allowed.contains(id.index()) || !self.incoming.profile.added_affinity.allows(node) {
            Err(Refusal::NodeAffinity)
        } else if self.has_port_conflict(id) {
            Err(Refusal::HostPort)
        } else {
            self.check_room(id, node)
        }
    }

    fn has_port_conflict(&self, node: NodeId) -> bool {
        let snapshot = self.incoming.layout.snapshot();
        self.incoming.pod.spec.ports.iter().any(|port| {
            let mut taken = self.incoming.occupants(node).flat_map(|other| &snapshot.pod(other).spec.ports);
            taken.any(|other| port.conflicts_with(other))
        })
    }

    fn check_room(&self, id: NodeId, node: &Node) -> Result<(), Refusal<'a>> {
        let Incoming { layout, pod, preempting, .. } = self.incoming;
        let left_by_preemption;
        let (pods, used) = if preempting {
            left_by_preemption = layout.sum(self.incoming.occupants(id));
            (self.incoming.occupants(id).count(), &left_by_preemption.requests)
        } else {
            (layout.occupants(id).len(), &layout.load(id).requests)
        };
        if pods as i64 >= node.max_pods {
            return Err(Refusal::TooManyPods);
        }
        pod.spec
            .demand
            .requests
            .lacking(used, &node.allocatable)
            .map_or(Ok(()), |name| Err(Refusal::Insufficient(name)))
    }
}

pub(super) struct Filters<'l, 'a> {
    node: NodeFilters<'l, 'a>,
    volumes: Volumes<'l, 'a>,
    pub spread: Spread,
    pub affinity: Affinity,
}

impl<'l, 'a> Filters<'l, 'a> {
    pub(super) fn new(incoming: Incoming<'l, 'a>) -> Self {
        Self {
            node: NodeFilters::new(incoming),
            volumes: Volumes::new(incoming),
            spread: Spread::new(incoming),
            affinity: Affinity::new(incoming),
        }
    }

    pub(super) fn check(&self, id: NodeId, node: &Node) -> Result<(), Refusal<'a>> {
        self.node.check(id, node)?;
        self.volumes.check(id, node)?;
        self.spread.check(id)?;
        self.affinity.check(id)
    }
}
