//! The last check before planned moves are made: which of them are still wanted, and sound if they all start now.
//!
//! A strategy either says of each pod whether it still wants it moved, and its commands are then put together again
//! from what they carry, or it gets its turn again with only the planned pods to propose.

use std::sync::Arc;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;
use itertools::Itertools;

use super::admission;
use super::command::{Method, Move, Terms};
use super::config::Config;
use super::context::Candidate;
use super::due::Due;
use super::goal::Goal;
use super::hold::{Hold, hold_if};
use super::packing::{Packing, contested_nodes};
use super::planner::Planner;
use super::proposal::Proposal;
use super::resilience::Resilience;
use super::state::State;
use super::together::{Offer, RefusedMove};
use crate::cluster::model::{Name, STEER_TAINT, Time};
use crate::cluster::snapshot::{NodeId, PodId, Snapshot};
use crate::planning::scheduler::{OldPod, without};

/// One searched command is active for so many nodes, so that few nodes are half emptied if a run is cut short.
const NODES_PER_ACTIVE_COMMAND: usize = 12;
/// The same with the commands that wait for pods to start, which would otherwise hold up all the others.
const NODES_PER_BEGUN_COMMAND: usize = 4;
const FEWEST_COMMANDS: usize = 3;
/// Each is rehearsed in every revalidation.
const MOST_COMMANDS: usize = 64;
/// Enough free nodes that the scheduler's sample meets one.
const MOST_TAINTS_IN_THE_WAY: usize = 8;
/// How often a surge is tried whose replacement may land badly by chance: where it skews a hard spread, or in a packing
/// of so many nodes that the scheduler's sample can miss the good ones.
const ATTEMPTS_AGAINST_CHANCE: u32 = 3;

/// Which planned moves can be made now.
#[derive(Default)]
pub(crate) struct Revalidation {
    /// Sound together, at once.
    pub moves: Vec<Move>,
    /// By the pod's UID. A planned move that is in neither list is not wanted any more.
    pub holds: HashMap<Box<str>, Hold>,
    /// It stopped at `most`, or some commands have to wait for others, so it says nothing about the other moves.
    pub is_cut_short: bool,
    /// The nodes on which every remaining move of a packing needs the steering taint.
    pub avoided: Vec<Name>,
    /// The moves of this packing go on under the same taints for as long as they can.
    pub shares_taints: bool,
    /// A few tainted nodes that the first move which has to wait could use.
    pub in_the_way: Vec<Name>,
}

/// Checks the `due` moves, in the order of their plan, until `most` have passed. The `postponed` ones are to be made
/// later.
pub(crate) fn revalidate<'a>(
    snapshot: &Snapshot,
    config: &Config,
    due: impl Iterator<Item = &'a Move>,
    postponed: &[&'a Move],
    planned_at: Time,
    most: usize,
) -> Revalidation {
    let due = Due::find(snapshot, due, postponed, planned_at);
    let context = config.context(snapshot);
    let turns = context.turns_in_order();
    let Some(&first) = turns.first() else { return Revalidation::default() };
    let mut planner = Planner { due: Some(&due), ..Planner::new(&context, first, State::starting_now(&context, most)) };
    let mut avoided = FixedBitSet::new();
    for turn in turns {
        planner.begin_turn(turn);
        let Some(&(pod, _)) = planner.pods().first() else { continue };
        let strategy = &config.steps[turn.index].strategy;
        match strategy.still_wants_moved(planner.layout(), pod) {
            Some(_) => avoided.union_with(&planner.propose_as_planned(&due)),
            None => strategy.propose(turn.goal, &mut planner),
        }
    }
    let name = |node: NodeId| snapshot.node(node).name.clone();
    let shares_taints = !avoided.is_clear();
    let avoided = avoided.difference(planner.layout().kept_empty()).map(NodeId::at).map(name).collect();
    let in_the_way = planner.tally.in_the_way.iter().copied().map(name).collect();
    let is_cut_short = planner.state.is_full() || planner.has_enough_commands() || planner.tally.has_left_commands_out;
    let commands = planner.recorder.take_commands(&context, &mut planner.state);
    let moves = commands.into_iter().flat_map(|command| command.moves).collect_vec();
    let holds = planner.recorder.held.into_sorted().into_iter().filter(|&(pod, _)| due.get(pod).is_some());
    let holds = holds.map(|(pod, held)| (snapshot.pod(pod).uid.clone(), Hold::clone(&held.hold))).collect();
    Revalidation { moves, holds, is_cut_short, avoided, shares_taints, in_the_way }
}

