//! The planner: the only way from a strategy's wish to a move.

use std::cmp::Reverse;

use fixedbitset::FixedBitSet;
use itertools::Itertools;

use super::admission::{self, Admission};
use super::command::Move;
use super::context::{Candidate, Context};
use super::due::{Due, Tally};
use super::goal::Goal;
use super::hold::Hold;
use super::note::Note;
use super::recorder::{Feasibility, Fine, Recorder};
use super::state::{Counter, State};
use super::step::Turn;
use crate::cluster::model::Pod;
use crate::cluster::snapshot::{Key, NodeId, PodId, Snapshot};
use crate::planning::scheduler::{Layout, Profiles};

/// Pricing a pod for every strategy is not cheap, and thousands can tie.
const MOST_COMPARED: usize = 8;

/// The planner's answer to a proposal. A refusal's reason goes into the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// This pod will be evicted, and the [`Layout`] already shows its replacement.
    Accepted(PodId),
    /// Nothing changed.
    Refused,
}

/// Takes a strategy's proposals, one at a time, and answers each at once.
#[non_exhaustive]
pub struct Planner<'a> {
    pub(super) context: &'a Context<'a>,
    pub(super) turn: Turn<'a>,
    pub(super) state: State<'a>,
    pub(super) admission: Admission<'a>,
    pub(super) recorder: Recorder,
    /// If set, only these pods may be proposed, and `revalidation` answers the proposals.
    pub(super) due: Option<&'a Due<'a>>,
    pub(super) tally: Tally,
}

impl<'a> Planner<'a> {
    pub(super) fn new(context: &'a Context<'a>, turn: Turn<'a>, state: State<'a>) -> Self {
        Self {
            context,
            turn,
            state,
            admission: Admission::default(),
            recorder: Recorder::default(),
            due: None,
            tally: Tally::default(),
        }
    }

    pub(super) fn begin_turn(&mut self, turn: Turn<'a>) {
        self.turn = turn;
        self.admission.forget_landings();
    }

