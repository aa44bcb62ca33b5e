//! Lets the scheduler model place the pods of lost nodes, on a layout of its own.

use std::cmp::Reverse;

use fastrand::Rng;
use fixedbitset::FixedBitSet;
use foldhash::HashSet;
use itertools::Itertools;

use super::proof::{Queue, is_pinned, unproven};
use crate::cluster::model::{Attraction, Pod};
use crate::cluster::snapshot::{NodeId, PodId};
use crate::cluster::text::some_of;
use crate::planning::scheduler::{Fidelity, Layout, Profiles, Scheduler, both, keep_possible_nodes, shape, without};

/// For one loss. Fewer are tried where the pods times the nodes would exceed the steps.
const MOST_ORDERS: usize = 64;
const FEWEST_ORDERS: usize = 2;
const STEPS_FOR_A_LOSS: usize = 150_000;
/// Among fewer nodes, one more in each zone would cost too much.
const MOST_NODES_WITHOUT_A_MARGIN: usize = 30;
/// A drain has one order, but the scheduler breaks ties at random.
const DRAIN_TRIES: usize = 3;
const MOST_NAMES: usize = 3;

/// Nodes that go at once.
pub(crate) struct Loss {
    pub nodes: Vec<NodeId>,
    /// If they are all of one.
    pub zone: Option<String>,
}

impl Loss {
    pub(super) fn of_nodes(nodes: Vec<NodeId>) -> Self {
        Self { nodes, zone: None }
    }

    /// `zone a`, or the names of the nodes.
    pub(crate) fn describe(&self, name: &dyn Fn(NodeId) -> String) -> String {
        let names = || some_of(self.nodes.iter().map(|&node| name(node)), MOST_NAMES);
        self.zone.as_ref().map_or_else(names, |zone| format!("zone {zone}"))
    }
}

/// A node that is gone unless it is needed.
pub(crate) struct Spare {
    pub node: NodeId,
    pub cost: i64,
    /// If it is kept, these are on it.
    pub pods: Vec<PodId>,
}

pub(crate) struct Replay<'a> {
    scheduler: Scheduler<'a>,
    /// By pod, where it is while nothing is lost.
    places: Vec<Option<NodeId>>,
    /// With the spares.
    gone: FixedBitSet,
    cordoned: FixedBitSet,
    spares: Vec<Spare>,
    random: Rng,
}

impl<'a> Replay<'a> {
    /// Pods that are on their way out, or that only hold room for others, are left out.
    pub(crate) fn new(
        layout: &Layout<'a>,
        profiles: &'a Profiles,
        node_of: impl Fn(PodId) -> Option<NodeId>,
        gone: FixedBitSet,
        spares: Vec<Spare>,
    ) -> Self {
        let snapshot = layout.snapshot();
        let mut scheduler = Scheduler::examining(snapshot, profiles, None, &|_| true);
        let place = |(pod, _)| node_of(pod).filter(|_| snapshot.stays(pod) && !layout.is_expendable(pod));
        let places = snapshot.pods().map(place).collect_vec();
        for ((pod, _), &node) in snapshot.pods().zip(&places) {
            if scheduler.layout().node_of(pod) != node {
                scheduler.put(pod, node);
            }
        }
        let cordoned = without(&snapshot.all_nodes(), layout.lookup.destinations());
        Self { scheduler, places, gone, cordoned, spares, random: Rng::with_seed(0) }
    }

