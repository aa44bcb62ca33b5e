//! What may be disturbed, and how: every check between a proposal and a move.

mod caution;
mod disruption;
mod judge;
mod landing;
mod steering;
mod surge;
#[cfg(test)]
mod tests;

pub(super) use caution::check_settled;
pub(super) use disruption::spent_budget;
use foldhash::HashMap;
use landing::Way;
pub(super) use steering::Decision;
pub(crate) use surge::{check_eligible as check_surgeable, is_only_off as is_surge_only_off};

use super::command::{Method, Move};
use super::context::{Candidate, Context};
use super::goal::Goal;
use super::hold::{Hold, hold_if};
use super::protection::Protections;
use super::state::{Counter, State};
use crate::cluster::model::{Labels, Name, Shared, Spec, Surge};
use crate::cluster::snapshot::{Health, NodeId, PodId, WorkloadId};

/// How often a surge is tried where the scheduler's sample may miss every good node.
const SURGE_ATTEMPTS: u32 = 8;

/// What replicas must share for one's landing to stand for the other's.
type ReplicaKey<'a> = (WorkloadId, NodeId, &'a Shared<Spec>, &'a Labels, &'a [Name], bool, Option<PodId>);

/// Runs the checks, and caches their answers for a pod's replicas.
#[derive(Default)]
pub(super) struct Admission<'a> {
    health: HashMap<WorkloadId, Health>,
    refused: HashMap<(ReplicaKey<'a>, Way), Hold>,
    /// Pods that only the cycle's limits hold.
    over_limit: HashMap<ReplicaKey<'a>, Hold>,
}

/// Whether the pod may go at all, wherever it would land.
pub(super) fn check_pod(context: &Context<'_>, candidate: Candidate<'_>) -> Result<(), Hold> {
    let Context { snapshot, settings, .. } = *context;
    let is_migrating = settings.background_evictions && snapshot.pod(candidate.pod).marks.eviction_in_progress;
    hold_if(is_migrating, || Hold::EvictionInProgress)?;
    let check = if candidate.turn.is_eviction_guard() { Protections::check_unwaivable } else { Protections::check };
    check(&candidate.turn.step.protections, snapshot, settings, candidate.pod)?;
    check_terms(context, candidate)?;
    caution::check(context, candidate)
}

fn check_terms(Context { snapshot, settings, .. }: &Context<'_>, candidate: Candidate<'_>) -> Result<(), Hold> {
    let terms = snapshot.terms_of(candidate.pod);
    if terms.all().any(|terms| !terms.windows.is_empty()) {
        snapshot.expect_change_next_minute();
    }
    settings.check_terms(terms, &candidate.turn.step.name, snapshot.now)
}

/// Makes a planned move in the layout if it has a landing. Its workload may not be ready for it yet.
pub(super) fn rehearse(context: &Context<'_>, state: &mut State<'_>, candidate: Candidate<'_>) -> Result<(), Hold> {
    let surging = Way { method: Method::Surge, attempts: SURGE_ATTEMPTS };
    let way = if candidate.is_planned_surge { surging } else { Way::once(plain(context, candidate.pod)) };
    let may_become_a_surge = || {
        way != surging
            && may_surge_against_odds(context, candidate)
            && surge::check_eligible(context.snapshot, candidate.pod).is_ok()
    };
    let decision = match steering::decide(context, &mut state.scheduler, candidate, way) {
        Err(Hold::LowOdds(..)) if may_become_a_surge() => {
            steering::decide(context, &mut state.scheduler, candidate, surging)
        }
        decided => decided,
    }?;
    state.scheduler.commit(candidate.pod, decision.to, false);
    Ok(())
}

impl<'a> Admission<'a> {
    /// For when the layout or the turn changes.
    pub(super) fn forget_landings(&mut self) {
        self.refused.clear();
        self.over_limit.clear();
    }

