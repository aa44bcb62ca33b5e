//! Times the eviction guard's answers while its loop plans again and again.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use itertools::Itertools;
use serde_json::json;

use crate::harness::{ControlPlane, Guard, Rebalancer};

const NAMESPACE: &str = "team-0";
const LONE_REPLICAS: usize = 1000;
const PAUSE: Duration = Duration::from_millis(30);
const CHANGE_INTERVAL: Duration = Duration::from_millis(100);

/// Deployments of one replica, spread over the nodes. Their evictions take the guard longest.
pub fn manifests(nodes: usize) -> Vec<(&'static str, String)> {
    let deployment = |index: usize| {
        let app = format!("lone-{index}");
        let replica_set = format!("{app}-r1");
        let labels = json!({"app": app, "pod-template-hash": "r1"});
        let metadata = |name: &str, owner: Option<(&str, &str)>| {
            let reference = |(kind, name)| json!([{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": true}]);
            json!({
                "name": name, "namespace": NAMESPACE, "uid": name, "labels": labels,
                "creationTimestamp": "2024-01-01T00:00:00Z", "ownerReferences": owner.map(reference),
            })
        };
        let spec = json!({"replicas": 1, "selector": {"matchLabels": {"app": app}}});
        let container = json!({"name": "app", "image": "app", "resources": {"requests": {"cpu": "10m"}}});
        let pod = json!({
            "metadata": metadata(&pod_name(index), Some(("ReplicaSet", &replica_set))),
            "spec": {"nodeName": format!("node-{}", index * 7 % nodes), "containers": [container]},
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        });
        [
            ("Deployment", json!({"metadata": metadata(&app, None), "spec": spec})),
            ("ReplicaSet", json!({"metadata": metadata(&replica_set, Some(("Deployment", &app))), "spec": spec})),
            ("Pod", pod),
        ]
    };
    // One more, which only keeps changing.
    (0..=LONE_REPLICAS).flat_map(deployment).map(|(kind, object)| (kind, object.to_string())).collect()
}

fn pod_name(index: usize) -> String {
    format!("lone-{index}-r1-abcde")
}

/// Has this process's clients offer the key exchange that the API server would get. Call it before any is made.
#[allow(deprecated, reason = "ring is kube's provider")]
pub fn use_x25519() {
    use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
    CryptoProvider { kx_groups: vec![ring::kx_group::X25519], ..ring::default_provider() }.install_default().unwrap();
}

/// Asks about each lone replica once, as the API server would. Each time includes a TLS handshake.
pub fn measure(plane: &ControlPlane, policy: &str) {
    let guard = Guard::install(plane);
    let user = plane.user_with_token("admin");
    let flags = ["--descheduling-interval=1s", "--cycle-deadline=1s"];
    let mut running = guard.start(Rebalancer::looping(policy).args(flags).user(&user));
    let (client, path) = guard.as_api_server();
    let ask = |index: usize| {
        let review = Guard::review(NAMESPACE, &pod_name(index));
        sleep(PAUSE);
        let began = Instant::now();
        let answer = client.post(&path, &review);
        (began.elapsed().as_secs_f64() * 1000.0, answer["response"]["allowed"] == false)
    };
    client.post(&path, &Guard::review(NAMESPACE, "absent"));
    let mut plans =
        || running.metrics().sum("descheduler_strategy_duration_seconds_count", &[("strategy", "EvictionGuard")]);
    let plans_before = plans();

    let is_done = AtomicBool::new(false);
    let api = &plane.api;
    let answers = scope(|threads| {
        // No plan can be reused, and each copy of the cache's pods has to be made anew.
        threads.spawn(|| {
            let changing = format!("/api/v1/namespaces/{NAMESPACE}/pods/{}", pod_name(LONE_REPLICAS));
            for round in (0u64..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
                api.patch(&changing, &json!({"metadata": {"labels": {"round": round.to_string()}}}));
                sleep(CHANGE_INTERVAL);
            }
        });
        let asking = threads.spawn(|| (0..LONE_REPLICAS).map(ask).collect_vec()).join();
        is_done.store(true, Ordering::Relaxed);
        asking.unwrap()
    });
    let refused = answers.iter().filter(|(_, is_refused)| *is_refused).count();
    let times = answers.iter().map(|&(time, _)| time).sorted_by(f64::total_cmp).collect_vec();
    let [median, p99, slowest] = [50, 99, 100].map(|percent| times[times.len() * percent / 100 - 1]);
    println!(
        "The guard refused {refused} of {} evictions, while the loop made {} plans.",
        times.len(),
        plans() - plans_before
    );
    println!(
        "Its answers took {median:.1} ms at the median, {p99:.1} ms at the 99th percentile, and {slowest:.1} ms at most."
    );
}
