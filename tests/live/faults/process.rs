//! Faults of the process itself: it loses the lead, is stopped or killed, is wedged, or is crowded by clients.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::Scene;
use crate::harness::{Fault, Rebalancer, Running, until};
use crate::policy::TAINTS;

/// Holds a cycle after its first eviction, for as long as the test needs.
fn mid_cycle(scene: &Scene, command: Rebalancer) -> Running {
    scene.cluster.kubelets.never_ready();
    let mut running = command.args(["--cycle-deadline=1h"]).spawn();
    running.until("a pod is evicted", || scene.evicted() == 1);
    running
}

#[test]
#[ignore = "slow"]
fn a_leader_that_loses_its_lease_evicts_no_more_until_it_leads_again() {
    let scene = Scene::draining();
    let timing =
        ["--leader-elect-lease-duration=15s", "--leader-elect-renew-deadline=12s", "--leader-elect-retry-period=500ms"];
    let elected = Rebalancer::looping(TAINTS).user(&scene.proxy.user).args(["--leader-elect"]).args(timing);
    let mut daemon = mid_cycle(&scene, elected);

    scene.proxy.inject(|call| call.target.contains("/leases").then_some(Fault::Drop));
    until("the lead is lost", || daemon.metrics().value("rebalancer_leader") == 0.0);
    scene.cluster.kubelets.ready_after(Duration::ZERO);
    until("the cycle ends", || daemon.metrics().sum("rebalancer_cycles_total", &[]) > 0.0);
    scene.cluster.settle();
    assert_eq!(scene.cluster.eviction_requests(), 1);

    scene.proxy.heal();
    scene.assert_loop_recovers(daemon);
}

#[test]
#[ignore = "slow"]
fn sigterm_during_a_cycle_stops_new_evictions() {
    let scene = Scene::draining();
    let run = mid_cycle(&scene, scene.once()).sigterm();

    // A cycle that carried on would now be free to evict the rest.
    scene.cluster.kubelets.ready_after(Duration::from_secs(2));
    run.wait().exits(0).reports("told to stop");

    assert_eq!(scene.cluster.eviction_requests(), 1);
    scene.assert_next_run_recovers();
}

#[test]
#[ignore = "slow"]
fn after_sigkill_the_next_runs_keep_the_pace_and_judge_the_open_move() {
    let scene = Scene::draining();
    let mut run = mid_cycle(&scene, scene.once());
    let victim = scene.cluster.kubelets.terminated().remove(0).name;
    run.until("the move is in the history", || scene.cluster.history().is_some_and(|text| text.contains(&victim)));
    drop(run);

    scene.once().run().exits(0).reports("maxUnavailablePerWorkload");
    assert_eq!(scene.evicted(), 1);

    scene.cluster.kubelets.ready_after(Duration::ZERO);
    scene.cluster.settle();
    scene.once().run().exits(0).reports(&format!("the replacement of {victim} landed better"));
    scene.assert_drained();
}

#[test]
#[ignore = "slow"]
fn health_fails_once_the_loop_is_wedged() {
    let scene = Scene::calm();
    // A log collector that has stopped reading.
    let (mut stdout, _unread) = UnixStream::pair().unwrap();
    stdout.set_nonblocking(true).unwrap();
    while stdout.write(b".").is_ok() {}
    stdout.set_nonblocking(false).unwrap();

    let mut daemon = Rebalancer::looping(TAINTS).user(&scene.proxy.user).spawn_writing_to(OwnedFd::from(stdout));

    daemon.get("/healthz");
    assert!(daemon.await_failure_of("/healthz").contains("blocked"));
}

#[test]
#[ignore = "slow"]
fn a_crowd_of_idle_clients_keeps_out_neither_the_probes_nor_the_loop() {
    let scene = Scene::calm();
    let mut daemon = scene.looping();
    let crowd = |count: usize| (0..count).map(|_| TcpStream::connect(daemon.address()).unwrap()).collect::<Vec<_>>();

    let mut idle = crowd(300);
    daemon.get("/healthz");
    // A server that made the probe wait for a free place would have timed this one out first.
    idle[200].set_nonblocking(true).unwrap();
    assert_eq!(idle[200].read(&mut [0]).map_err(|error| error.kind()), Err(ErrorKind::WouldBlock));

    scene.cluster.taint("old");
    let address = daemon.address();
    daemon.until("the node is drained", || {
        idle = (0..100).map(|_| TcpStream::connect(&address).unwrap()).chain(idle.drain(..).take(200)).collect();
        scene.evicted() == 3
    });
    scene.assert_loop_recovers(daemon);
}