    pub(super) fn admit(
        &mut self,
        context: &Context<'a>,
        state: &mut State<'_>,
        candidate: Candidate<'_>,
    ) -> Result<Decision, Hold> {
        check_pod(context, candidate)?;
        let key = replica_key(context, candidate);
        if let Some(hold) = self.over_limit.get(&key) {
            return Err(hold.clone());
        }
        let decision = self.decide(context, state, candidate)?;
        // Limits come last, so that they are blamed only for pods that could otherwise go.
        disruption::check_limits(context, state, candidate)
            .inspect_err(|hold| _ = self.over_limit.insert(key, hold.clone()))?;
        Ok(decision)
    }

    /// For one of several moves, after [`Self::check_jointly`]. The cycle's limits are left to [`Self::admit`].
    pub(super) fn admit_jointly(
        &mut self,
        context: &Context<'a>,
        state: &mut State<'_>,
        candidate: Candidate<'_>,
    ) -> Result<Decision, Hold> {
        let decision = self.decide(context, state, candidate)?;
        check_unspent(context, candidate.pod, decision.way.method)?;
        Ok(decision)
    }

    /// What would hold the pod as one of several moves, wherever it landed.
    pub(super) fn check_jointly(
        &mut self,
        context: &Context<'_>,
        state: &State<'_>,
        candidate: Candidate<'_>,
    ) -> Result<(), Hold> {
        let health = self.health(context, state, context.snapshot.workload_id(candidate.pod));
        let surge =
            surge::is_wanted(context, candidate, health).then(|| surge::check(context, state, candidate.pod, health));
        let method = match surge {
            Some(Ok(())) => Method::Surge,
            _ if surge::is_the_only_way(context, candidate, health) => {
                self.check_other_replicas(context, state, candidate)?;
                return surge.unwrap_or_else(|| Err(surge::unwanted(context, candidate.pod)));
            }
            _ => self.check_availability(context, state, candidate).map(|()| Method::Evict)?,
        };
        check_unspent(context, candidate.pod, method)?;
        landing::check_replaceable(context, &state.scheduler, candidate).map(drop)
    }

    /// The hold that decided, and those that would if it were lifted.
    pub(super) fn every_hold(
        &mut self,
        context: &Context<'_>,
        state: &mut State<'_>,
        candidate: Candidate<'_>,
        first: &Hold,
    ) -> Vec<Hold> {
        let health = self.health(context, state, context.snapshot.workload_id(candidate.pod));
        let mut others = candidate.turn.step.protections.all(context.snapshot, context.settings, candidate.pod);
        others.extend(check_terms(context, candidate).err().filter(|hold| !others.contains(hold)));
        others.extend(caution::check(context, candidate).err());
        let surge =
            surge::is_wanted(context, candidate, health).then(|| surge::check(context, state, candidate.pod, health));
        let method = if surge == Some(Ok(())) { Method::Surge } else { plain(context, candidate.pod) };
        let availability = self.check_availability(context, state, candidate).err();
        if method != Method::Surge && (availability.is_some() || surge::is_the_only_way(context, candidate, health)) {
            others.extend(availability);
            others.extend(surge.and_then(Result::err).filter(|hold| !others.contains(hold)));
        }
        if !first.depends_on_layout() {
            others.extend(steering::decide(context, &mut state.scheduler, candidate, Way::once(method)).err());
        }
        others.retain(|other| other != first);
        others.insert(0, first.clone());
        others
    }

