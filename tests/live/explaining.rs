//! `explain` on a live cluster.

use crate::harness::{Cluster, Node, Rebalancer, Role, Workload};

#[test]
#[ignore = "slow"]
fn explain_reads_the_cluster_and_writes_nothing() {
    let cluster = Cluster::new(
        [Node::new("old").tainted(), Node::new("new")],
        [Workload::deployment("web", &["old", "new"]).empty_dir().budget("frozen", 0)],
    );
    let user = cluster.user(Role::complete());

    let run = Rebalancer::explain("deploy/web").user(&user).run().exits(0);
    let pods = run.array("pods");
    let held = pods.iter().find(|pod| pod["node"] == "old").unwrap();
    let holds = &held["strategies"][0]["holds"];
    assert_eq!([&holds[0]["cause"], &holds[1]["cause"]], ["LocalStorage", "Budget"], "{run}");
    assert_eq!(held["replacement"]["fits"][0]["nodes"][0], "new", "{run}");

    Rebalancer::explain("deploy/web").args(["-n", "default"]).user(&user).run().exits(1).says("there is one in shop");
    assert_eq!(cluster.control_plane.writes(), []);
}