impl Planner<'_> {
    /// Proposes the turn's due moves again, as far as the strategy still wants them. Returns the nodes that they
    /// all avoid.
    fn propose_as_planned(&mut self, due: &Due<'_>) -> FixedBitSet {
        let snapshot = self.snapshot();
        let moves = self.pods().into_iter().map(|(pod, _)| (pod, due.moves[&pod]));
        let moves = moves.sorted_by_key(|&(_, (place, _))| place).map(|(pod, (_, planned))| (pod, planned));
        let moves = moves.filter(|(_, planned)| planned.subject.goal == self.turn.goal).collect_vec();
        let postponed = due.postponed.iter().filter(|(_, planned)| planned.step == self.turn.index);
        let remaining = moves.iter().chain(postponed);
        let remaining = remaining.filter_map(|&(pod, planned)| Some((pod, reserved(snapshot, planned)?))).collect_vec();
        let rules = moves.iter().find_map(|(_, planned)| planned.terms.as_ref()?.packing);
        let mut packing = rules.map(|(rules, _)| Packing::new(self, rules, &remaining, Some(due.planned_at)));
        // The commands are not made in their order, so the pods of each may still be to come.
        if let Some(packing) = &mut packing {
            packing.keep_room_for(self.layout(), &remaining.iter().map(|&(pod, _)| pod).collect_vec());
        }
        let wanted = remaining.iter().map(|&(pod, _)| pod).filter(|&pod| self.is_still_wanted(pod));
        let short_of_room = packing.as_ref().map(|packing| packing.short_of_room(snapshot, wanted)).unwrap_or_default();
        let makes_room = moves.iter().any(|(_, planned)| planned.makes_room_for.is_some());
        let being_cleared = if makes_room { nodes_being_cleared(snapshot, &remaining) } else { FixedBitSet::new() };
        for command in moves.chunk_by(|(_, a), (_, b)| a.terms.is_some() && a.terms == b.terms) {
            let (first, Move { terms, subject, .. }) = command[0];
            if self.state.is_full() || !command.iter().all(|&(pod, _)| self.is_still_wanted(pod)) {
                continue;
            }
            let Some(terms) = terms else {
                self.propose(first, &subject.reason);
                continue;
            };
            // Large pods that wait for their replicas must not be overtaken while their room is scarce.
            let has_begun = !command.iter().any(|&(pod, _)| self.key(pod) == terms.first_pod);
            let has_a_large_pod = command.iter().any(|(pod, _)| short_of_room.contains(pod.index()));
            let would_overtake = !short_of_room.is_clear() && !has_begun && !has_a_large_pod;
            if would_overtake {
                self.tally.has_left_commands_out = true;
            } else if let Some((packing, (_, saving))) = packing.as_mut().zip(terms.packing) {
                packing.empty(self, &command.iter().map(|&(pod, _)| pod).collect_vec(), saving, &subject.reason);
            } else if let Some(proposal) = self.proposal_of(command, terms, &remaining) {
                self.propose_together(&proposal.leaving_to_others(being_cleared.clone()), &subject.reason);
            }
        }
        packing.map(|packing| packing.avoided().clone()).unwrap_or_default()
    }

    fn has_enough_commands(&self) -> bool {
        let most = |share: usize| (self.snapshot().nodes().len() / share).clamp(FEWEST_COMMANDS, MOST_COMMANDS);
        let active = self.tally.active_commands;
        active >= most(NODES_PER_ACTIVE_COMMAND) || active + self.tally.paced_commands >= most(NODES_PER_BEGUN_COMMAND)
    }

    fn is_still_wanted(&self, pod: PodId) -> bool {
        self.turn.step.strategy.still_wants_moved(self.layout(), pod) == Some(true)
    }

    /// `None` if the command was to make room for a pod that needs none any more.
    fn proposal_of(
        &self,
        command: &[(PodId, &Move)],
        terms: &Terms,
        remaining: &[(PodId, NodeId)],
    ) -> Option<Proposal> {
        let snapshot = self.snapshot();
        let mut proposal = Proposal::new(command.iter().map(|&(pod, _)| pod));
        proposal.assumes_packing = terms.assumes_packing;
        proposal.must_lower_cost = terms.must_lower_cost;
        let mut leaving: FixedBitSet = origins(snapshot, proposal.pods.iter().copied()).map(NodeId::index).collect();
        if let Some(name) = &terms.emptied {
            proposal.emptied = Some(snapshot.node_named(name)?);
            let unused = snapshot.nodes().map(|(node, _)| node).filter(|&node| self.layout().is_unused(node));
            leaving.extend(unused.chain(origins(snapshot, remaining.iter().map(|&(pod, _)| pod))).map(NodeId::index));
        }
        if let Some(key) = &command[0].1.makes_room_for {
            let pending = snapshot.namespace(&key.namespace)?.pods().find(|&pod| snapshot.pod(pod).name == key.name);
            proposal.pending = Some(pending.filter(|&pod| self.layout().node_of(pod).is_none())?);
        }
        for &(pod, planned) in command {
            let nodes = match &planned.destinations {
                // The other landings were worked out with the pod on that node.
                _ if proposal.pending.is_some() => reserved(snapshot, planned).into_iter().collect(),
                Some(names) => names.iter().filter_map(|name| snapshot.node_named(name)).collect(),
                None => continue,
            };
            proposal.destinations.insert(pod, nodes);
        }
        // Each move brings its own floors.
        proposal.resilience = command[0].1.floors.map(|_| Resilience { min_nodes: 1, leaving });
        Some(proposal)
    }

    /// Accepts one due move if it can start now.
    pub(super) fn revalidate_move(
        &mut self,
        due: &Due<'_>,
        candidate: Candidate<'_>,
        reason: &str,
    ) -> Result<(), Hold> {
        let candidate = due.as_planned(candidate);
        let decision = self.admission.admit(self.context, &mut self.state, candidate)?;
        let (mut order, to) = self.admission.order(self.context, &self.state, candidate, decision, reason);
        let approved = due.get(candidate.pod).filter(|_| self.context.settings.narrowing.approved.is_some());
        if let Some(harm) = approved.and_then(|approved| order.harm_beyond(approved)) {
            return Err(Hold::NotApproved(harm));
        }
        let skewing = self.skewing_nodes(candidate.pod, order.method);
        let is_sampled = order.method == Method::Surge && candidate.empties && Packing::is_large(self.snapshot());
        if !skewing.is_clear() || is_sampled {
            order.attempts = order.attempts.max(ATTEMPTS_AGAINST_CHANCE);
        }
        order.no_better_nodes = self.no_better_nodes(candidate, skewing);
        // A move that has to wait is revalidated again.
        if let Some(planned) = due.get(candidate.pod) {
            order.terms = planned.terms.clone();
            order.destinations = planned.destinations.clone();
            order.makes_room_for = planned.makes_room_for.clone();
        }
        self.state.start(self.context, candidate, order, to);
        Ok(())
    }

    /// The nodes that the scheduler allows a replacement only because the released pod still counts for a hard spread.
    fn skewing_nodes(&mut self, pod: PodId, method: Method) -> FixedBitSet {
        let may_skew = method == Method::Surge && self.snapshot().pod(pod).spec.spread.iter().any(|spread| spread.hard);
        if may_skew { self.state.scheduler.forecast(pod, OldPod::Running).skewing } else { FixedBitSet::new() }
    }

    /// The `worse` nodes and those on which the pod would be no better off, if any can be told.
    fn no_better_nodes(&self, candidate: Candidate<'_>, mut worse: FixedBitSet) -> Option<Arc<[Name]>> {
        let cost = (candidate.turn.goal > Goal::Restart).then(|| candidate.turn.cost(self.layout(), candidate.pod));
        if let Some(cost) = cost.filter(|cost| cost.at(candidate.origin).is_some() || candidate.destinations.is_some())
        {
            let all = self.snapshot().all_nodes();
            worse.union_with(&without(&all, &candidate.better_among(&all, &cost)));
        }
        let names = worse.ones().map(|node| self.snapshot().node(NodeId::at(node)).name.clone());
        (!worse.is_clear()).then(|| names.collect())
    }

    /// If the command can still be finished, accepts those of its due moves that can start now. The command may yet be
    /// put off, so no other counts on the taint of its node.
    pub(super) fn revalidate_command(
        &mut self,
        due: &Due<'_>,
        whole: &Proposal,
        reason: &str,
        packing: Option<&mut Packing<'_>>,
    ) -> Result<(), RefusedMove> {
        let mut proposal = whole.clone();
        proposal.pods.retain(|&pod| self.origin(pod).is_some());
        // A move can become a surge on the way. Its node's plain evictions wait for it, so they must not contest it.
        let is_of_one_node = origins(self.snapshot(), proposal.pods.iter().copied()).all_equal();
        proposal.pods.sort_by_key(|pod| {
            let (place, planned) = due.moves[pod];
            (is_of_one_node && planned.method != Method::Surge, place)
        });
        if proposal.pods.is_empty() || (proposal.is_searched() && self.has_enough_commands()) {
            return Ok(());
        }
        // A victim that has yet to go makes its node look fuller than it will be when the next replacement comes.
        let vacated = origins(self.snapshot(), self.departing_pods(&proposal).into_iter());
        proposal.avoided.extend(vacated.map(NodeId::index));
        self.on_terms_of(&proposal, |planner| {
            let offers = planner.check_pods(due, whole).and_then(|()| planner.rehearse(due, &proposal, packing));
            let offers = offers.inspect_err(|refused| planner.refuse(&proposal, reason, refused, &proposal.pods))?;
            planner.start_moves(due, &proposal, reason, &offers);
            Ok(())
        })
    }

    /// No pod has come to the emptied node or is about to, and none that has to go has become protected.
    fn check_pods(&self, due: &Due<'_>, proposal: &Proposal) -> Result<(), RefusedMove> {
        let snapshot = self.snapshot();
        let refused = |hold: Hold| RefusedMove::new(proposal, proposal.pods[0], hold);
        let mut pods = proposal.pods.clone();
        if let Some(node) = proposal.emptied {
            let tenants = self.layout().tenants(node).filter(|&pod| snapshot.node_of(pod) == Some(node));
            pods.extend(tenants.filter(|&pod| self.is_still_wanted(pod)));
            let is_new = |&pod: &PodId| {
                snapshot.node_of(pod) == Some(node)
                    && due.get(pod).is_none()
                    && snapshot.pod(pod).created >= due.planned_at
            };
            hold_if(pods.iter().any(is_new), || Hold::NodeRefilled).map_err(refused)?;
            hold_if(self.state.scheduler.expected.may_land_on(node), || Hold::Contested).map_err(refused)?;
        }
        let check = |pod: PodId| {
            let Some(origin) = snapshot.node_of(pod) else { return Ok(()) };
            hold_if(!self.context.settings.narrowing.admits(snapshot.pod(pod)), || Hold::NotSelected)?;
            hold_if(!self.turn.step.strategy.selects(snapshot.pod(pod)), || Hold::NotEvictable)?;
            admission::check_pod(self.context, Candidate::new(self.turn, pod, origin))
        };
        pods.into_iter().unique().try_for_each(|pod| check(pod).map_err(|hold| RefusedMove::new(proposal, pod, hold)))
    }

    /// Makes a search's moves as if no others were under way, to see that they still serve their purpose, and takes
    /// them back. Returns the nodes that each pod is to be offered.
    fn rehearse(
        &mut self,
        due: &Due<'_>,
        proposal: &Proposal,
        packing: Option<&mut Packing<'_>>,
    ) -> Result<Vec<(PodId, Offer)>, RefusedMove> {
        if !proposal.is_searched() {
            return Ok(proposal.pods.iter().map(|&pod| (pod, proposal.destinations_of(pod))).collect());
        }
        let earlier_takers = self.takers(proposal);
        let checkpoint = self.state.checkpoint();
        self.state.scheduler.steer(FixedBitSet::new());
        self.state.scheduler.expected = Default::default();
        let make = |planner: &mut Self, candidate: Candidate<'_>| {
            admission::rehearse(planner.context, &mut planner.state, due.as_planned(candidate))
        };
        let offers = self.place_each(proposal, packing, |_, _| None, make).and_then(|offers| {
            self.departing_pods(proposal).into_iter().for_each(|pod| self.state.scheduler.commit(pod, None, false));
            // The plan had room for this one too. The scheduler decides which of the two gets which.
            let was_to_get_room = |&pod: &PodId| {
                let was_pending = self.context.snapshot.pod(pod).created <= due.planned_at;
                proposal.pending.is_some() && was_pending && !earlier_takers.contains(&pod)
            };
            let is_of_use = self.takers(proposal).iter().any(was_to_get_room);
            if is_of_use { Ok(offers) } else { self.check_purpose(proposal).map(|()| offers) }
        });
        self.state.roll_back(checkpoint);
        self.admission.forget_landings();
        offers
    }

    /// For moves that make room: the pods that are on their way out of the same nodes.
    fn departing_pods(&self, proposal: &Proposal) -> Vec<PodId> {
        let snapshot = self.snapshot();
        let nodes = origins(snapshot, proposal.pods.iter().copied()).filter(|_| proposal.pending.is_some());
        nodes.flat_map(|node| self.layout().pods_on(node)).filter(|&pod| !snapshot.stays(pod)).collect()
    }

    fn start_moves(&mut self, due: &Due<'_>, proposal: &Proposal, reason: &str, offers: &[(PodId, Offer)]) {
        for (pod, offer) in offers {
            let Some(candidate) = self.candidate_of(proposal, *pod, offer) else { continue };
            if proposal.emptied.is_some() && due.awaits_a_surge(*pod) {
                self.hold_behind_surge(due, candidate, reason);
                continue;
            }
            let offered = &offer.clone().unwrap_or_default();
            // If it overtook another replacement on the way to the same node, that one could turn elsewhere.
            let may_overtake = offered
                .ones()
                .exactly_one()
                .is_ok_and(|only| self.state.scheduler.expected.may_land_on(NodeId::at(only)));
            if may_overtake && !self.state.is_full() {
                self.hold(candidate, reason, Hold::Contested);
                continue;
            }
            let contested = proposal.packing.map(|(rules, _)| contested_nodes(self, rules, *pod, offered));
            let candidate = Candidate { contested: contested.as_ref(), ..candidate };
            self.accept_one_of([candidate], reason);
            self.note_taints_in_the_way(*pod, offered);
        }
        let holds = || proposal.pods.iter().filter_map(|pod| self.recorder.held.get(pod)).map(|held| &*held.hold);
        let is_active = proposal.pods.iter().any(|&pod| self.has_moved(pod)) || holds().contains(&&Hold::Contested);
        if proposal.is_searched() && (is_active || holds().any(Hold::waits_for_other_moves)) {
            *(if is_active { &mut self.tally.active_commands } else { &mut self.tally.paced_commands }) += 1;
        }
    }

    /// It is checked, so that the surge is not begun for nothing. But it takes no room yet, which would hold others up.
    fn hold_behind_surge(&mut self, due: &Due<'_>, candidate: Candidate<'_>, reason: &str) {
        let hold = self.admission.admit(self.context, &mut self.state, due.as_planned(candidate)).err();
        self.hold(candidate, reason, hold.filter(|hold| *hold != Hold::Contested).unwrap_or(Hold::SurgeFirst));
    }

    fn note_taints_in_the_way(&mut self, pod: PodId, offered: &FixedBitSet) {
        let snapshot = self.snapshot();
        let is_contested = self.recorder.held.get(&pod).is_some_and(|held| *held.hold == Hold::Contested);
        if is_contested && self.tally.in_the_way.is_empty() {
            let tainted = offered.ones().map(NodeId::at).filter(|&node| snapshot.node(node).has_own_taint(STEER_TAINT));
            self.tally.in_the_way = tainted.take(MOST_TAINTS_IN_THE_WAY).collect();
        }
    }
}

/// The nodes that these moves are still to leave, and those that a pod is leaving now.
fn nodes_being_cleared(snapshot: &Snapshot, moves: &[(PodId, NodeId)]) -> FixedBitSet {
    let leaving = snapshot.pods().filter(|&(id, pod)| !snapshot.stays(id) && !pod.is_finished()).map(|(id, _)| id);
    origins(snapshot, moves.iter().map(|&(pod, _)| pod).chain(leaving)).map(NodeId::index).collect()
}

fn reserved(snapshot: &Snapshot, planned: &Move) -> Option<NodeId> {
    snapshot.node_named(&Name::new(planned.landing.nodes.first()?))
}

fn origins(snapshot: &Snapshot, pods: impl Iterator<Item = PodId>) -> impl Iterator<Item = NodeId> {
    pods.filter_map(|pod| snapshot.node_of(pod)).unique()
}
