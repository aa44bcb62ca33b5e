//! Planning: a plain function from a snapshot and a configuration to a plan.

mod allowance;
pub(crate) mod balance;
mod caution;
mod config;
mod emptying;
mod hints;
mod hold;
pub(crate) mod inquiry;
mod landing;
mod own_pod;
mod planner;
pub(crate) mod prospect;
mod protection;
mod report;
mod strategy;
#[cfg(test)]
mod tests;
mod victims;
mod window;

use std::mem::take;

pub(crate) use balance::Balance;
pub(crate) use caution::is_no_better;
pub(crate) use config::{Config, Limits, Pace, Step};
use foldhash::HashMap;
pub(crate) use hold::Hold;
use itertools::Itertools;
pub(crate) use own_pod::OwnPod;
use planner::Narrowing;
pub use planner::{Planner, Verdict};
pub(crate) use protection::{PriorityThreshold, Protections};
pub(crate) use report::{Eviction, Held, Landing, Outcome, Plan, Subject};
pub use strategy::{Cost, Goal, InvalidArgs, Strategy};
pub(crate) use window::Window;

use crate::model::Time;
use crate::snapshot::{Kind, Snapshot};

/// How often held moves are tried again, while other moves keep changing the layout.
const MOST_RETRIES: usize = 3;

/// Is handed each turn of a step, by its index, and must run it. It lets a caller with a clock time
/// the strategies.
pub(crate) type Observer<'a> = &'a mut dyn FnMut(usize, &mut dyn FnMut());

pub(crate) fn plan(snapshot: &Snapshot, config: &Config) -> Plan {
    observed_plan(snapshot, config, &mut |_, turn| turn())
}

pub(crate) fn observed_plan(snapshot: &Snapshot, config: &Config, observer: Observer<'_>) -> Plan {
    conclude(&mut Planner::new(snapshot, config, None), observer)
}

fn conclude(planner: &mut Planner<'_>, observer: Observer<'_>) -> Plan {
    let (snapshot, config) = (planner.snapshot(), planner.config);
    let (removals, moves): (Vec<_>, Vec<_>) = turns(config).partition(|&(_, goal)| goal == Goal::Remove);
    moves.iter().for_each(|&(step, goal)| observer(step, &mut || planner.run(step, goal)));
    let mut known = 0;
    for _ in 0..MOST_RETRIES {
        if planner.evictions.len() == known {
            break;
        }
        known = planner.evictions.len();
        for &(step, goal) in &moves {
            if planner.reopen(step, goal) {
                observer(step, &mut || planner.run_again(step, goal));
            }
        }
    }
    removals.iter().for_each(|&(step, goal)| observer(step, &mut || planner.run(step, goal)));
    hold_all_outside_windows(planner, config);
    let moved = || planner.evictions.iter().map(|&(pod, _)| pod);
    let balance =
        moved().unique_by(|&pod| snapshot.workload_id(pod)).flat_map(|pod| balance::of(planner.layout(), pod));
    let schedulers = moved().chain(planner.held.keys().copied()).map(|pod| &snapshot.pod(pod).spec.scheduler);
    let assumptions = schedulers.unique().sorted().map(|scheduler| config.schedulers.assumption(scheduler));
    let assumptions = assumptions.chain(config.schedulers.packing_assumption().filter(|_| planner.has_assumed_packing));
    let cautions = planner.caution.notes(snapshot, config).into_iter();
    let notes = cautions.chain(gaps(snapshot, config)).chain(assumptions).chain(planner.notes.iter().cloned().unique());
    Plan {
        format_version: report::FORMAT_VERSION,
        balance: balance.collect(),
        examined: planner.examined(),
        notes: hints::notes(planner).into_iter().chain(notes).collect(),
        evictions: take(&mut planner.evictions).into_iter().map(|(_, eviction)| eviction).collect(),
        held: take(&mut planner.held).into_values().collect(),
        fine: take(&mut planner.fine).into_iter().unique().collect(),
    }
}

/// Which planned moves can be made now.
pub(crate) struct Recheck {
    /// Sound together, at once.
    pub evictions: Vec<Eviction>,
    /// By the pod's UID. A planned move that is in neither list is not wanted any more.
    pub holds: HashMap<Box<str>, Hold>,
    /// It stopped at `most`, so it says nothing about the other moves.
    pub is_cut_short: bool,
}