    /// The cluster before any move.
    pub fn snapshot(&self) -> &'a Snapshot {
        self.context.snapshot
    }

    /// The cluster after the moves accepted so far.
    pub fn layout(&self) -> &Layout<'a> {
        self.state.scheduler.layout()
    }

    /// The pods that the strategy may propose, each with its node: those that it selects, on the
    /// nodes that the policy selects, and not already leaving. Only [`Goal::Remove`] gets
    /// finished pods. Protected pods are included, so that the plan can say what holds them.
    pub fn pods(&self) -> Vec<(PodId, NodeId)> {
        if let Some(due) = self.due {
            return due.moves.keys().sorted().filter_map(|&pod| Some((pod, self.origin(pod)?))).collect();
        }
        let mut pods = Vec::with_capacity(self.snapshot().pods().len());
        for (template, ids) in self.snapshot().pods_by_template() {
            if ids.clone().next().is_some_and(|first| self.examines(first, template)) {
                pods.extend(ids.filter_map(|pod| Some((pod, self.origin_if_examined(pod)?))));
            }
        }
        pods
    }

    /// The pod's node, if it is one of [`Self::pods`].
    pub fn origin(&self, id: PodId) -> Option<NodeId> {
        let is_due = self.due.is_none_or(|due| due.get(id).is_some_and(|planned| planned.step == self.turn.index));
        (is_due && self.examines(id, self.snapshot().template(id))).then(|| self.origin_if_examined(id))?
    }

    fn examines(&self, id: PodId, template: &Pod) -> bool {
        let Turn { step, goal, .. } = self.turn;
        (self.snapshot().stays(id) || goal == Goal::Remove && template.deleted.is_none() && !template.is_released())
            && (!step.strategy.depends_on_templates_alone() || step.strategy.selects(template))
            && self.context.settings.narrowing.admits(template)
    }

    fn origin_if_examined(&self, id: PodId) -> Option<NodeId> {
        let step = self.turn.step;
        let excluded = &self.context.earlier.excluded;
        self.snapshot().node_of(id).filter(|&node| {
            self.layout().is_examined(node)
                && !self.has_moved(id)
                && !excluded.contains(&id)
                && (self.layout().node_of(id).is_some() || !self.snapshot().stays(id))
                && (step.strategy.depends_on_templates_alone() || step.strategy.selects(self.snapshot().pod(id)))
        })
    }

    /// Whether the policy lets taints steer a replacement.
    pub fn steers(&self) -> bool {
        self.context.settings.steering
    }

    /// Whether only its landing or the cycle's limits could keep the pod out of a [`Proposal`](super::Proposal).
    pub fn would_move(&mut self, pod: PodId) -> bool {
        self.obstacle(pod).is_none()
    }

    pub(super) fn obstacle(&mut self, pod: PodId) -> Option<Hold> {
        let Some(candidate) = self.candidate(pod) else {
            let is_selected = self.context.settings.narrowing.admits(self.snapshot().pod(pod));
            return Some(if is_selected { Hold::NotEvictable } else { Hold::NotSelected });
        };
        let check = admission::check_pod(self.context, candidate);
        check.and_then(|()| self.admission.check_jointly(self.context, &self.state, candidate)).err()
    }

    /// The nodes to which another strategy would not let the pod go, as the layout is now.
    pub fn vetoed_nodes(&self, pod: PodId) -> Vec<NodeId> {
        self.vetoes(pod).flat_map(|(_, nodes)| nodes.into_ones()).map(NodeId::at).collect()
    }

    pub(super) fn vetoes(&self, pod: PodId) -> impl Iterator<Item = (Turn<'a>, FixedBitSet)> {
        let layout = self.layout();
        let all = self.snapshot().all_nodes();
        let others = self.context.turns_with_a_veto(pod, self.turn);
        others
            .filter_map(move |other| Some((other, other.vetoes(layout, self.turn, (pod, layout.node_of(pod)?), &all))))
    }

    /// Whether the scheduler model can tell where the pod would fit.
    pub fn knows_landing(&self, pod: PodId) -> bool {
        self.state.scheduler.unknown_about(pod).is_none()
    }

    /// Whether any strategy's move of the pod has been accepted.
    pub fn has_moved(&self, pod: PodId) -> bool {
        self.state.has_moved(pod)
    }

    /// How many pods this strategy has taken from the node.
    pub fn taken_from(&self, node: NodeId) -> usize {
        self.state.count(&Counter::StepOnNode(self.turn.index, node)) as usize
    }

    /// Whether the node has been ready for too short a time to be the reason for a move.
    pub fn is_fresh(&self, node: NodeId) -> bool {
        self.context.is_fresh(node)
    }

    /// Whether a packing may bring pods to the node.
    pub(crate) fn may_fill(&self, node: NodeId) -> bool {
        self.layout().may_be_packed(node) && self.snapshot().node(node).is_open() && !self.is_fresh(node)
    }

    pub(crate) fn profiles(&self) -> &'a Profiles {
        self.state.scheduler.profiles()
    }

    pub(crate) fn fresh_nodes(&self) -> &FixedBitSet {
        &self.context.fresh
    }

    /// A sort key that puts the pods whose eviction hurts least first. Use it among victims that are
    /// equally useful.
    pub fn harm(&self, id: PodId) -> impl Ord + use<> {
        let pod = self.snapshot().pod(id);
        let priority = pod.spec.priority;
        let cost = pod.marks.deletion_cost.value;
        (self.reluctance(id), pod.is_ready(), priority, pod.qos, cost, Reverse(pod.created), id)
    }

    /// A sort key for the part of the [harm](Self::harm) that should outweigh a pod's usefulness: that its
    /// budget is spent, that it is still starting and the move is optional, that it asks to stay, and that it is a
    /// serving workload's only replica.
    pub fn reluctance(&self, id: PodId) -> impl Ord + Copy + use<> {
        let pod = self.snapshot().pod(id);
        let is_alone = pod.is_ready() && self.snapshot().workload_of(id).pods.len() == 1;
        [self.is_budget_spent(id), self.is_spared(id), pod.marks.prefer_no_eviction, is_alone]
    }

    /// Whether the pod's disruption budget would refuse its eviction just now.
    pub fn is_budget_spent(&self, pod: PodId) -> bool {
        admission::spent_budget(self.context, pod).is_some()
    }

    /// A pod that is still starting is the last victim of an optional move.
    pub(super) fn is_spared(&self, pod: PodId) -> bool {
        self.turn.goal.is_optional() && self.snapshot().pod(pod).is_starting()
    }

    /// Sorts by a strategy's own key, and then by harm. Among the best, a pod that other strategies also
    /// want gone comes first, because one eviction then does the work of two. For an optional move, pods that are
    /// still starting come last.
    pub fn in_order<K: Ord>(&self, victims: impl Iterator<Item = (K, PodId)>) -> Vec<PodId> {
        let sorted = victims.map(|(key, pod)| ((self.is_spared(pod), key), self.harm(pod), pod)).sorted();
        self.unwanted_first(sorted.map(|(key, _, pod)| (key, pod))).collect()
    }

    /// Reorders those of the sorted victims that tie with the first.
    pub(super) fn unwanted_first<K: Eq, I: Iterator<Item = (K, PodId)>>(
        &self,
        mut victims: I,
    ) -> impl Iterator<Item = PodId> + use<K, I> {
        let mut first = victims.by_ref().take(MOST_COMPARED).collect_vec();
        let ties =
            |(key, pod): &&(K, PodId)| *key == first[0].0 && self.reluctance(*pod) == self.reluctance(first[0].1);
        let tied = first.iter().take_while(ties).count();
        first[..tied].sort_by_cached_key(|&(_, pod)| {
            let others = self.context.turns_about(pod, self.turn).filter(|other| other.index != self.turn.index);
            let cost = |other: &Turn<'_>| other.cost(self.layout(), pod).at(self.snapshot().node_of(pod)?);
            Reverse(others.filter(|other| cost(other) > Some(0)).count())
        });
        first.into_iter().chain(victims).map(|(_, pod)| pod)
    }

    /// Asks to evict one of [`Self::pods`]. The reason says what is wrong with where it is.
    pub fn propose(&mut self, pod: PodId, reason: &str) -> Verdict {
        self.propose_one_of([pod], reason)
    }

    /// Asks to evict the first of these pods that can go. They are reported as held back only if
    /// none can.
    pub fn propose_one_of(&mut self, pods: impl IntoIterator<Item = PodId>, reason: &str) -> Verdict {
        let turn = self.turn;
        let snapshot = self.snapshot();
        self.accept_one_of(
            pods.into_iter().filter_map(|pod| Some(Candidate::new(turn, pod, snapshot.node_of(pod)?))),
            reason,
        )
    }

    /// Proposes pods that each have to move for a reason of their own, the least harmful first.
    pub fn propose_each(&mut self, mut victims: Vec<(PodId, String)>) {
        victims.sort_by_cached_key(|&(pod, _)| self.harm(pod));
        for (pod, reason) in victims {
            self.propose(pod, &reason);
        }
    }

    /// Reports the pods as held until that [fresh](Self::is_fresh) node has settled, or by what holds them anyway.
    pub fn wait_for_fresh_node(&mut self, node: NodeId, pods: Vec<PodId>, reason: &str) -> Verdict {
        let candidates = pods.into_iter().filter_map(|pod| self.candidate(pod)).collect_vec();
        self.recorder.trace.note_choice(candidates.iter().copied());
        for candidate in candidates {
            let check = admission::check_pod(self.context, candidate).and(admission::check_settled(self.context, node));
            check.unwrap_or_else(|hold| self.hold(candidate, reason, hold));
        }
        Verdict::Refused
    }

    /// Records what the strategy makes of one node, or of the cluster as a whole.
    pub fn note(&mut self, node: Option<NodeId>, text: &str) {
        let node = node.map(|node| self.snapshot().node(node).name.clone());
        let strategy = self.turn.step.name.clone();
        let profile = self.turn.step.profile.clone();
        self.recorder.notes.push(Note::Finding { strategy, profile, node, text: text.to_owned() });
    }

    /// Records something wrong with the pod's workload that the policy does not act on.
    pub fn advise(&mut self, pod: PodId, advice: &str) {
        let workload = self.snapshot().workload_of(pod);
        let namespace = workload.namespace.clone();
        let workload = workload.owner.clone();
        self.recorder.notes.push(Note::Advice { namespace, workload, text: advice.to_owned() });
    }

    /// Records that the pod's workload was examined and needs no move, and why not.
    pub fn report_fine(&mut self, pod: PodId, detail: &str) {
        self.recorder.fine.push(Fine::new(self.snapshot().workload_of(pod), self.turn, None, detail));
    }

    /// Like [`Self::report_fine`], for a detail that is true only of the replicas on this pod's node.
    pub fn report_fine_on_its_node(&mut self, pod: PodId, detail: &str) {
        let node = self.snapshot().pod(pod).node.clone();
        self.recorder.fine.push(Fine::new(self.snapshot().workload_of(pod), self.turn, node, detail));
    }

    pub(crate) fn key(&self, pod: PodId) -> Key {
        Key::new(&self.snapshot().pod(pod).namespace, &self.snapshot().pod(pod).name)
    }

    fn candidate(&self, pod: PodId) -> Option<Candidate<'a>> {
        Some(Candidate::new(self.turn, pod, self.origin(pod)?))
    }

    pub(super) fn accept_one_of<'p>(
        &mut self,
        candidates: impl IntoIterator<Item = Candidate<'p>>,
        reason: &str,
    ) -> Verdict {
        if self.state.is_full() {
            return Verdict::Refused;
        }
        let mut holds = Vec::new();
        for candidate in candidates {
            let pod = candidate.pod;
            if self.origin(pod).is_none() {
                continue;
            }
            // A starting pod is why its replicas have to wait, so it is not taken in their place.
            let is_awaited = || {
                holds.iter().any(|(other, hold): &(Candidate<'_>, Hold)| {
                    hold.awaits_replicas() && self.snapshot().workload_id(other.pod) == self.snapshot().workload_id(pod)
                })
            };
            if self.is_spared(pod) && is_awaited() {
                continue;
            }
            let outcome = match self.due {
                Some(due) => self.revalidate_move(due, candidate, reason),
                None => self.plan_move(candidate, reason),
            };
            let Err(hold) = outcome else {
                self.admission.forget_landings();
                self.recorder.held.remove(&pod);
                return Verdict::Accepted(pod);
            };
            if matches!(holds.push_mut((candidate, hold)).1, Hold::TotalLimit(_)) {
                break;
            }
        }
        self.recorder.trace.note_choice(holds.iter().map(|&(candidate, _)| candidate));
        holds.into_iter().for_each(|(candidate, hold)| self.hold(candidate, reason, hold));
        Verdict::Refused
    }

    fn plan_move(&mut self, candidate: Candidate<'_>, reason: &str) -> Result<(), Hold> {
        let (order, to) = self.admit_to_plan(candidate, reason)?;
        self.trace(candidate, reason, None);
        self.state.commit(candidate, order, to, false);
        Ok(())
    }

    /// Returns the move as a plan shows it, and the node to reserve.
    pub(super) fn admit_to_plan(
        &mut self,
        candidate: Candidate<'_>,
        reason: &str,
    ) -> Result<(Move, Option<NodeId>), Hold> {
        let mut decision = self.admission.admit(self.context, &mut self.state, candidate)?;
        // Thousands of moves would each name the same hundreds of nodes.
        candidate.avoided.into_iter().for_each(|avoided| decision.tainted.difference_with(avoided));
        let (mut order, to) = self.admission.order(self.context, &self.state, candidate, decision, reason);
        order.surge_instead = self.admission.surge_instead(self.context, &mut self.state, candidate, &order);
        Ok((order, to))
    }

    pub(super) fn hold(&mut self, candidate: Candidate<'_>, reason: &str, hold: Hold) {
        self.trace(candidate, reason, Some(&hold));
        self.recorder.hold(self.context, candidate, reason, hold);
    }

    /// Notes a verdict for `explain`, before the layout or the plan shows it.
    fn trace(&mut self, candidate: Candidate<'_>, reason: &str, hold: Option<&Hold>) {
        let Self { context, state, admission, recorder: Recorder { trace, held, .. }, .. } = self;
        if trace.wants(candidate, hold.is_some()) {
            let holds = hold.map(|hold| admission.every_hold(context, state, candidate, hold));
            trace.rule(context, candidate, reason, holds.unwrap_or_default());
            if hold.is_none() || !held.contains_key(&candidate.pod) {
                let feasibility =
                    Feasibility::of(context, &mut state.scheduler, candidate.pod, trace.lists_all_nodes());
                trace.feasibility.extend(feasibility.map(|feasibility| (candidate.pod, feasibility)));
            }
        }
    }
}
