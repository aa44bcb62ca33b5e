//! Replacements that have no node yet.
//!
//! The layout reserves one node for each, but the real scheduler knows of no reservation: it may
//! break a tie the other way, or meet a later replacement first.

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::{Forecast, Scheduler};
use crate::model::{Attraction, Pod, Resources, Time};
use crate::snapshot::{NodeId, PodId};

/// A pod that has been pending for longer is not about to be bound.
const RECENT_SECONDS: Time = 5 * 60;

#[derive(Default)]
pub(super) struct Race {
    runners: Vec<PodId>,
    /// What else may come to each node, beyond what is reserved there.
    maybe: HashMap<NodeId, Arrivals>,
    /// Every node that a runner may end on.
    goals: FixedBitSet,
}

#[derive(Default)]
struct Arrivals {
    pods: i64,
    requests: Resources,
    repel: bool,
}

fn repels(pod: &Pod) -> bool {
    !pod.spec.ports.is_empty() || pod.spec.affinity.iter().any(|rule| rule.attraction == Attraction::Forbidden)
}

impl<'a> Scheduler<'a> {
    pub(crate) fn enter_pending_pods_in_race(&mut self) {
        let snapshot = self.layout.snapshot();
        let recent =
            snapshot.pods().filter(|(_, pod)| pod.node.is_none() && snapshot.is_before(pod.created + RECENT_SECONDS));
        for (pod, _) in recent {
            if let Some(reserved) = self.layout.node_of(pod) {
                self.enter_in_race(pod, reserved, false);
            }
        }
    }

    /// For a pod that is about to be moved to `reserved`, or a pending one that is placed there.
    pub(crate) fn enter_in_race(&mut self, id: PodId, reserved: NodeId, overlaps: bool) {
        let pod = self.layout.snapshot().pod(id);
        for node in self.forecast(id, overlaps).top().filter(|&node| node != reserved) {
            let arrivals = self.race.maybe.entry(node).or_default();
            arrivals.pods += 1;
            arrivals.requests.add(&pod.footprint.requests);
            arrivals.repel |= repels(pod);
            self.race.goals.grow_and_insert(node.index());
        }
        self.race.goals.grow_and_insert(reserved.index());
        if self.layout.snapshot().node_of(id) != Some(reserved) {
            self.race.runners.push(id);
        }
    }

    pub(crate) fn may_receive_a_runner(&self, node: NodeId) -> bool {
        self.race.goals.contains(node.index())
    }

    /// Whether a pod that fits on the node might not, once ties have been broken.
    pub(crate) fn is_contested(&self, pod: PodId, id: NodeId) -> bool {
        let (pod, node) = (self.layout.snapshot().pod(pod), self.layout.snapshot().node(id));
        self.race.maybe.get(&id).is_some_and(|arrivals| {
            let mut used = self.layout.load(id).requests.clone();
            used.add(&arrivals.requests);
            let is_full = self.layout.occupants(id).len() as i64 + arrivals.pods >= node.max_pods;
            arrivals.repel
                || repels(pod)
                || is_full
                || pod.spec.demand.requests.lacking(&used, &node.allocatable).is_some()
        })
    }

    /// The forecast if this replacement is scheduled before all the runners. `None` if there are none.
    pub(crate) fn forecast_in_the_lead(&mut self, pod: PodId, overlaps: bool) -> Option<Forecast<'a>> {
        let places: Vec<_> = self.race.runners.iter().map(|&runner| (runner, self.layout.node_of(runner))).collect();
        places.iter().for_each(|&(runner, _)| self.layout.place(runner, None));
        let forecast = (!places.is_empty()).then(|| self.forecast(pod, overlaps));
        places.into_iter().for_each(|(runner, node)| self.layout.place(runner, node));
        forecast
    }
}
