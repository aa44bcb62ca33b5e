//! The planner: the only way from a strategy's wish to a move.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use fixedbitset::FixedBitSet;
use foldhash::HashMap;

use super::allowance::Allowance;
use super::hold::{Hold, hold_if};
use super::landing::{self, Proposal};
use super::report::{Eviction, Examined, Fine, Held, Landing, Subject};
use super::{Config, Goal, Step};
use crate::model::{Labels, Name, Shared, Spec};
use crate::scheduler::{Layout, Scheduler};
use crate::snapshot::{NodeId, PodId, Snapshot, WorkloadId};

/// The planner's answer to a proposal. A refusal's reason goes into the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Verdict {
    /// This pod will be evicted, and the [`Layout`] already shows its replacement.
    Accepted(PodId),
    /// Nothing changed.
    Refused,
}

/// Narrows a planner to the victims of an earlier plan.
pub(super) struct Narrowing {
    /// The step that planned each.
    pub victims: HashMap<PodId, usize>,
    pub most: usize,
}

/// What replicas must share for one's landing to stand for the other's.
type Likeness<'a> = (WorkloadId, NodeId, &'a Shared<Spec>, &'a Labels, &'a [Name], bool);

/// Takes a strategy's proposals, one at a time, and answers each at once.
#[non_exhaustive]
pub struct Planner<'a> {
    snapshot: &'a Snapshot,
    config: &'a Config,
    scheduler: Scheduler<'a>,
    allowance: Allowance<'a>,
    narrowing: Option<Narrowing>,
    examined_nodes: FixedBitSet,
    moved: FixedBitSet,
    /// The index of the running step, and its goal.
    running: (usize, Goal),
    /// Landings refused since the layout or the running step last changed.
    refused: HashMap<Likeness<'a>, Hold>,
    pub(super) evictions: Vec<(PodId, Eviction)>,
    pub(super) held: BTreeMap<PodId, Held>,
    pub(super) fine: Vec<Fine>,
    pub(super) notes: Vec<String>,
}

