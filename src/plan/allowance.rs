//! How much disruption is left: budgets, each workload's pace, and the cycle's limits.

use std::hash::Hash;

use foldhash::HashMap;
use itertools::Itertools;

use super::hold::{Hold, hold_if};
use super::{Config, Goal};
use crate::model::{Budget, Name, Phase, Pod};
use crate::snapshot::{Health, NodeId, PodId, Snapshot, WorkloadId};

pub(super) struct Allowance<'a> {
    snapshot: &'a Snapshot,
    config: &'a Config,
    /// The moves are all made at once, so each counts against the next one's budget and pace. A
    /// plan's moves are spread over the cycle, and do not.
    simultaneous: bool,
    health: HashMap<WorkloadId, Health>,
    charged: HashMap<(&'a Name, &'a Name), u32>,
    by_node: HashMap<NodeId, u32>,
    by_namespace: HashMap<&'a Name, u32>,
    total: u32,
}

impl<'a> Allowance<'a> {
    pub(super) fn new(snapshot: &'a Snapshot, config: &'a Config, simultaneous: bool) -> Self {
        let mut allowance = Self {
            snapshot,
            config,
            simultaneous,
            health: HashMap::default(),
            charged: HashMap::default(),
            by_node: HashMap::default(),
            by_namespace: HashMap::default(),
            total: 0,
        };
        let migrating = snapshot
            .pods()
            .filter(|(_, pod)| config.background_evictions && pod.marks.eviction_in_progress && pod.is_live());
        for (pod, node) in migrating.filter_map(|(id, pod)| Some((pod, snapshot.node_of(id)?))) {
            allowance.count(pod, node);
        }
        allowance
    }

    fn count(&mut self, pod: &'a Pod, node: NodeId) {
        self.total += 1;
        *self.by_node.entry(node).or_default() += 1;
        *self.by_namespace.entry(&pod.namespace).or_default() += 1;
    }

    pub(super) fn health(&mut self, pod: PodId) -> &mut Health {
        let snapshot = self.snapshot;
        self.health.entry(snapshot.workload_id(pod)).or_insert_with(|| snapshot.workload_of(pod).health(snapshot))
    }

    /// Whether the pod's workload and budget can do without it.
    pub(super) fn check_availability(&mut self, id: PodId, goal: Goal) -> Result<(), Hold> {
        let pod = self.snapshot.pod(id);
        let health = *self.health(id);
        hold_if(health.rolling_out && goal != Goal::Remove, || Hold::RollingOut)?;
        let budget = self.budget(id)?;
        if !pod.is_ready() {
            return Ok(());
        }
        let (disrupted, allowance) = (health.disrupted, self.config.pace.allowance(health.replicas));
        hold_if(disrupted >= allowance, || Hold::Pace { disrupted, allowance })?;
        let live = self.snapshot.workload_of(id).pods.iter().filter(|&&other| self.snapshot.pod(other).is_live());
        let others_are_down = || health.replicas > 1 || disrupted > 0 || live.count() > 1;
        hold_if(health.ready <= 1 && others_are_down(), || Hold::LastReadyReplica)?;
        budget.map_or(Ok(()), |budget| {
            hold_if(budget.is_closed(), || Hold::Budget(budget.name.clone()))?;
            let spent = used(&self.charged, &(&budget.namespace, &budget.name)) >= budget.allowed;
            hold_if(self.simultaneous && spent, || Hold::BudgetSpent(budget.name.clone()))
        })
    }

    /// The one budget that the API would consult.
    pub(super) fn budget(&self, id: PodId) -> Result<Option<&'a Budget>, Hold> {
        let pod = self.snapshot.pod(id);
        if !is_subject_to_budgets(pod) || self.config.migrates(pod) {
            return Ok(None);
        }
        if let Some(name) = &self.snapshot.namespace_of(id).unreadable_budget {
            return Err(Hold::UnreadableBudget(name.to_string()));
        }
        let budgets = self.snapshot.budgets_of(pod).at_most_one();
        budgets.map_err(|all| Hold::OverlappingBudgets(all.map(|budget| &budget.name).join(" and ")))
    }

    /// The pod's budget, if that has nothing left for a ready pod just now.
    pub(super) fn spent_budget(&self, pod: PodId) -> Option<&'a Budget> {
        self.budget(pod).ok().flatten().filter(|budget| budget.allowed == 0 && self.snapshot.pod(pod).is_ready())
    }

    pub(super) fn check_limits(&self, pod: PodId, node: NodeId) -> Result<(), Hold> {
        let limits = self.config.limits;
        let check = |limit: Option<u32>, used: u32, hold: fn(u32) -> Hold| {
            limit.map_or(Ok(()), |limit| hold_if(used >= limit, || hold(limit)))
        };
        check(limits.total, self.total, Hold::TotalLimit)?;
        check(
            limits.per_namespace,
            used(&self.by_namespace, &&self.snapshot.pod(pod).namespace),
            Hold::NamespaceLimit,
        )?;
        check(limits.per_node, used(&self.by_node, &node), Hold::NodeLimit)
    }

    pub(super) fn spend(&mut self, id: PodId, node: NodeId) {
        let pod = self.snapshot.pod(id);
        self.count(pod, node);
        if self.simultaneous && pod.is_ready() {
            let health = self.health(id);
            health.disrupted += 1;
            health.ready -= 1;
            if let Ok(Some(budget)) = self.budget(id) {
                *self.charged.entry((&budget.namespace, &budget.name)).or_default() += 1;
            }
        }
    }
}

fn is_subject_to_budgets(pod: &Pod) -> bool {
    pod.phase != Phase::Pending && !pod.is_finished()
}

fn used<K: Eq + Hash>(counts: &HashMap<K, u32>, key: &K) -> u32 {
    counts.get(key).copied().unwrap_or(0)
}
