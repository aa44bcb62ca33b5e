//! The log of a run, and a start that does not get anywhere.

use std::net::TcpListener;

use crate::harness::{Cluster, Node, Rebalancer, Role, User, Workload};
use crate::policy::TAINTS;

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
