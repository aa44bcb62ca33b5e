//! The scheduler's filters, in its order: worked out once for a pod, then checked for each node.

use fixedbitset::FixedBitSet;

use super::affinity::Affinity;
use super::incoming::Incoming;
use super::room::Room;
use super::spread::Spread;
use super::verdicts::Verdicts;
use super::volumes::Volumes;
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

impl Refusal<'_> {
    /// The scheduler's name for the filter.
    pub(crate) fn plugin(self) -> &'static str {
        match self {
            Self::Cordoned => "NodeUnschedulable",
            Self::Taint => "TaintToleration",
            Self::NodeAffinity => "NodeAffinity",
            Self::HostPort => "NodePorts",
            Self::TooManyPods | Self::Insufficient(_) => "NodeResourcesFit",
            Self::ClaimUnavailable | Self::DiskConflict => "VolumeRestrictions",
            Self::VolumeLimit => "NodeVolumeLimits",
            Self::VolumeAffinity => "VolumeBinding",
            Self::VolumeZone => "VolumeZone",
            Self::SpreadLabel | Self::SpreadSkew => "PodTopologySpread",
            Self::PodAffinity | Self::PodAntiAffinity | Self::OthersAntiAffinity => "InterPodAffinity",
        }
    }
}

/// The filters that no move can change, for these nodes.
pub(super) fn fixed<'a>(incoming: Incoming<'_, 'a>, nodes: FixedBitSet) -> Verdicts<'a> {
    let Incoming { layout, profile, pod, .. } = incoming;
    let mut verdicts = Verdicts::passing(nodes);
    verdicts.keep(&layout.lookup.not_cordoned_to(pod), Refusal::Cordoned);
    verdicts.keep(&layout.lookup.tolerating(pod), Refusal::Taint);
    verdicts.keep(&layout.lookup.allowed(pod), Refusal::NodeAffinity);
    if profile.added_affinity.required.is_some() {
        verdicts.check(|node| {
            refuse_if(!profile.added_affinity.allows(layout.snapshot().node(node)), Refusal::NodeAffinity)
        });
    }
    verdicts
}

fn refuse_if(is_refused: bool, refusal: Refusal<'_>) -> Result<(), Refusal<'_>> {
    if is_refused { Err(refusal) } else { Ok(()) }
}

pub(super) struct Filters<'l, 'a> {
    incoming: Incoming<'l, 'a>,
    volumes: Volumes<'l, 'a>,
    pub spread: Spread,
    pub affinity: Affinity,
}

impl<'l, 'a> Filters<'l, 'a> {
    pub(super) fn new(incoming: Incoming<'l, 'a>) -> Self {
        Self {
            incoming,
            volumes: Volumes::new(incoming),
            spread: Spread::new(incoming),
            affinity: Affinity::new(incoming),
        }
    }

    /// A filter that the pod gives nothing to check is not run on each node.
    pub(super) fn apply(&self, nodes: FixedBitSet, room: &Room) -> Verdicts<'a> {
        let Incoming { layout, pod, .. } = self.incoming;
        let mut verdicts = fixed(self.incoming, nodes);
        if !pod.spec.ports.is_empty() {
            verdicts.check(|node| refuse_if(self.has_port_conflict(node), Refusal::HostPort));
        }
        verdicts.follow(room.refused(pod));
        if !pod.claims.is_empty() || !pod.spec.disks.is_empty() {
            verdicts.check(|node| self.volumes.check(node, layout.snapshot().node(node)));
        }
        if self.spread.is_filtering() {
            verdicts.check(|node| self.spread.check(node));
        }
        if self.affinity.is_filtering() {
            verdicts.check(|node| self.affinity.check(node));
        }
        verdicts
    }

    fn has_port_conflict(&self, node: NodeId) -> bool {
        self.incoming.pod.spec.ports.iter().any(|port| {
            self.incoming.claimants(node).flat_map(|other| &other.spec.ports).any(|other| port.conflicts_with(other))
        })
    }
}