impl<'a> Planner<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, config: &'a Config, narrowing: Option<Narrowing>) -> Self {
        let selected = snapshot.nodes().filter(|(_, node)| config.node_selector.matches(&node.labels));
        Self {
            snapshot,
            config,
            scheduler: Scheduler::new(snapshot, &config.schedulers),
            allowance: Allowance::new(snapshot, config, narrowing.is_some()),
            narrowing,
            examined_nodes: selected.map(|(id, _)| id.index()).collect(),
            moved: FixedBitSet::with_capacity(snapshot.pods().len()),
            running: (0, Goal::Remove),
            refused: HashMap::default(),
            evictions: Vec::new(),
            held: BTreeMap::new(),
            fine: Vec::new(),
            notes: Vec::new(),
        }
    }

    pub(super) fn run(&mut self, step: usize, goal: Goal) {
        self.running = (step, goal);
        self.refused.clear();
        self.step().strategy.propose(goal, self);
    }

    fn step(&self) -> &'a Step {
        &self.config.steps[self.running.0]
    }

    /// The cluster before any move.
    pub fn snapshot(&self) -> &'a Snapshot {
        self.snapshot
    }

    /// The cluster after the moves accepted so far.
    pub fn layout(&self) -> &Layout<'a> {
        self.scheduler.layout()
    }

    /// The pods that the strategy may propose, each with its node: those that it selects, on the
    /// nodes that the policy selects, and not already leaving. Only [`Goal::Remove`] gets finished
    /// pods. Protected pods are included, so that the plan can say what holds them.
    pub fn pods(&self) -> Vec<(PodId, NodeId)> {
        self.snapshot.pods().filter_map(|(pod, _)| Some((pod, self.origin(pod)?))).collect()
    }

    /// The pod's node, if it is one of [`Self::pods`].
    pub(crate) fn origin(&self, id: PodId) -> Option<NodeId> {
        let (pod, (step, goal)) = (self.snapshot.pod(id), self.running);
        self.snapshot.node_of(id).filter(|node| {
            self.narrowing.as_ref().is_none_or(|narrowing| narrowing.victims.get(&id) == Some(&step))
                && self.examined_nodes.contains(node.index())
                && !self.moved.contains(id.index())
                && pod.deleted.is_none()
                && (goal == Goal::Remove || !pod.is_finished())
                && self.step().strategy.selects(pod)
        })
    }

    /// A sort key that puts the pods whose eviction hurts least first. Use it among victims that are
    /// equally useful.
    pub fn harm(&self, id: PodId) -> impl Ord + use<> {
        let pod = self.snapshot.pod(id);
        let is_alone = self.snapshot.workload_of(id).pods.len() == 1;
        let marks = &pod.marks;
        (
            marks.prefer_no_eviction,
            pod.is_ready(),
            is_alone,
            pod.spec.priority,
            pod.qos,
            marks.deletion_cost,
            Reverse(pod.created),
            id,
        )
    }

    /// Asks to evict one of [`Self::pods`]. The reason says what is wrong with where it is.
    pub fn propose(&mut self, pod: PodId, reason: &str) -> Verdict {
        self.propose_one_of([pod], reason)
    }

    /// Asks to evict the first of these pods that can go. They are reported as held back only if
    /// none can.
    pub fn propose_one_of(&mut self, pods: impl IntoIterator<Item = PodId>, reason: &str) -> Verdict {
        if self.is_full() {
            return Verdict::Refused;
        }
        let mut holds = Vec::new();
        for pod in pods {
            let Some(origin) = self.origin(pod) else { continue };
            match self.judge(pod, origin) {
                Ok((landing, to)) => {
                    self.accept(pod, origin, landing, to, reason);
                    return Verdict::Accepted(pod);
                }
                Err(hold) => {
                    let holds_all = matches!(hold, Hold::TotalLimit(_));
                    holds.push((pod, origin, hold));
                    if holds_all {
                        break;
                    }
                }
            }
        }
        for (pod, origin, hold) in holds {
            let subject = self.subject(pod, origin, reason);
            self.held.entry(pod).or_insert_with(|| Held::new(subject, hold));
        }
        Verdict::Refused
    }

    /// Records that the pod's workload was examined and needs no move, and why not.
    pub fn report_fine(&mut self, pod: PodId, detail: &str) {
        let (workload, step) = (self.snapshot.workload_of(pod), self.step());
        self.fine.push(Fine {
            namespace: workload.namespace.to_string(),
            workload: workload.owner.to_string(),
            profile: step.profile.clone(),
            strategy: step.name.clone(),
            detail: detail.to_owned(),
        });
    }

    /// Records something wrong with the pod's workload that the policy does not act on.
    pub(crate) fn advise(&mut self, pod: PodId, advice: &str) {
        let workload = self.snapshot.workload_of(pod);
        self.notes.push(format!("{} in {}: {advice}", workload.owner, workload.namespace));
    }

    /// Whether a narrowed planner has as many moves as were asked for.
    pub(super) fn is_full(&self) -> bool {
        self.narrowing.as_ref().is_some_and(|narrowing| self.evictions.len() >= narrowing.most)
    }

    /// How many running pods a step looks at, and how many the policy's selectors keep from it.
    pub(super) fn examined(&self, step: &Step) -> Examined {
        let running = self.snapshot.pods().filter(|(_, pod)| pod.is_live());
        let mut examined =
            Examined { profile: step.profile.clone(), strategy: step.name.clone(), pods: 0, pods_left_out: 0 };
        for (pod, node) in running.filter_map(|(id, pod)| Some((pod, self.snapshot.node_of(id)?))) {
            let is_examined = self.examined_nodes.contains(node.index()) && step.strategy.selects(pod);
            *(if is_examined { &mut examined.pods } else { &mut examined.pods_left_out }) += 1;
        }
        examined
    }

    fn judge(&mut self, id: PodId, origin: NodeId) -> Result<(Landing, Option<NodeId>), Hold> {
        let (snapshot, config, step, goal) = (self.snapshot, self.config, self.step(), self.running.1);
        let pod = snapshot.pod(id);
        step.protections.check(snapshot, config, id)?;
        hold_if(goal > Goal::Restart && !snapshot.node(origin).ready, || Hold::NodeNotReady)?;
        hold_if(goal.is_optional() && pod.spec.runs_to_completion && !pod.marks.evict, || Hold::RunsToCompletion)?;
        self.allowance.check_availability(id, goal)?;

        let likeness = (snapshot.workload_id(id), origin, &pod.spec, &pod.labels, &*pod.claims, pod.is_ready());
        if let Some(hold) = self.refused.get(&likeness) {
            return Err(hold.clone());
        }
        let proposal = Proposal { config, step, goal, pod: id, origin };
        // Limits come last, so that they are blamed only for pods that could otherwise go.
        let decision = landing::decide(&mut self.scheduler, proposal)
            .and_then(|decision| self.allowance.check_limits(id, origin).map(|()| decision));
        decision.inspect_err(|hold| {
            self.refused.insert(likeness, hold.clone());
        })
    }

    fn accept(&mut self, pod: PodId, origin: NodeId, landing: Landing, to: Option<NodeId>, reason: &str) {
        let victim = self.snapshot.shared_pod(pod);
        let eviction = Eviction {
            subject: self.subject(pod, origin, reason),
            landing,
            downtime: victim.is_ready() && self.allowance.health(pod).ready == 1,
            budget: self.allowance.budget(pod).ok().flatten().map(|budget| budget.name.to_string()),
            step: self.running.0,
            victim,
        };
        self.allowance.spend(pod, origin);
        self.scheduler.commit(pod, to, self.narrowing.is_some());
        self.moved.insert(pod.index());
        self.refused.clear();
        self.held.remove(&pod);
        self.evictions.push((pod, eviction));
    }

    fn subject(&self, id: PodId, origin: NodeId, reason: &str) -> Subject {
        let (pod, step) = (self.snapshot.pod(id), self.step());
        Subject {
            namespace: pod.namespace.to_string(),
            pod: pod.name.to_string(),
            node: self.snapshot.node(origin).name.to_string(),
            workload: self.snapshot.workload_of(id).owner.to_string(),
            profile: step.profile.clone(),
            strategy: step.name.clone(),
            goal: self.running.1,
            reason: reason.to_owned(),
        }
    }
}