    /// Chooses between a surge and a plain eviction.
    fn decide(
        &mut self,
        context: &Context<'a>,
        state: &mut State<'_>,
        candidate: Candidate<'_>,
    ) -> Result<Decision, Hold> {
        let pod = candidate.pod;
        let health = self.health(context, state, context.snapshot.workload_id(candidate.pod));
        if candidate.turn.is_eviction_guard() {
            return self.surge(context, state, candidate, health);
        }
        let evicting = Way::once(plain(context, pod));
        let unsurged = match surge::is_wanted(context, candidate, health) {
            true => match self.surge(context, state, candidate, health) {
                Err(hold) if !hold.waits_for_other_moves() && !candidate.is_planned_surge => Some(hold),
                decided => return decided,
            },
            false => None,
        };
        if surge::is_the_only_way(context, candidate, health) {
            // If the pod also has no landing, report that: it is the more useful cause.
            self.land(context, state, candidate, evicting)?;
            self.check_other_replicas(context, state, candidate)?;
            return Err(unsurged.unwrap_or_else(|| surge::unwanted(context, pod)));
        }
        if let Err(hold) = self.check_availability(context, state, candidate) {
            return Err(match unsurged.filter(Hold::depends_on_layout) {
                Some(Hold::SurgeNoRoom(nodes, _)) => Hold::SurgeNoRoom(nodes, false),
                unsurged => unsurged.unwrap_or(hold),
            });
        }
        self.land(context, state, candidate, evicting).or_else(|hold| match hold {
            Hold::LowOdds(..) if may_surge_against_odds(context, candidate) => {
                let surged = self.surge(context, state, candidate, health);
                surged.map_err(|other| if other.waits_for_other_moves() { other } else { hold })
            }
            hold => Err(hold),
        })
    }

    /// No taint widens the scheduler's sample. But a surge that lands badly can be undone and tried again.
    fn surge(
        &mut self,
        context: &Context<'a>,
        state: &mut State<'_>,
        candidate: Candidate<'_>,
        health: Health,
    ) -> Result<Decision, Hold> {
        surge::check(context, state, candidate.pod, health)?;
        // With its own taints on, low odds look like a contest. It would wait for those to come off, and ask again.
        let needs_attempts = |hold: &Hold| match hold {
            Hold::LowOdds(..) => context.settings.steering,
            hold => *hold == Hold::Contested && candidate.planned_attempts == SURGE_ATTEMPTS,
        };
        match self.land(context, state, candidate, Way::once(Method::Surge)) {
            Err(hold) if needs_attempts(&hold) => {
                self.land(context, state, candidate, Way { method: Method::Surge, attempts: SURGE_ATTEMPTS })
            }
            decided => decided,
        }
    }

    fn land(
        &mut self,
        context: &Context<'a>,
        state: &mut State<'_>,
        candidate: Candidate<'_>,
        way: Way,
    ) -> Result<Decision, Hold> {
        let key = (replica_key(context, candidate), way);
        if let Some(hold) = self.refused.get(&key) {
            return Err(hold.clone());
        }
        let decision = steering::decide(context, &mut state.scheduler, candidate, way);
        decision.inspect_err(|hold| _ = self.refused.insert(key, hold.clone()))
    }

    fn check_availability(
        &mut self,
        context: &Context<'_>,
        state: &State<'_>,
        candidate: Candidate<'_>,
    ) -> Result<(), Hold> {
        let snapshot = context.snapshot;
        let health = self.health(context, state, snapshot.workload_id(candidate.pod));
        let whole = snapshot.workload_of(candidate.pod).whole;
        let of_owner = whole.map(|whole| (&snapshot.workload(whole).owner, self.health(context, state, whole)));
        disruption::check_availability(context, state, candidate, health, of_owner).map_err(|hold| match hold {
            Hold::Budget(name, _) if candidate.turn.goal != Goal::Remove => {
                Hold::Budget(name, surge::is_only_off(snapshot, context.settings, candidate.pod))
            }
            hold => hold,
        })
    }

    /// A pod that is the last ready one only until the others are up has to wait, and needs no surge.
    fn check_other_replicas(
        &mut self,
        context: &Context<'_>,
        state: &State<'_>,
        candidate: Candidate<'_>,
    ) -> Result<(), Hold> {
        match self.check_availability(context, state, candidate) {
            Err(hold @ (Hold::Pace { .. } | Hold::LastReadyReplica)) => Err(hold),
            _ => Ok(()),
        }
    }

    /// With the accepted moves that are down at the same time.
    fn health(&mut self, context: &Context<'_>, state: &State<'_>, workload: WorkloadId) -> Health {
        let snapshot = context.snapshot;
        let health = *self.health.entry(workload).or_insert_with(|| snapshot.workload(workload).health(snapshot));
        let down = state.count(&Counter::Workload(workload));
        Health { ready: health.ready.saturating_sub(down), disrupted: health.disrupted + down, ..health }
    }

