//! A loop with the eviction guard, while others evict pods and `rebalancer drain` empties one node after another.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use super::availability::Availability;
use super::churn::Churn;
use super::{CHURN_PAUSE, IDLE, PLAIN_NODES, apps, assert_settles, cluster, forget_cut_off_evictions, marks, setting};
use crate::harness::{Cluster, Guard, NAMESPACE, Rebalancer, Role, until};

/// So that a drain takes no replica of any workload down.
const ALWAYS_SURGING: &str = "{apiVersion: descheduler/v1alpha2, kind: DeschedulerPolicy, surge: Always}";
const USUAL_MINUTES: u64 = 3;
/// A drain is killed after up to this many steps of the churn. Most need about half as many.
const MOST_STEPS_OF_A_DRAIN: usize = 24;
/// The loop is killed with one drain in this many.
const DRAINS_FOR_EACH_KILL_OF_THE_LOOP: u32 = 3;
/// By then the loop has made each kind of move, and its memory is first read.
const WARM_UP: Duration = Duration::from_secs(60);

#[derive(Debug, Default)]
struct Counts {
    drains_finished: usize,
    drains_killed: usize,
    loops_killed: usize,
    evictions_refused: usize,
}

/// Asks to evict a pod that nothing but the guard, or a budget that allows nothing, would keep. Returns whether the
/// guard refused.
fn evict_a_needed_pod(cluster: &Cluster, random: &mut fastrand::Rng) -> bool {
    let needed = apps()
        .map(|(name, _)| name)
        .filter(|name| ["lone", "guarded", "strict"].iter().any(|sort| name.starts_with(sort)));
    let app = random.choice(needed.collect::<Vec<_>>()).unwrap();
    let api = &cluster.control_plane.api;
    let pods = format!("/api/v1/namespaces/{NAMESPACE}/pods");
    let replicas = api.list(&format!("{pods}?labelSelector=app%3D{app}"));
    let Some(name) = random.choice(&replicas).and_then(|pod| pod["metadata"]["name"].as_str()) else { return false };
    let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
    api.try_post(&format!("{pods}/{name}/eviction"), &eviction).contains("eviction-guard")
}

#[test]
#[ignore = "on demand"]
fn no_ready_pod_is_lost_and_nothing_is_left_behind() {
    let seed = setting("REBALANCER_FIRST_SEED").unwrap_or(1);
    let minutes_as_one_loop = setting("REBALANCER_MINUTES");
    let length = Duration::from_secs(60 * minutes_as_one_loop.unwrap_or(USUAL_MINUTES));
    let mut random = fastrand::Rng::with_seed(seed);
    let cluster = cluster();
    let api = &cluster.control_plane.api;
    let user = cluster.user(Role::complete().guarding().with("patch", "nodes"));
    let guard = Guard::install(&cluster.control_plane);
    let start_loop = || guard.start(Rebalancer::looping(IDLE).args(["--descheduling-interval=20s"]).user(&user));
    let mut running = start_loop();
    cluster.kubelets.ready_after(Duration::from_millis(500));
    let availability = Availability::watch(api, apps());
    let mut churn = Churn::new(api, &availability, random.fork(), apps());

    let began = Instant::now();
    let mut counts = Counts::default();
    let mut first_memory = None;
    while began.elapsed() < length {
        let node = random.choice(PLAIN_NODES).unwrap();
        let drain = Rebalancer::typed(&format!("drain {node} --partial")).file("--policy-config-file", ALWAYS_SURGING);
        let mut drain = drain.user(&user).spawn();
        for _ in 0..random.usize(1..=MOST_STEPS_OF_A_DRAIN) {
            churn.step();
            counts.evictions_refused += usize::from(random.u32(..3) == 0 && evict_a_needed_pod(&cluster, &mut random));
            sleep(CHURN_PAUSE);
        }
        *(if drain.has_exited() { &mut counts.drains_finished } else { &mut counts.drains_killed }) += 1;
        drop(drain);
        if minutes_as_one_loop.is_none() && random.u32(..DRAINS_FOR_EACH_KILL_OF_THE_LOOP) == 0 {
            // The guard fails open, so nobody evicts until it is back.
            drop(running);
            running = start_loop();
            counts.loops_killed += 1;
        }
        api.patch(&format!("/api/v1/nodes/{node}"), &json!({"spec": {"unschedulable": false}}));
        if began.elapsed() > WARM_UP {
            first_memory.get_or_insert_with(|| running.mebibytes());
        }
        println!("{:.0?}: {counts:?}, {:?}, {:.1} MiB", began.elapsed(), availability.surges(), running.mebibytes());
        availability.assert_no_dip();
    }

    forget_cut_off_evictions(api);
    running.await_cycles(2);
    running.until("the loop has ended every surge", || availability.surges().open == 0);
    let last_memory = running.mebibytes();
    running.sigterm().wait().exits(0);
    // A request that the loop has declined stays on its pod for an hour, by design.
    let is_request = |mark: &String| mark.contains("rebalancer/surge-request") && !mark.contains("rebalancer/release");
    assert_eq!(Vec::from_iter(marks(api).into_iter().filter(|mark| !is_request(mark))), [""; 0]);
    Rebalancer::undo().user(&user).run().exits(0);
    until("no mark is left", || marks(api).is_empty());
    assert_settles(api, &availability);
    println!("seed {seed}, {:.0?}: {counts:?}, {:?}, {churn}", began.elapsed(), availability.surges());
    if let Some(first_memory) = first_memory.filter(|_| minutes_as_one_loop.is_some()) {
        println!("The loop took {first_memory:.1} MiB after a minute, and {last_memory:.1} MiB at the end.");
    }
    assert!(counts.drains_finished > 0 && counts.drains_killed > 0 && counts.evictions_refused > 0, "it was too easy");
}
