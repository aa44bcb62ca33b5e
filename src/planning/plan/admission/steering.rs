//! Finds the soft taints that make the scheduler agree to a move that would otherwise be held.

use fixedbitset::FixedBitSet;

use super::landing::{self, Way};
use crate::cluster::snapshot::NodeId;
use crate::planning::plan::command::Landing;
use crate::planning::plan::context::{Candidate, Context};
use crate::planning::plan::hold::{Hold, Unsteerable, hold_if};
use crate::planning::scheduler::{Layout, Question, Scheduler, both, without};

/// How many good nodes are to outscore every other node, in each try. One is enough unless the scheduler samples,
/// or other soft taints shift the scores as ours are added.
const WINNERS: [usize; 6] = [1, 1, 4, 16, 64, usize::MAX];

pub(crate) struct Decision {
    pub(super) way: Way,
    pub landing: Landing,
    /// The node to reserve.
    pub to: Option<NodeId>,
    pub tainted: FixedBitSet,
}

pub(super) fn decide(
    context: &Context<'_>,
    scheduler: &mut Scheduler<'_>,
    candidate: Candidate<'_>,
    way: Way,
) -> Result<Decision, Hold> {
    // A plan has none. Revalidation has those of the moves that are under way.
    let in_force = scheduler.layout().steered.clone();
    let avoided = candidate.avoided.filter(|avoided| !avoided.is_clear());
    // Hundreds of taints are not taken off and put back for one more, if no replacement depends on them.
    let may_add = avoided.is_some() && scheduler.expected.is_empty();
    let is_free = context.settings.steering && (in_force.is_clear() || may_add);
    let mut tainted = in_force.clone();
    if let Some(avoided) = avoided.filter(|_| is_free) {
        tainted.union_with(&without(avoided, scheduler.layout().kept_empty()));
        scheduler.steer(tainted.clone());
    }
    let decision = match landing::decide(context, scheduler, candidate, way) {
        Ok((landing, to)) if !context.settings.steering || to.is_none() => {
            Ok(Decision { way, landing, to, tainted: FixedBitSet::new() })
        }
        Ok((landing, to)) => Ok(Decision { way, landing, to, tainted }),
        Err(hold) if !context.settings.steering || !hold.is_about_scores() => Err(hold),
        Err(_) if !is_free => Err(Hold::Contested),
        Err(hold) => search(context, scheduler, candidate, way, hold, tainted),
    };
    // The taints of avoided nodes would be there anyway. Any other may be what is in the way, and will come off.
    let is_passing = |node: usize| {
        let is_emptied = node != candidate.origin.index() && scheduler.layout().is_kept_empty(NodeId::at(node));
        is_emptied || !avoided.is_some_and(|avoided| avoided.contains(node))
    };
    let is_hemmed_in = |hold: &Hold| hold.depends_on_layout() && is_free && in_force.ones().any(is_passing);
    let decision = decision.map_err(|hold| if is_hemmed_in(&hold) { Hold::Contested } else { hold });
    scheduler.steer(in_force);
    let decision = decision?;
    // The avoided nodes have one taint or the other.
    let mut with_a_taint = decision.tainted.clone();
    avoided.filter(|_| context.settings.steering).into_iter().for_each(|nodes| with_a_taint.union_with(nodes));
    check_karpenter(scheduler.layout(), &with_a_taint, candidate.empties.then_some(candidate.origin))?;
    let diverts_another = || scheduler.expected.may_land_among(&decision.tainted);
    hold_if(is_free && diverts_another(), || Hold::Contested).map(|()| decision)
}

/// Karpenter takes a soft taint for a hard one when it works out whether pods need a new node. It does that for the
/// pods that wait for a node which it is setting up, and for those of a node that it is draining.
fn check_karpenter(layout: &Layout<'_>, steered: &FixedBitSet, emptied: Option<NodeId>) -> Result<(), Hold> {
    if steered.is_clear() && emptied.is_none() {
        return Ok(());
    }
    let snapshot = layout.snapshot();
    let summary = layout.summary();
    let managed =
        summary.nodes_where(Question::IsManagedByKarpenter, |node| snapshot.node(node).is_managed_by_karpenter());
    let mut tainted = both(steered, &managed);
    tainted.extend(emptied.map(NodeId::index).filter(|&node| managed.contains(node)));
    if tainted.is_clear() {
        return Ok(());
    }
    let being_set_up = summary.nodes_where(Question::IsBeingSetUp, |node| snapshot.node(node).is_being_set_up());
    let draining = summary.nodes_where(Question::IsBeingDrained, |node| {
        snapshot.node(node).is_being_removed() && !layout.is_unused(node)
    });
    let busy = tainted.intersection(&being_set_up).next().or_else(|| managed.intersection(&draining).next());
    busy.map_or(Ok(()), |node| Err(Hold::KarpenterAtWork(snapshot.node(NodeId::at(node)).name.clone())))
}

/// Taints more nodes until the move is sound. Those that the command avoids anyway do not count against the limit.
fn search(
    context: &Context<'_>,
    scheduler: &mut Scheduler<'_>,
    candidate: Candidate<'_>,
    way: Way,
    mut hold: Hold,
    mut tainted: FixedBitSet,
) -> Result<Decision, Hold> {
    let unsteered = hold.clone();
    let most = context.settings.max_steering_taints as usize;
    let not_steerable = |cause: Unsteerable| Hold::NotSteerable(Box::new(unsteered.clone()), cause);
    for winners in WINNERS {
        let is_sampled = matches!(hold, Hold::LowOdds(..));
        if winners > 1 && !is_sampled {
            break;
        }
        let Some(rivals) = landing::rivals(context, scheduler, candidate, way, winners) else { return Err(hold) };
        if rivals.is_subset(&tainted) {
            continue;
        }
        tainted.union_with(&rivals);
        let needed = candidate.avoided.map_or(tainted.count_ones(..), |avoided| tainted.difference_count(avoided));
        let obstacle = match scheduler.minds_our_taints(candidate.pod) {
            None => Some(Unsteerable::Scheduler),
            Some(false) => Some(Unsteerable::Tolerated),
            Some(true) => (needed > most).then_some(Unsteerable::TooManyNodes { needed, most }),
        };
        if let Some(obstacle) = obstacle {
            return Err(if is_sampled { hold } else { not_steerable(obstacle) });
        }
        scheduler.steer(tainted.clone());
        hold = match landing::decide(context, scheduler, candidate, way) {
            Ok((landing, to)) => return Ok(Decision { way, landing, to, tainted }),
            Err(hold) if hold.is_about_scores() => hold,
            Err(hold) => return Err(hold),
        };
    }
    Err(if matches!(hold, Hold::LowOdds(..)) { hold } else { not_steerable(Unsteerable::Outweighed) })
}
