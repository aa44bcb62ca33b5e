//! What each node's load means for pods of one size. A move changes two nodes, so only they are
//! worked out again.

use std::cell::{RefCell, RefMut};

use foldhash::HashMap;

use super::incoming::Incoming;
use super::{Profile, Refusal, Verdicts, score};
use crate::model::{Demand, Shared};
use crate::snapshot::NodeId;

/// Bounds the memory where every workload has a size of its own.
const MOST_SIZES: usize = 128;

pub(super) struct Room<'a> {
    pub verdicts: Verdicts<'a>,
    /// By node, the weighted sum of the scores that depend on its load.
    pub scores: Vec<i64>,
    /// The revision of the layout that it is true of.
    revision: u64,
}

/// The profile, the demand, and the priority below which pods are taken to be gone.
type Size = (*const Profile, Shared<Demand>, Option<i32>);

#[derive(Default)]
pub(super) struct Rooms<'a>(RefCell<HashMap<Size, Room<'a>>>);

impl<'a> Rooms<'a> {
    pub(super) fn of(&self, incoming: Incoming<'_, 'a>) -> RefMut<'_, Room<'a>> {
        let Incoming { layout, profile, pod, preempting, .. } = incoming;
        let size = (std::ptr::from_ref(profile), pod.spec.demand.clone(), preempting.then_some(pod.spec.priority));
        let mut rooms = self.0.borrow_mut();
        if rooms.len() == MOST_SIZES && !rooms.contains_key(&size) {
            rooms.clear();
        }
        let mut room = RefMut::map(rooms, |rooms| {
            rooms.entry(size).or_insert_with(|| Room {
                verdicts: Verdicts::passing(layout.snapshot().all_nodes()),
                scores: vec![0; layout.snapshot().nodes().len()],
                revision: 0,
            })
        });
        for node in layout.changed_since(room.revision) {
            let verdict = check(incoming, node);
            room.verdicts.set(node, verdict);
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
