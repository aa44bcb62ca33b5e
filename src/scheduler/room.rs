//! What each node's load means for pods of one size. A move changes two nodes, so only they are
//! worked out again.

use std::cell::{RefCell, RefMut};

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::incoming::Incoming;
use super::{Profile, Refusal, score};
use crate::model::{Demand, Pod, Shared};
use crate::snapshot::NodeId;

/// Bounds the memory where every workload has a size of its own.
const MOST_SIZES: usize = 128;

/// It borrows nothing. Behind the `RefCell`, a lifetime would make the public `Planner` invariant.
pub(super) struct Room {
    /// The nodes that each of the pod's [`shortages`] rules out.
    refused: Vec<FixedBitSet>,
    /// By node, the weighted sum of the scores that depend on its load.
    pub scores: Vec<i64>,
    /// The revision of the layout that it is true of.
    revision: u64,
}

impl Room {
    /// For a pod of the size that it was worked out for.
    pub(super) fn refused<'a>(&self, pod: &'a Pod) -> impl Iterator<Item = (Refusal<'a>, &FixedBitSet)> {
        shortages(pod).zip(&self.refused)
    }
}

/// Every refusal that [`check`] can give the pod.
fn shortages(pod: &Pod) -> impl Iterator<Item = Refusal<'_>> {
    let resources = pod.spec.demand.requests.amounts().map(|(name, _)| Refusal::Insufficient(name));
    [Refusal::TooManyPods].into_iter().chain(resources)
}

/// The profile, the demand, and the priority below which pods are taken to be gone.
type Size = (*const Profile, Shared<Demand>, Option<i32>);

#[derive(Default)]
pub(super) struct Rooms(RefCell<HashMap<Size, Room>>);

impl Rooms {
    pub(super) fn of(&self, incoming: Incoming<'_, '_>) -> RefMut<'_, Room> {
        let Incoming { layout, profile, pod, preempting, .. } = incoming;
        let size = (std::ptr::from_ref(profile), pod.spec.demand.clone(), preempting.then_some(pod.spec.priority));
        let mut rooms = self.0.borrow_mut();
        if rooms.len() == MOST_SIZES && !rooms.contains_key(&size) {
            rooms.clear();
        }
        let mut room = RefMut::map(rooms, |rooms| {
            rooms.entry(size).or_insert_with(|| Room {
                refused: vec![FixedBitSet::with_capacity(layout.snapshot().nodes().len()); shortages(pod).count()],
                scores: vec![0; layout.snapshot().nodes().len()],
                revision: 0,
            })
        });
        for node in layout.changed_since(room.revision) {
            let verdict = check(incoming, node);
            for (shortage, nodes) in shortages(pod).zip(&mut room.refused) {
                nodes.set(node.index(), verdict == Err(shortage));
            }
            room.scores[node.index()] = if verdict.is_ok() && !preempting { score::of_load(incoming, node) } else { 0 };
        }
        room.revision = layout.revision();
        room
    }
}

pub(super) fn check<'a>(incoming: Incoming<'_, 'a>, id: NodeId) -> Result<(), Refusal<'a>> {
    let Incoming { layout, pod, preempting, .. } = incoming;
    let node = layout.snapshot().node(id);
    let left_by_preemption;
    let (pods, used) = if preempting {
        left_by_preemption = layout.sum(incoming.occupants(id));
        (incoming.occupants(id).count(), &left_by_preemption.requests)
    } else {
        (layout.occupants(id).len(), &layout.load(id).requests)
    };
    if pods as i64 >= node.max_pods {
        return Err(Refusal::TooManyPods);
    }
    pod.spec.demand.requests.lacking(used, &node.allocatable).map_or(Ok(()), |name| Err(Refusal::Insufficient(name)))
}
