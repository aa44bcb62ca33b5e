//! Works out which taints the moves need, and ends the moves whose nodes cannot be tainted.

use std::cell::{Cell, LazyCell};

use foldhash::HashSet;
use tokio::time::Instant;

use super::{Executor, Request};
use crate::cluster::follow::find;
use crate::cluster::history::Record;
use crate::cluster::model::{Name, Time, duration};
use crate::cluster::snapshot::{Key, Kind, Object, Objects};
use crate::planning::plan::Config;
use crate::run::execute::active_move::ActiveMove;
use crate::run::execute::state::{Effect, SCHEDULING_PATIENCE};
use crate::run::execute::taints::{Needs, TaintKey};

/// A pod that has been without a node for longer is not waiting for the scheduler to get to it.
const SCHEDULING_SECONDS: Time = 10;
/// The steering taints that stay on while moves wait.
pub(super) enum KeptTaints {
    Of(Vec<Name>),
    OfTheNextMove,
    AllBut(Vec<Name>),
}

impl Executor {
    pub(super) fn reconcile_taints(&mut self, objects: &Objects, config: &Config) -> Vec<Request> {
        for index in self.moves.indices(|active| active.state.is_steering()) {
            if let Some((node, reply)) = self.taints.refusal(&self.moves.all[index].planned) {
                self.end_as_refused(index, &reply, &format!("node {node} could not be tainted: {reply}"), config);
            }
        }
        self.may_have_needless_taints = false;
        // Whoever leads now looks after them.
        if !self.cycle.is_leader() {
            return Vec::new();
        }
        let moves = &self.moves.all;
        let in_use = LazyCell::new(|| nodes_that_stay_in_use(moves, objects));
        // Karpenter takes a soft taint for a hard one, and would launch a node sooner than use the empty one.
        let is_packing = moves.iter().any(|active| active.planned.empties && active.state.is_undecided());
        let is_left_to_karpenter = |name: &Name| {
            let node = objects.get(Kind::Node, &Key::global(name));
            !is_packing && matches!(node, Some(Object::Node(node)) if node.is_managed_by_karpenter())
        };
        let history = self.moves.memory.borrow().clone();
        let now = self.now;
        let has_unscheduled_replacement =
            LazyCell::new(|| history.moves.iter().any(|record| awaits_a_node(record, objects, now)));
        let has_new_pending_pod = LazyCell::new(|| {
            objects.pods().any(|pod| pod.node.is_none() && pod.is_live() && now < pod.created + SCHEDULING_SECONDS)
        });
        // A node that is given up would draw the replacements that were steered past it.
        let is_steering = moves.iter().any(|active| {
            active.planned.tainted_nodes().next().is_some()
                && active.state.effect(Instant::now()) == Some(Effect::Unplaced)
        });
        let is_put_off = Cell::new(false);
        let needs_no_taint = |node: &Name| {
            let is_needless = is_left_to_karpenter(node) || in_use.contains(node);
            is_put_off.update(|so_far| so_far || (is_needless && is_steering));
            is_needless && !is_steering
        };
        let needs = Needs {
            wanted: self.wanted_taints().into_iter().collect(),
            emptied_life: config.settings.emptied_taint_time,
            needs_no_taint: &needs_no_taint,
            has_unscheduled_replacement: &|| *has_unscheduled_replacement,
            has_new_pending_pod: &|| *has_new_pending_pod,
        };
        let edits = self.taints.reconcile(&needs, objects, now);
        self.may_have_needless_taints = is_put_off.get();
        edits.into_iter().map(|(taint, edit)| Request::Taint(taint, edit)).collect()
    }

    fn wanted_taints(&self) -> Vec<TaintKey> {
        let needs_taints = |active: &&ActiveMove| {
            active.state.is_steering() || active.state.effect(Instant::now()) == Some(Effect::Unplaced)
        };
        let steered = self.moves.all.iter().filter(needs_taints);
        let mut wanted: Vec<_> = steered.flat_map(|active| TaintKey::needed_by(&active.planned)).collect();
        if let Some(next) = self.moves.all.iter().find(|active| active.state.is_waiting()) {
            let kept: Vec<_> = match &self.kept_taints {
                KeptTaints::Of(nodes) => nodes.iter().map(TaintKey::steering).collect(),
                KeptTaints::OfTheNextMove => TaintKey::needed_by(&next.planned).collect(),
                KeptTaints::AllBut(nodes) => self.taints.steering_taints_beside(nodes).cloned().collect(),
            };
            wanted.extend(kept.into_iter().filter(|taint| self.taints.is_on(taint)));
        }
        if matches!(self.kept_taints, KeptTaints::AllBut(_)) {
            self.taint_all_to_be_emptied(&mut wanted);
        }
        // Once no move may start, a node that is not empty will not be.
        wanted.retain(|taint| taint.steers() || self.cycle.may_start_moves());
        wanted
    }

    /// Each change holds up all moves and costs patches. So all the nodes that a large packing is to empty get the
    /// taint of an emptied node with its first move, and then need no steering taint.
    fn taint_all_to_be_emptied(&self, wanted: &mut Vec<TaintKey>) {
        let may_add = self.moves.all.iter().any(|active| active.state.is_steering() && active.planned.empties);
        let waiting = self.moves.all.iter().filter(|active| active.state.is_waiting());
        let taints = waiting.filter_map(|active| TaintKey::emptying(&active.planned));
        wanted.extend(taints.filter(|taint| may_add || self.taints.is_on(taint)));
        let emptied: HashSet<Name> =
            wanted.iter().filter(|taint| !taint.steers()).map(|taint| taint.node.clone()).collect();
        wanted.retain(|taint| !taint.steers() || !emptied.contains(&taint.node) || self.taints.is_on(taint));
    }
}

fn nodes_that_stay_in_use<'a>(moves: &[ActiveMove], objects: &'a Objects) -> HashSet<&'a Name> {
    let is_leaving = |ActiveMove { planned, state, .. }: &&ActiveMove| {
        state.departure().is_some() || (planned.empties && (state.is_undecided() || state.is_under_way()))
    };
    let leaving: HashSet<&str> = moves.iter().filter(is_leaving).map(|active| &*active.planned.victim.uid).collect();
    let staying = objects.pods().filter(|pod| pod.stays() && pod.is_movable() && !leaving.contains(&*pod.uid));
    staying.filter_map(|pod| pod.node.as_ref()).collect()
}

/// Whether its replacement may yet come before the scheduler. That can take the old pod's whole grace period.
fn awaits_a_node(record: &Record, objects: &Objects, now: Time) -> bool {
    let end_of_grace = || {
        let old = find(objects, &Name::new(&record.namespace), &record.pod, &record.uid);
        old.and_then(|old| old.deleted).unwrap_or(record.gone_at)
    };
    record.is_open() && record.landing().is_none() && now < duration::after(end_of_grace(), SCHEDULING_PATIENCE)
}
