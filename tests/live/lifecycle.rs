//! Outages of the API server, and SIGTERM.

use std::net::TcpListener;
use std::thread::sleep;
use std::time::Duration;

use crate::harness::{Cluster, Node, Rebalancer, Role, User, Workload};
use crate::policy::TAINTS;

#[test]
#[ignore = "slow"]
fn the_loop_outlives_a_restart_of_the_api_server() {
    let mut cluster =
        Cluster::new([Node::new("old"), Node::new("new")], [Workload::deployment("web", &["old", "new"])]);
    let user = cluster.user(Role::complete());
    let mut daemon = Rebalancer::looping(TAINTS).user(&user).spawn();
    daemon.await_cycles(1);

    cluster.control_plane.kill_api_server();
    // Several cycles fall due during the outage.
    sleep(Duration::from_secs(6));
    cluster.control_plane.start_api_server();
    cluster.taint("old");

    daemon.until("a pod is evicted", || !cluster.kubelets.terminated().is_empty());
    assert_eq!(cluster.placement("web"), ["new"; 2]);
    daemon.sigterm().wait().exits(0);
}

#[test]
#[ignore = "slow"]
fn sigterm_during_a_cycle_stops_new_evictions() {
    let cluster =
        Cluster::new([Node::new("old").tainted(), Node::new("new")], [Workload::deployment("web", &["old"; 4])]);
    let user = cluster.user(Role::complete());
    // This holds the cycle after its first eviction, for as long as the test needs.
    cluster.kubelets.never_ready();
    let mut run = Rebalancer::once(TAINTS).user(&user).args(["--cycle-deadline=1h"]).spawn();
    run.until("a pod is evicted", || !cluster.kubelets.terminated().is_empty());

    let run = run.sigterm();
    // A cycle that carried on would now be free to evict the rest.
    cluster.kubelets.ready_after(Duration::from_secs(2));
    run.wait().exits(0);

    assert_eq!(cluster.eviction_requests(), 1);
    assert_eq!(cluster.placement("web"), ["new", "old", "old", "old"]);
}

#[test]
#[ignore = "slow"]
fn with_json_logging_the_report_is_one_line_of_json_too() {
    let cluster = Cluster::new([Node::new("old").tainted(), Node::new("new")], [Workload::deployment("web", &["old"])]);

    let run = Rebalancer::once(TAINTS).user(&cluster.user(Role::complete())).args(["--logging-format=json"]).run();

    assert_eq!((run.stdout.lines().count(), run.array("results").len()), (1, 1));
    assert!(run.stderr.lines().all(|line| serde_json::from_str::<serde_json::Value>(line).is_ok()), "{run}");
    run.exits(0).says("cycle done");
}

/// The kernel completes each connection to the listener, and then nothing is ever sent.
fn silent_server() -> (TcpListener, User) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let user = User::new(&format!("https://{}", listener.local_addr().unwrap()), None, "unused");
    (listener, user)
}

#[test]
#[ignore = "slow"]
fn a_silent_server_fails_and_is_named() {
    let (server, user) = silent_server();

    Rebalancer::once(TAINTS).user(&user).run().exits(1).says(&server.local_addr().unwrap().to_string());
}

#[test]
#[ignore = "slow"]
fn sigterm_interrupts_start_up() {
    let (server, user) = silent_server();
    let mut daemon = Rebalancer::looping(TAINTS).user(&user).spawn();
    // Kept open, because closing it would end the silence.
    let mut connection = None;
    daemon.until("rebalancer connects", || {
        connection = server.accept().ok();
        connection.is_some()
    });

    daemon.sigterm().wait().exits(0);
}
