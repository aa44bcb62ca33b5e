//! Faults in the eviction request.

use std::time::Duration;

use itertools::Itertools;
use serde_json::json;

use super::{Scene, once};
use crate::harness::{Call, Fault, NAMESPACE, Rebalancer, Workload, until};
use crate::policy::TAINTS;

#[test]
#[ignore = "slow"]
fn throttling_pauses_all_evictions_for_as_long_as_the_server_asks() {
    let scene = Scene::draining();
    scene.proxy.inject(once(Call::is_eviction, Fault::Refuse(429)));

    scene.once().run().exits(0);

    let calls = scene.proxy.calls(Call::is_eviction);
    assert!(calls[1].time - calls[0].time >= Duration::from_secs(3));
    scene.assert_drained();
}

#[test]
#[ignore = "slow"]
fn server_errors_fail_the_run_and_no_eviction_is_repeated() {
    let scene = Scene::draining();
    scene.proxy.inject(|call| call.is_eviction().then_some(Fault::Refuse(503)));

    scene.once().run().exits(1).says("503");

    assert!(scene.proxy.calls(Call::is_eviction).iter().map(|call| &call.target).all_unique());
    scene.assert_next_run_recovers();
}

#[test]
#[ignore = "slow"]
fn a_stalled_eviction_does_not_hang_the_run() {
    let scene = Scene::draining();
    scene.proxy.inject(once(Call::is_eviction, Fault::Stall));

    scene.once().run().exits(0).says("silent");

    scene.assert_next_run_recovers();
}

#[test]
#[ignore = "slow"]
fn an_eviction_whose_reply_is_lost_counts_against_the_limit_and_is_reported() {
    let scene = Scene::draining();
    scene.proxy.inject(once(Call::is_eviction, Fault::LoseReply));

    let policy = format!("{TAINTS}maxNoOfPodsToEvictTotal: 1\n");
    let run = Rebalancer::once(&policy).user(&scene.proxy.user).args(["-o", "json"]).run().exits(0);

    assert_eq!(run.array("results")[0]["result"], "evicted");
    assert_eq!(scene.cluster.eviction_requests(), 1);
    scene.assert_next_run_recovers();
}

#[test]
#[ignore = "slow"]
fn a_lost_reply_on_a_stalled_watch_does_not_take_a_second_replica_down() {
    let scene = Scene::draining();
    scene.cluster.kubelets.never_ready();
    scene.proxy.freeze_watches();
    scene.proxy.inject(once(Call::is_eviction, Fault::LoseReply));

    scene.once().args(["--cycle-deadline=15s"]).run();

    assert_eq!(scene.evicted(), 1);
    scene.cluster.kubelets.ready_after(Duration::ZERO);
    scene.assert_next_run_recovers();
}

#[test]
#[ignore = "slow"]
fn a_pod_that_has_taken_the_victims_name_is_not_evicted() {
    let scene = Scene::with(Workload::stateful_set("web", &["old"; 3]));
    scene.cluster.taint("old");
    let (api, mut is_first) = (scene.cluster.control_plane.api.clone(), true);
    scene.proxy.inject(move |call| {
        if call.is_eviction() && std::mem::take(&mut is_first) {
            let pod = call.target.trim_end_matches("/eviction");
            let name = pod.rsplit('/').next().unwrap();
            let eviction =
                serde_json::json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}});
            api.post(&format!("/api/v1/namespaces/{NAMESPACE}/pods/{name}/eviction"), &eviction);
            until("its successor runs", || {
                api.text(pod)
                    .is_some_and(|text| text.contains(r#""nodeName":"new""#) && text.contains(r#""phase":"Running""#))
            });
        }
        None
    });

    scene.once().run().exits(0).reports("already gone");

    scene.assert_next_run_recovers();
}

#[test]
#[ignore = "slow"]
fn an_only_replica_that_becomes_ready_just_before_its_eviction_stays() {
    let scene = Scene::with(Workload::deployment("web", &["old"]));
    let api = scene.cluster.control_plane.api.clone();
    let status = format!("/api/v1/namespaces/{NAMESPACE}/pods/{}/status", scene.cluster.kubelets.pods("web")[0].name);
    let set_ready = move |ready: &str| {
        // Long after its start, because a pod that is still starting would be held anyway.
        let condition = json!({"type": "Ready", "status": ready, "lastTransitionTime": jiff::Timestamp::now()});
        api.patch(&status, &json!({"status": {"startTime": "2024-01-01T00:00:00Z", "conditions": [condition]}}));
    };
    set_ready("False");
    scene.cluster.taint("old");
    scene.proxy.inject(move |call| {
        if call.is_eviction() {
            set_ready("True");
        }
        None
    });

    Rebalancer::once(&format!("{TAINTS}allowDowntime: false\n")).user(&scene.proxy.user).run().exits(0);

    assert_eq!((scene.proxy.calls(Call::is_eviction).len(), scene.evicted()), (1, 0));
}