    pub(crate) fn layout(&self) -> &Layout<'a> {
        self.scheduler.layout()
    }

    /// Those that are there, and run pods.
    pub(super) fn nodes(&self) -> impl Iterator<Item = NodeId> {
        let nodes = self.layout().snapshot().nodes().map(|(node, _)| node);
        nodes.filter(|node| !self.gone.contains(node.index()) && !self.cordoned.contains(node.index()))
    }

    /// The most pods that any order of them leaves Pending.
    pub(crate) fn stranded_by(&mut self, loss: &Loss) -> usize {
        let spares = std::mem::take(&mut self.spares);
        let (stranded, _) = self.try_loss(loss);
        self.spares = spares;
        stranded
    }

    /// Keeps spares until the loss strands no pod that one could help, and returns them.
    pub(super) fn provide_for(&mut self, loss: &Loss) -> Vec<NodeId> {
        let loss = self.with_a_margin(loss);
        let rounds = std::iter::repeat_with(|| self.try_loss(&loss).1);
        rounds.take_while(|kept| !kept.is_empty()).flatten().collect()
    }

    /// Few of the orders of a large zone's pods can be tried, and room that just does for those fails in others. So
    /// the largest node of each other zone is taken to be lost too.
    fn with_a_margin(&self, loss: &Loss) -> Loss {
        let snapshot = self.layout().snapshot();
        let mut nodes = loss.nodes.clone();
        if let Some(zone) = loss.zone.as_deref().filter(|_| self.nodes().count() > MOST_NODES_WITHOUT_A_MARGIN) {
            let largest_first = self.nodes().sorted_by_key(|&node| Reverse(snapshot.node(node).allocatable.cpu));
            let others = largest_first.filter(|&node| snapshot.node(node).zone().is_some_and(|other| other != zone));
            nodes.extend(others.unique_by(|&node| snapshot.node(node).zone()));
        }
        Loss { nodes, zone: loss.zone.clone() }
    }

    /// Lets the waiting pods in, and then empties the nodes as `rebalancer drain` does. Returns the spares that this
    /// takes, and the pods that are stranded even so. The layout is left as the drain leaves it.
    pub(crate) fn drain(&mut self, nodes: &FixedBitSet, waiting: &[PodId]) -> (Vec<NodeId>, Vec<PodId>) {
        let snapshot = self.layout().snapshot();
        self.cordoned.union_with(nodes);
        let mut pods = self.pods_on(nodes);
        pods.retain(|&pod| is_replaced(snapshot.pod(pod)));
        pods.sort_by_key(|&pod| Reverse(snapshot.pod(pod).bulk()));
        let queue = [waiting, &pods].concat();
        let nothing = FixedBitSet::new();
        let mut kept = Vec::new();
        let mut stranded = Vec::new();
        let mut tries = 0;
        while tries < DRAIN_TRIES {
            queue.iter().for_each(|&pod| self.scheduler.put(pod, self.places[pod.index()]));
            let pending = self.schedule(&nothing, &queue);
            let (pending, more) = self.rescue(&nothing, pending);
            tries = if more.is_empty() { tries + 1 } else { 0 };
            stranded.extend(pending);
            kept.extend(more);
        }
        (kept, stranded)
    }

    fn pods_on(&self, nodes: &FixedBitSet) -> Vec<PodId> {
        nodes.ones().flat_map(|node| self.layout().pods_on(NodeId::at(node))).sorted().collect()
    }

    /// Returns the most pods that were stranded, and the spares that the first order to need any has kept.
    fn try_loss(&mut self, loss: &Loss) -> (usize, Vec<NodeId>) {
        let snapshot = self.layout().snapshot();
        let lost: FixedBitSet = loss.nodes.iter().map(|node| node.index()).collect();
        let all = self.pods_on(&lost);
        let needs_a_node = |&pod: &PodId| is_replaced(snapshot.pod(pod)) && !is_pinned(snapshot, pod);
        let mut queue = all.iter().copied().filter(needs_a_node).collect_vec();
        let pinned = all.iter().filter(|&&pod| is_replaced(snapshot.pod(pod))).count() - queue.len();
        all.iter().for_each(|&pod| self.scheduler.put(pod, None));
        self.close(&lost);
        let pods = queue.iter().copied().collect();
        let proof = Queue { pods: &pods, stuck: &HashSet::default(), drained: &self.cordoned };
        let doubtful = unproven(&mut self.scheduler, &proof, MOST_ORDERS);
        let affordable = STEPS_FOR_A_LOSS / (queue.len() * snapshot.nodes().len()).max(1);
        let orders = if doubtful.is_empty() { 0 } else { affordable.clamp(FEWEST_ORDERS, MOST_ORDERS) };
        let mut most = 0;
        let mut kept = Vec::new();
        for order in 0..orders {
            self.sort(&mut queue, order, &doubtful);
            queue.iter().for_each(|&pod| self.scheduler.put(pod, None));
            let pending = self.schedule(&lost, &queue);
            most = most.max(pending.len());
            (_, kept) = self.rescue(&lost, pending);
            if !kept.is_empty() {
                break;
            }
        }
        all.iter().for_each(|&pod| self.scheduler.put(pod, self.places[pod.index()]));
        (most + pinned, kept)
    }

    /// The hardest pods last, then first, and from then on any order that ends with the pods of one doubtful shape.
    fn sort(&mut self, queue: &mut [PodId], order: usize, doubtful: &[PodId]) {
        let snapshot = self.layout().snapshot();
        let last = shape(snapshot.pod(doubtful[order % doubtful.len()]));
        self.random.shuffle(queue);
        match order % 8 {
            0 => queue.sort_by_cached_key(|&pod| difficulty(snapshot.pod(pod))),
            1 if order == 1 => queue.sort_by_cached_key(|&pod| Reverse(difficulty(snapshot.pod(pod)))),
            _ => queue.sort_by_key(|&pod| shape(snapshot.pod(pod)) == last),
        }
    }

    fn close(&mut self, lost: &FixedBitSet) {
        let mut removed = self.gone.clone();
        removed.union_with(lost);
        self.scheduler.close_nodes(&removed, &self.cordoned);
    }

    /// Takes each pod in turn off its node and gives it a new one, and returns those that get none.
    fn schedule(&mut self, lost: &FixedBitSet, queue: &[PodId]) -> Vec<PodId> {
        let snapshot = self.layout().snapshot();
        self.close(lost);
        let mut pending = queue.to_vec();
        // A spread or an affinity can let a pod in once others have come.
        loop {
            let before = pending.len();
            let mut hopeless = HashSet::default();
            pending.retain(|&pod| {
                let shape = shape(snapshot.pod(pod));
                self.scheduler.put(pod, None);
                let stays = hopeless.contains(&shape) || !self.place(pod);
                hopeless.extend(stays.then_some(shape));
                stays
            });
            if pending.len() == before {
                return pending;
            }
        }
    }

    fn place(&mut self, pod: PodId) -> bool {
        let forecast = self.scheduler.forecast_unbound(pod);
        let open = |nodes: &FixedBitSet| Some(without(nodes, &self.cordoned)).filter(|nodes| !nodes.is_clear());
        let likely = match forecast.profile.fidelity {
            Fidelity::Full => forecast.ranked(self.scheduler.layout()).find_map(|(_, nodes)| open(&nodes)),
            _ => open(forecast.feasible()),
        };
        drop(forecast);
        let node = self.random.choice(likely.unwrap_or_default().ones().map(NodeId::at).collect_vec());
        self.scheduler.put(pod, node);
        node.is_some()
    }

    /// Keeps spares for the pending pods. Returns those that none helps, and the spares.
    fn rescue(&mut self, lost: &FixedBitSet, mut pending: Vec<PodId>) -> (Vec<PodId>, Vec<NodeId>) {
        let snapshot = self.layout().snapshot();
        let mut kept = Vec::new();
        let mut hopeless = HashSet::default();
        let mut stranded = Vec::new();
        while !self.spares.is_empty()
            && let Some(&pod) = pending.last()
        {
            if self.layout().node_of(pod).is_some() || self.place(pod) {
                pending.pop();
                continue;
            }
            let is_hopeless = hopeless.contains(&shape(snapshot.pod(pod)));
            let helpers = if is_hopeless { FixedBitSet::new() } else { self.helpers(lost, pod) };
            match self.best_spare(&helpers, pod, &pending) {
                Some(index) => kept.push(self.keep(lost, index)),
                None => {
                    hopeless.insert(shape(snapshot.pod(pod)));
                    stranded.extend(pending.pop());
                }
            }
        }
        stranded.extend(pending.into_iter().filter(|&pod| self.scheduler.layout().node_of(pod).is_none()));
        (stranded, kept)
    }

    /// The spares that the pod could use, or else those whose pods have taken a node that it could.
    fn helpers(&mut self, lost: &FixedBitSet, pod: PodId) -> FixedBitSet {
        let spares: FixedBitSet = self.spares.iter().map(|spare| spare.node.index()).collect();
        let mut removed = without(&self.gone, &spares);
        removed.union_with(lost);
        self.scheduler.close_nodes(&removed, &self.cordoned);
        let usable = both(self.scheduler.forecast_unbound(pod).feasible(), &spares);
        self.close(lost);
        if !usable.is_clear() {
            return usable;
        }
        let layout = self.scheduler.layout();
        let mut possible = layout.snapshot().all_nodes();
        keep_possible_nodes(layout, layout.snapshot().pod(pod), &mut possible);
        let guests = self.spares.iter().flat_map(|spare| spare.pods.iter().map(|&guest| (spare.node, guest)));
        let guests = guests.filter_map(|(home, guest)| Some((home, guest, layout.node_of(guest)?)));
        let guests = guests.filter(|(.., node)| possible.contains(node.index())).collect_vec();
        guests.iter().for_each(|&(home, guest, _)| self.scheduler.put(guest, Some(home)));
        let freed = self.scheduler.forecast_unbound(pod).feasible().clone();
        guests.iter().for_each(|&(_, guest, node)| self.scheduler.put(guest, Some(node)));
        guests.into_iter().filter(|(.., node)| freed.contains(node.index())).map(|(home, ..)| home.index()).collect()
    }

    /// One with room for the pod beside its own comes first, and then one that costs least for what it can take of
    /// the pending pods.
    fn best_spare(&self, helpers: &FixedBitSet, pod: PodId, pending: &[PodId]) -> Option<usize> {
        let snapshot = self.layout().snapshot();
        let total = |name: &str| pending.iter().map(|&pod| snapshot.pod(pod).request(name) as f64).sum::<f64>();
        let totals = ["cpu", "memory"].map(|name| (name, total(name).max(1.0)));
        let rank = |Spare { node, cost, pods }: &Spare| {
            let allocatable = &snapshot.node(*node).allocatable;
            let mut used = self.layout().steady(*node).requests.clone();
            pods.iter().for_each(|&own| used.add(&snapshot.pod(own).footprint.requests));
            let is_too_full = snapshot.pod(pod).spec.demand.requests.lacking(&used, allocatable).is_some();
            let share = totals.iter().map(|(name, total)| allocatable.get(name) as f64 / total).fold(1.0, f64::min);
            (is_too_full, (*cost as f64 / share) as i64, Reverse(pods.len()), *node)
        };
        let spares = self.spares.iter().enumerate().filter(|(_, spare)| helpers.contains(spare.node.index()));
        spares.min_by_key(|(_, spare)| rank(spare)).map(|(index, _)| index)
    }

    fn keep(&mut self, lost: &FixedBitSet, spare: usize) -> NodeId {
        let Spare { node, pods, .. } = self.spares.swap_remove(spare);
        self.gone.remove(node.index());
        self.close(lost);
        for pod in pods {
            self.places[pod.index()] = Some(node);
            self.scheduler.put(pod, Some(node));
        }
        node
    }
}

/// Whether a controller makes another pod once this one is gone.
pub(crate) fn is_replaced(pod: &Pod) -> bool {
    pod.is_live() && pod.is_movable() && pod.owner.is_some()
}

/// How many kinds of rule limit where the pod can go, and then its size, at 4 GiB to the CPU as most nodes have.
pub(crate) fn difficulty(pod: &Pod) -> (usize, i64) {
    let spec = &pod.spec;
    let requests = &pod.spec.demand.requests;
    let rules = [
        *spec.node_affinity != Default::default(),
        spec.affinity.iter().any(|rule| !matches!(rule.attraction, Attraction::Preferred(_))),
        spec.spread.iter().any(|constraint| constraint.hard),
        !spec.ports.is_empty(),
        !pod.claims.is_empty(),
        requests.others().next().is_some(),
    ];
    (rules.into_iter().filter(|&applies| applies).count(), requests.cpu.max(requests.memory / ((4 << 30) / 1000)))
}
