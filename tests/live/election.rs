//! Replicas that share a Lease.

use serde_json::Value;

use crate::harness::{Cluster, Node, Rebalancer, Role, Running, User, Workload, until};
use crate::policy::TAINTS;

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/descheduler";
/// Long enough that a busy machine does not cost the leader its lead.
const TIMING: [&str; 3] =
    ["--leader-elect-lease-duration=15s", "--leader-elect-renew-deadline=12s", "--leader-elect-retry-period=500ms"];

fn replica(user: &User) -> Rebalancer {
    Rebalancer::looping(TAINTS).user(user).args(["--leader-elect=true"]).args(TIMING)
}

fn ready(replica: Rebalancer) -> Running {
    let mut running = replica.spawn();
    running.get("/readyz");
    running
}

fn leads(replica: &mut Running) -> bool {
    replica.metrics().value("rebalancer_leader") == 1.0
}

/// Null while there is no Lease.
fn lease(cluster: &Cluster) -> Value {
    let text = cluster.control_plane.api.text(LEASE);
    text.map(|text| serde_json::from_str::<Value>(&text).unwrap()["spec"].take()).unwrap_or_default()
}

#[test]
#[ignore = "slow"]
fn one_of_two_replicas_acts_and_the_other_takes_over_when_it_is_killed() {
    let nodes = ["first", "second", "spare"].map(Node::new);
    let cluster = Cluster::new(nodes, [Workload::deployment("web", &["first", "second"])]);
    let user = cluster.user(Role::upstream().electing());
    let (mut leader, mut standby) = (ready(replica(&user)), ready(replica(&user)));

    cluster.taint("first");
    leader.until("a pod is evicted", || cluster.kubelets.terminated().len() == 1);
    cluster.settle();
    leader.await_cycles(2);
    assert_eq!((leads(&mut leader), leads(&mut standby)), (true, false));
    assert_eq!(standby.metrics().sum("rebalancer_cycles_total", &[]), 0.0);
    assert_eq!(standby.get("/healthz"), "ok");

    drop(leader);
    cluster.taint("second");
    standby.until("the node is empty", || {
        cluster.kubelets.pods("web").iter().all(|pod| pod.node.as_deref() == Some("spare"))
    });
    assert_eq!(lease(&cluster)["leaseTransitions"], 1);

    standby.sigterm().wait().exits(0);
    assert_eq!(lease(&cluster)["holderIdentity"], "");
}

#[test]
#[ignore = "slow"]
fn the_lease_is_shared_with_client_go_in_both_directions() {
    let cluster = Cluster::new([], []);
    let user = cluster.user(Role::complete().electing());
    let mut first = ready(replica(&user));
    let ours = lease(&cluster)["holderIdentity"].take();

    let go = cluster.control_plane.go_candidate(&TIMING);
    until("client-go has seen our claim", || go.stderr().contains(ours.as_str().unwrap()));
    first.await_cycles(2);
    assert_eq!(lease(&cluster)["holderIdentity"], ours);
    first.sigterm().wait().exits(0);
    until("client-go leads", || lease(&cluster)["holderIdentity"] != "");

    let mut second = ready(replica(&user));
    assert!(!leads(&mut second));
    drop(go);
    until("we lead again", || leads(&mut second));
}

#[test]
#[ignore = "slow"]
fn a_dry_run_leaves_the_lease_alone_and_a_real_one_needs_the_rule() {
    let cluster = Cluster::new([], []);

    replica(&cluster.user(Role::complete().electing())).args(["--dry-run"]).spawn().await_cycles(1);
    assert_eq!(cluster.control_plane.writes(), []);

    replica(&cluster.user(Role::complete())).run().exits(1).says("resources: [leases]");
}