    /// For a move that takes its workload's only ready replica down: whether a surge could be made instead.
    pub(super) fn surge_instead(
        &mut self,
        context: &Context<'a>,
        state: &mut State<'_>,
        candidate: Candidate<'_>,
        order: &Move,
    ) -> Option<Result<(), Box<Hold>>> {
        let health = self.health(context, state, context.snapshot.workload_id(candidate.pod));
        let applies = order.downtime && order.victim.is_ready() && candidate.turn.goal != Goal::Remove;
        applies.then(|| self.surge(context, state, candidate, health).map(drop).map_err(Box::new))
    }

    pub(super) fn order(
        &mut self,
        context: &Context<'a>,
        state: &State<'_>,
        candidate: Candidate<'_>,
        decision: Decision,
        reason: &str,
    ) -> (Move, Option<NodeId>) {
        let Decision { way: Way { method, attempts }, landing, to, tainted } = decision;
        let snapshot = context.snapshot;
        let health = self.health(context, state, snapshot.workload_id(candidate.pod));
        let victim = snapshot.shared_pod(candidate.pod);
        let is_last_ready = victim.is_ready() && method == Method::Evict && health.ready == 1;
        let loses_volumes = !victim.is_finished() && method != Method::Migrate;
        let order = Move {
            subject: context.subject(candidate, reason),
            workload: snapshot.workload_of(candidate.pod).owner.clone(),
            owner: snapshot.workload_of(candidate.pod).whole.map(|whole| snapshot.workload(whole).owner.clone()),
            step: candidate.turn.index,
            method,
            attempts,
            steering: tainted.ones().map(|node| snapshot.node(NodeId::at(node)).name.clone()).collect(),
            empties: candidate.empties,
            floors: candidate.guard.map(|guard| guard.floors),
            landing,
            downtime: is_last_ready || disruption::prolongs_downtime(context, candidate, health),
            lost_volumes: if loses_volumes { context.settings.local_data(snapshot, candidate.pod) } else { Vec::new() },
            budget: disruption::budget(context, candidate.pod).ok().flatten().map(|budget| budget.name.to_string()),
            victim,
            makes_room_for: None,
            terms: None,
            destinations: None,
            surge_instead: None,
            no_better_nodes: None,
        };
        (order, to)
    }
}

fn may_surge_against_odds(context: &Context<'_>, candidate: Candidate<'_>) -> bool {
    context.settings.steering && surge::mode(context, candidate) != Surge::Never
}

fn plain(context: &Context<'_>, pod: PodId) -> Method {
    if context.settings.migrates(context.snapshot.pod(pod)) { Method::Migrate } else { Method::Evict }
}

/// A budget that is spent may stay so, which would leave a command half done. A surge opens one that is only strict.
fn check_unspent(context: &Context<'_>, pod: PodId, method: Method) -> Result<(), Hold> {
    let spent = spent_budget(context, pod).filter(|budget| method != Method::Surge || !budget.is_closed());
    spent.map_or(Ok(()), |budget| Err(Hold::BudgetSpent(budget.name.clone())))
}

fn replica_key<'a>(context: &Context<'a>, candidate: Candidate<'_>) -> ReplicaKey<'a> {
    let snapshot = context.snapshot;
    let Candidate { pod: id, origin, .. } = candidate;
    let pod = snapshot.pod(id);
    // A resize, measured usage, a destination or a strategy can tell replicas apart.
    let is_distinct = pod.placed_by_operator
        || pod.footprint != pod.spec.demand
        || !pod.spec.ephemeral_volumes.is_empty()
        || candidate.destinations.is_some()
        || snapshot.objects.usage.measured(pod).is_some()
        || context.steps.iter().any(|step| !step.strategy.depends_on_templates_alone());
    (snapshot.workload_id(id), origin, &pod.spec, &pod.labels, &pod.claims, pod.is_ready(), is_distinct.then_some(id))
}
