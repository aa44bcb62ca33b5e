//! Pods leave a tainted node, and their service stays up.

use std::time::Duration;

use crate::harness::{Cluster, Node, Rebalancer, Role, Workload};
use crate::policy::TAINTS;

/// Replacements take a while, so that an evictor that does not wait for them is caught with two replicas down.
fn cluster(workloads: impl IntoIterator<Item = Workload>) -> Cluster {
    let cluster = Cluster::new([Node::new("old").tainted(), Node::new("new")], workloads);
    cluster.kubelets.ready_after(Duration::from_secs(1));
    cluster
}

#[test]
fn one_run_drains_a_node_behind_a_budget_and_leaves_overlapping_budgets_alone() {
    let cluster = cluster([
        Workload::deployment("web", &["old"; 4]).budget("web", 1),
        Workload::deployment("ledger", &["old"; 2]).budget("ledger", 1).budget("ledger-again", 1),
    ]);
    let user = cluster.user(Role::complete());
    let plan = Rebalancer::plan(TAINTS).user(&user).run().exits(0);
    assert!(plan.holds("ledger", "OverlappingBudgets"), "{plan}");

    Rebalancer::once(TAINTS).user(&user).run().exits(0);

    assert_eq!(cluster.placement("web"), ["new"; 4]);
    assert_eq!(cluster.kubelets.fewest_ready("web"), 3);
    assert_eq!(cluster.placement("ledger"), ["old"; 2]);
    for pod in cluster.kubelets.terminated() {
        assert!(cluster.has_event(&pod.name, "RemovePodsViolatingNodeTaints"), "no Event on {}", pod.name);
    }
    for write in cluster.control_plane.writes() {
        let is_creation = write.verb == "create" && ["pods/eviction", "events"].contains(&write.resource.as_str());
        assert!(is_creation || write.resource == "configmaps", "{write:?}");
    }
}

#[test]
#[ignore = "slow"]
fn a_stateful_set_is_drained_one_by_one() {
    let cluster = cluster([Workload::stateful_set("db", &["old"; 3])]);

    Rebalancer::once(TAINTS).user(&cluster.user(Role::complete())).run().exits(0);

    assert_eq!(cluster.placement("db"), ["new"; 3]);
    assert_eq!(cluster.kubelets.fewest_ready("db"), 2);
    assert_eq!(cluster.kubelets.terminated().len(), 3);
}

#[test]
#[ignore = "slow"]
fn replacements_that_never_become_ready_cost_one_replica_in_all() {
    let cluster = cluster([Workload::deployment("web", &["old"; 4])]);
    cluster.kubelets.never_ready();
    let user = cluster.user(Role::complete());
    let run = || Rebalancer::once(TAINTS).user(&user).args(["--cycle-deadline=5s"]).run().exits(0);

    run().says("deferred").says("--cycle-deadline");
    run();
    run();

    assert_eq!(cluster.kubelets.terminated().len(), 1);
    assert_eq!(cluster.kubelets.fewest_ready("web"), 3);
}

#[test]
#[ignore = "slow"]
fn the_grace_period_of_the_policy_reaches_the_pod() {
    let cluster = cluster([Workload::deployment("web", &["old", "new"])]);

    Rebalancer::once(&format!("{TAINTS}gracePeriodSeconds: 7\n")).user(&cluster.user(Role::complete())).run().exits(0);

    let graces: Vec<_> = cluster.kubelets.terminated().iter().map(|pod| pod.grace_seconds).collect();
    assert_eq!(graces, [Some(7)]);
}
