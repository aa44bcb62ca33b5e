//! Credentials and permissions that fall short.

use crate::harness::{Cluster, Node, Rebalancer, Role, Workload};
use crate::policy::TAINTS;

fn cluster_with_a_pod_to_move() -> Cluster {
    Cluster::new([Node::new("old").tainted(), Node::new("new")], [Workload::deployment("web", &["old", "new"])])
}

#[test]
fn a_refused_credential_fails_and_names_the_server() {
    let cluster = Cluster::new([], []);
    let stranger = cluster.control_plane.user_with_token("unknown");

    Rebalancer::once(TAINTS).user(&stranger).run().exits(1).says(stranger.server().trim_start_matches("https://"));
}

#[test]
fn no_permission_to_list_pods_fails_and_names_the_rule() {
    let cluster = cluster_with_a_pod_to_move();
    let user = cluster.user(Role::complete().without("list", "pods"));

    Rebalancer::once(TAINTS).user(&user).run().exits(1).says("list").says("pods");

    assert_eq!(cluster.control_plane.writes(), []);
}

#[test]
fn forbidden_evictions_fail_and_name_the_rule() {
    let cluster = cluster_with_a_pod_to_move();
    let user = cluster.user(Role::complete().without("create", "pods/eviction"));

    Rebalancer::once(TAINTS).user(&user).run().exits(1).says("pods/eviction");
}

#[test]
#[ignore = "slow"]
fn the_upstream_role_works_with_one_warning() {
    let cluster = cluster_with_a_pod_to_move();

    let run = Rebalancer::once(TAINTS).user(&cluster.user(Role::upstream())).run().exits(0);

    assert_eq!(cluster.placement("web"), ["new"; 2]);
    assert_eq!(run.stderr.lines().filter(|line| line.contains("replicasets")).count(), 1, "{run}");
}