/// Runs the strategies again on fresh data, with only their planned victims to choose from. Unlike
/// a plan, it counts every move against the pace and the budgets, and frees no room.
pub(crate) fn recheck<'a>(
    snapshot: &Snapshot,
    config: &Config,
    planned: impl Iterator<Item = &'a Eviction>,
    planned_at: Time,
    most: usize,
) -> Recheck {
    let steps: HashMap<&str, usize> = planned.map(|eviction| (&*eviction.victim.uid, eviction.step)).collect();
    let victims = snapshot.pods().filter_map(|(id, pod)| Some((id, *steps.get(&*pod.uid)?))).collect();
    let mut planner = Planner::new(snapshot, config, Some(Narrowing { victims, most, planned_at }));
    for (step, goal) in turns(config).filter(|(step, _)| steps.values().contains(step)) {
        planner.run(step, goal);
    }
    hold_all_outside_windows(&mut planner, config);
    Recheck {
        is_cut_short: planner.is_full(),
        evictions: planner.evictions.into_iter().map(|(_, eviction)| eviction).collect(),
        holds: planner.held.into_iter().map(|(pod, held)| (snapshot.pod(pod).uid.clone(), held.hold)).collect(),
    }
}

/// The moves are planned first, so that a dry run outside the windows still names them exactly.
fn hold_all_outside_windows(planner: &mut Planner<'_>, config: &Config) {
    let snapshot = planner.snapshot();
    if !config.windows.is_empty() {
        // Windows open and close on the minute.
        snapshot.expect_change_at((snapshot.now / 60 + 1) * 60);
    }
    if !config.is_open_at(snapshot.now) {
        let planned = planner.evictions.drain(..);
        planner.held.extend(planned.map(|(pod, eviction)| (pod, Held::new(eviction.subject, Hold::OutsideWindow))));
    }
}

fn turns(config: &Config) -> impl Iterator<Item = (usize, Goal)> {
    Goal::RUN_ORDER.into_iter().flat_map(|goal| {
        config.steps.iter().positions(move |step| step.strategy.goals().contains(&goal)).map(move |step| (step, goal))
    })
}

/// What the plan did not see.
fn gaps(snapshot: &Snapshot, config: &Config) -> Vec<String> {
    let mut gaps = Vec::new();
    if config.steps.is_empty() {
        gaps.push("The policy enables no strategy.".to_owned());
    }
    let left_out = snapshot.nodes().filter(|(_, node)| !config.node_selector.matches(&node.labels)).count();
    if left_out > 0 {
        gaps.push(format!("The policy's nodeSelector leaves out {left_out} of {} nodes.", snapshot.nodes().len()));
    }
    let left_out = snapshot.nodes().filter(|(_, node)| !config.node_roles.admit(node)).count();
    if left_out > 0 {
        gaps.push(format!("The policy's nodeRoles leave out {left_out} of {} nodes.", snapshot.nodes().len()));
    }
    let absent = config.node_roles.absent(snapshot.nodes().map(|(_, node)| node));
    gaps.extend(absent.map(|role| format!("The policy's nodeRoles name {role}, and no node has that role.")));
    let unbound = snapshot.pods().filter(|(_, pod)| pod.node.is_none() && pod.deleted.is_none()).count();
    if unbound > 0 {
        gaps.push(format!("Pods without a node are not examined, and there are {unbound}."));
    }
    let unread = snapshot.objects.unread_kinds().into_iter().map(Kind::resource).join(", ");
    if !unread.is_empty() {
        gaps.push(format!("Planned without {unread}. What they would tell is inferred from the pods, or is unknown."));
    }
    gaps.extend(snapshot.objects.usage.problems.iter().map(|problem| format!("Usage is unknown: {problem}.")));
    for kind in Kind::planned() {
        for (key, remains) in snapshot.objects.unreadable(kind) {
            let node = remains.node.as_deref().or((kind == Kind::Node).then_some(&key.name));
            let effect = node.map(|node| format!(" Node {node} is unknown, and no destination.")).unwrap_or_default();
            gaps.push(format!("{kind} {key} could not be read: {}.{effect}", remains.cause));
        }
    }
    gaps
}
