use std::sync::Arc;
use std::time::Duration;

use itertools::Itertools;
use serde_json::json;

use super::excerpt::MOST_NODES;
use super::*;
use crate::cluster::history::{History, Outcome};
use crate::cluster::model::{Name, Time};
use crate::cluster::snapshot::{Key, Snapshot};
use crate::cluster::surge_request::{SURGE_REQUEST_ANNOTATION, SurgeRequest};
use crate::planning::plan::{self, Method, OwnPod, Plan};
use crate::testing::{EVICTOR, NOW, TAINTS, World, ago, policy};

const CORDONED: &str = "spec: {unschedulable: true}";

fn reviewer(top: &str) -> Reviewer {
    let mut settings = policy(&[], top).config.settings;
    settings.own_pod = Some(OwnPod { name: "guard-0".to_owned(), namespace: Some("shop".to_owned()) });
    Reviewer::new(&settings, Duration::from_secs(300))
}

fn eviction(pod: &str) -> Eviction {
    Eviction {
        pod: Key::new(&Name::new("shop"), pod),
        uid: None,
        user: "ann".into(),
        is_dry_run: false,
        is_ours: false,
    }
}

fn answer(reviewer: &mut Reviewer, world: &World, eviction: &Eviction, later: Time) -> Answer {
    let objects = world.objects();
    let history = Arc::new(History::default());
    reviewer.review(
        eviction,
        View { objects: &objects, survey: &Survey::of(&objects), history: &history, now: NOW + later },
    )
}

/// The reason, after `429 ` for a refusal.
fn gist(answer: &Answer) -> String {
    format!("{}{}", if matches!(answer, Answer::Refuse { .. }) { "429 " } else { "" }, answer.reason())
}

fn ask(reviewer: &mut Reviewer, world: &World, pod: &str, later: Time) -> String {
    gist(&answer(reviewer, world, &eviction(pod), later))
}

fn draining(replicas: &str) -> World {
    World::new("a1 b1").patch("a1", CORDONED).app("web", replicas, "")
}

fn namespace(name: &str, annotation: &str) -> String {
    format!("kind: Namespace, metadata: {{name: {name}, annotations: {{{annotation}: 'true'}}}}")
}

fn leaders_plan(world: &World, plugins: &[(&str, &str)], top: &str) -> Plan {
    let mut config = policy(plugins, top).config;
    config.steps.push(step());
    plan::plan(&Snapshot::new(world.objects(), NOW), &config)
}

/// The causes of the requests that the leader declines, and `removed` for each that it removes.
fn settled(world: &World, plan: &Plan) -> String {
    let objects = world.objects();
    let changes = settlements(plan, &objects, &Survey::of(&objects), NOW).into_iter();
    changes.map(|change| change.request.map_or("removed".to_owned(), |request| request.declined.unwrap())).join(" ")
}

#[test]
fn only_a_needed_pod_that_can_be_surged_is_refused() {
    let lone = || draining("a1");
    let annotated = |annotation: &str| lone().patch("web-0", &format!("metadata: {{annotations: {{{annotation}}}}}"));
    let apart = "spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
        [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: other}}}]}}}";
    let cases = [
        ("a lone replica", lone(), "429 Replacement"),
        ("on an open node, the only one", World::new("a1").app("web", "a1", ""), "429 Replacement"),
        ("with local data", lone().patch("web-0", "spec: {volumes: [{name: tmp, emptyDir: {}}]}"), "429 Replacement"),
        ("kept from autoscalers", annotated("karpenter.sh/do-not-disrupt: 'true'"), "429 Replacement"),
        ("a strict budget", draining("a1 b1").budget("web", "web", [0, 2, 2]), "429 Replacement"),
        ("the other replica is starting", draining("a1 b1").unready("web-1", 5, 5), "429 OtherReplicas"),
        ("released", lone().released("web-0", "{}"), "429 Replacement"),
        ("released and replaced", draining("a1 b1").released("web-0", "{}"), "NotNeeded"),
        ("replicated", draining("a1 b1"), "NotNeeded"),
        ("a budget with a disruption left", draining("a1 b1").budget("web", "web", [1, 2, 2]), "NotNeeded"),
        ("not ready", lone().unready("web-0", 5, 5), "NotNeeded"),
        ("of a StatefulSet", lone().owned_by("web-0", "StatefulSet"), "NotNeeded"),
        ("no room", lone().app("big", "b1", "").cpu("big-0", "4"), "SurgeNoRoom"),
        ("no room by anti-affinity", lone().patch("web-0", apart).app("other", "b1", ""), "SurgeNoRoom"),
        ("no room for either replica", draining("a1 b1").unready("web-1", 5, 5).taint("b1"), "NoRoom"),
        ("Recreate", lone().patch("web", "spec: {strategy: {type: Recreate}}"), "SurgeRecreate"),
        ("a volume for one node", lone().claim("web-0", "ReadWriteOnce"), "SurgeVolume"),
        ("it declines surges", annotated("rebalancer/surge: Never"), "SurgeDeclined"),
        ("paused", lone().add(&namespace("kube-system", "rebalancer/paused")), "Paused"),
        ("excluded", lone().add(&namespace("shop", "rebalancer/exclude")), "NamespaceExcluded"),
        (
            "released and excluded",
            lone().released("web-0", "{}").add(&namespace("shop", "rebalancer/exclude")),
            "NamespaceExcluded",
        ),
    ];
    for (name, world, expected) in cases {
        assert_eq!(ask(&mut reviewer(""), &world, "web-0", 0), expected, "{name}");
    }
}

#[test]
fn a_starting_replacement_waits_if_its_surge_is_about_to_evict_the_last_ready_replica() {
    let surging = |replicas: &str| draining(replicas).unready("web-0", 5, 5).released("web-1", "{}");
    let refusal = answer(&mut reviewer(""), &surging("a1 b1"), &eviction("web-0"), 0);
    assert!(matches!(refusal, Answer::Refuse { request: None, .. }), "{}", gist(&refusal));
    assert_eq!(ask(&mut reviewer(""), &surging("a1 b1 b1"), "web-0", 0), "NotNeeded");
}

#[test]
fn a_starting_replacement_waits_only_once_and_that_takes_no_time_from_its_own_surge() {
    let surging = draining("a1 b1").unready("web-0", 5, 5).released("web-1", "{}").budget("web", "web", [0, 1, 1]);
    let mut reviewer = reviewer("");
    let answers = [0, 300, 400].map(|later| ask(&mut reviewer, &surging, "web-0", later));
    assert_eq!(answers, ["429 OtherReplicas", "TimeIsUp", "TimeIsUp"]);
    assert_eq!(ask(&mut reviewer, &draining("a1"), "web-0", 500), "429 Replacement");
}

#[test]
fn the_policys_windows_and_nodes_apply_and_its_limits_do_not() {
    for (top, expected) in [
        ("evictionWindows: [{start: '10:00', end: '11:00', timeZone: UTC}]", "OutsideWindow"),
        ("nodeSelector: pool=other", "NotSelected"),
        ("maxNoOfPodsToEvictTotal: 0", "429 Replacement"),
    ] {
        assert_eq!(ask(&mut reviewer(top), &draining("a1"), "web-0", 0), expected, "{top}");
    }
}

#[test]
fn a_workload_whose_last_move_failed_is_not_guarded() {
    let back_off = json!({"failures": 1, "since": ago(0), "outcome": Outcome::NeverReady, "cause": ""});
    let history = json!({"moves": [], "workloads": {"shop/Deployment/web": back_off}, "strategies": {}});
    let history = Arc::new(serde_json::from_value::<History>(history).unwrap());
    let objects = draining("a1").objects();
    let view = View { objects: &objects, survey: &Survey::of(&objects), history: &history, now: NOW };
    assert_eq!(gist(&reviewer("").review(&eviction("web-0"), view)), "WorkloadBackedOff");
}

#[test]
fn a_dry_run_our_own_eviction_and_one_of_another_pod_go_through() {
    for (eviction, expected) in [
        (Eviction { is_dry_run: true, ..eviction("web-0") }, "DryRun"),
        (Eviction { is_ours: true, ..eviction("web-0") }, "OwnEviction"),
        (Eviction { uid: Some("earlier".into()), ..eviction("web-0") }, "UnknownPod"),
        (Eviction { uid: Some("web-0".into()), ..eviction("web-0") }, "429 Replacement"),
        (eviction("web-9"), "UnknownPod"),
    ] {
        assert_eq!(gist(&answer(&mut reviewer(""), &draining("a1"), &eviction, 0)), expected);
    }
}

#[test]
fn of_two_replicas_that_are_evicted_at_once_the_second_waits() {
    let world = draining("a1 a1");
    let mut reviewer = reviewer("");
    answer(&mut reviewer, &world, &Eviction { is_dry_run: true, ..eviction("web-1") }, 0);
    let answers =
        [("web-0", 0), ("web-1", 0), ("web-1", 10)].map(|(pod, later)| ask(&mut reviewer, &world, pod, later));
    // After ten seconds the watch would have shown the first eviction, so something else has refused it.
    assert_eq!(answers, ["NotNeeded", "429 OtherReplicas", "NotNeeded"]);
}

#[test]
fn a_request_is_written_once_and_keeps_its_first_deadline() {
    let written = |reviewer: &mut Reviewer, world: &World, later: Time| match answer(
        reviewer,
        world,
        &eviction("web-0"),
        later,
    ) {
        Answer::Refuse { until, request, .. } => (until - NOW, request.map(|request| request.expires_at - NOW)),
        allowed => panic!("{allowed:?}"),
    };
    let mut first = reviewer("");
    assert_eq!(written(&mut first, &draining("a1"), 0), (300, Some(300)));
    assert_eq!(written(&mut reviewer(""), &draining("a1").surge_requested("web-0", 300), 100), (300, None));
    // An undone surge has removed it.
    assert_eq!(written(&mut first, &draining("a1"), 200), (300, Some(300)));
}

#[test]
fn refusals_end_and_do_not_begin_again_for_an_hour() {
    let times = [0, 299, 300, 3899, 3900];
    let expected = ["429 Replacement", "429 Replacement", "TimeIsUp", "TimeIsUp", "429 Replacement"];
    let mut remembering = reviewer("");
    assert_eq!(times.map(|later| ask(&mut remembering, &draining("a1"), "web-0", later)), expected);
    let marked = draining("a1").surge_requested("web-0", 300);
    assert_eq!(times.map(|later| ask(&mut reviewer(""), &marked, "web-0", later)), expected);
}

#[test]
fn a_pod_whose_budget_refuses_anyway_is_soon_tried_again() {
    let world = draining("a1").budget("web", "web", [0, 1, 1]).surge_requested("web-0", 0);
    assert_eq!([29, 30].map(|later| ask(&mut reviewer(""), &world, "web-0", later)), ["TimeIsUp", "429 Replacement"]);
}

#[test]
fn a_request_that_could_not_be_written_refuses_nothing_more() {
    let mut reviewer = reviewer("");
    assert_eq!(ask(&mut reviewer, &draining("a1"), "web-0", 0), "429 Replacement");
    reviewer.give_up("web-0", NOW + 1);
    assert_eq!(ask(&mut reviewer, &draining("a1"), "web-0", 1), "TimeIsUp");
}

#[test]
fn the_last_guard_leaves_after_the_pods_that_it_guards() {
    let with_guard = |world: World, nodes: &str| world.app("guard", nodes, "");
    for (name, world, expected) in [
        ("a neighbour is about to be evicted", with_guard(draining("a1"), "a1"), "429 GuardedPods"),
        (
            "a request is open elsewhere",
            with_guard(draining("b1").surge_requested("web-0", 60), "a1"),
            "429 GuardedPods",
        ),
        ("the neighbour's time is up", with_guard(draining("a1").surge_requested("web-0", 0), "a1"), "OwnPod"),
        ("the neighbour is replicated", with_guard(draining("a1 b1"), "a1"), "OwnPod"),
        ("its node is not being drained", with_guard(draining("b1"), "b1"), "OwnPod"),
        ("another guard stays", with_guard(draining("a1"), "a1 b1"), "NotNeeded"),
    ] {
        let answer = answer(&mut reviewer(""), &world, &eviction("guard-0"), 0);
        assert_eq!(gist(&answer), expected, "{name}");
        assert!(!matches!(answer, Answer::Refuse { request: Some(_), .. }), "{name}");
    }
    let world = with_guard(draining("a1"), "a1");
    let mut reviewer = reviewer("");
    assert_eq!([0, 300].map(|later| ask(&mut reviewer, &world, "guard-0", later)), ["429 GuardedPods", "TimeIsUp"]);
}

#[test]
fn in_a_large_cluster_room_is_found_anywhere_and_a_doubt_goes_to_the_leader() {
    let names = (0..3 * MOST_NODES).map(|index| format!("n{index:03}")).collect_vec();
    let cluster = |last: &str| World::new(&format!("a1 {} {last}", names.join(" "))).patch("a1", CORDONED);
    let full = |last: &str| cluster(last).app("big", &names.join(" "), "").cpu("big-*", "4").app("web", "a1", "");
    assert_eq!(ask(&mut reviewer(""), &full(""), "web-0", 0), "SurgeNoRoom");
    assert_eq!(ask(&mut reviewer(""), &full("z1"), "web-0", 0), "429 Replacement");

    let beside_db = "spec: {affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: \
        [{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: db}}}]}}}";
    for (db_node, outcome) in [("z1", ["web-0", ""]), ("a1", ["SurgeNoRoom"; 2])] {
        let world = cluster("z1").app("db", db_node, "").app("web", "a1", beside_db);
        assert_eq!(ask(&mut reviewer(""), &world, "web-0", 0), "429 Replacement");
        let world = world.surge_requested("web-0", 60);
        let plan = leaders_plan(&world, &[], "");
        assert_eq!([plan.gist(), settled(&world, &plan)], outcome);
    }
}

#[test]
fn the_leader_surges_open_requests_whatever_the_policy_says_of_surges_and_limits() {
    let world = draining("a1").app("api", "a1", "").surge_requested("web-0", 10).surge_requested("api-0", 20);
    let plan = leaders_plan(&world, &[], "surge: Never\nallowDowntime: true\nmaxNoOfPodsToEvictPerNode: 1");
    assert_eq!(plan.victims().into_iter().sorted().collect_vec(), ["api-0", "web-0"]);
    assert!(plan.moves().all(|planned| planned.method == Method::Surge));
    assert_eq!(plan.nth(0).subject.reason, "ann asked for its eviction");
    assert_eq!(leaders_plan(&draining("a1").surge_requested("web-0", 0), &[], "").gist(), "fine");
}

#[test]
fn the_leader_never_evicts_a_requested_pod_that_it_cannot_surge() {
    let world = draining("a1 b1").patch("web", "spec: {strategy: {type: Recreate}}").surge_requested("web-0", 60);
    let plan = leaders_plan(&world, &[], "allowDowntime: true");
    assert_eq!([plan.gist(), settled(&world, &plan)], ["SurgeRecreate"; 2]);
}

#[test]
fn a_request_that_only_has_to_wait_is_not_declined() {
    let waiting = draining("a1 b1").unready("web-1", 5, 5);
    let paused = draining("a1").add(&namespace("kube-system", "rebalancer/paused"));
    for (world, cause) in [(waiting, "Pace"), (paused, "Paused")] {
        let world = world.surge_requested("web-0", 60);
        let plan = leaders_plan(&world, &[], "");
        assert_eq!([plan.gist(), settled(&world, &plan)], [cause, ""]);
    }
}

#[test]
fn a_request_is_removed_an_hour_after_its_end() {
    for (seconds_left, expected) in [(-3599, ""), (-3600, "removed")] {
        let world = draining("a1").surge_requested("web-0", seconds_left);
        assert_eq!(settled(&world, &leaders_plan(&world, &[], "")), expected);
    }
}

#[test]
fn another_strategys_hold_does_not_hide_that_a_request_comes_to_nothing() {
    let world = draining("a1").taint("a1").taint("b1").surge_requested("web-0", 60);
    for plugin in [(TAINTS, ""), ("PodLifeTime", "maxPodLifeTimeSeconds: 1")] {
        let plan = leaders_plan(&world, &[plugin, (EVICTOR, "minReplicas: 2")], "");
        assert_eq!(settled(&world, &plan), "SurgeNoRoom", "{plugin:?}");
    }
}

#[test]
fn no_other_strategy_evicts_a_pod_while_it_waits_for_its_surge() {
    let world = draining("a1").taint("a1").surge_requested("web-0", 60);
    for plugin in [(TAINTS, ""), ("PodLifeTime", "maxPodLifeTimeSeconds: 1")] {
        assert_eq!(leaders_plan(&world, &[plugin], "").nth(0).method, Method::Surge, "{plugin:?}");
    }
}

#[test]
fn a_guarded_surge_leaves_the_policys_limits_to_its_strategies() {
    let world =
        World::new("a1 b1 c1").taint("c1").app("web", "a1", "").app("api", "b1 c1", "").surge_requested("web-0", 60);
    let plan = leaders_plan(&world, &[(TAINTS, "")], "maxNoOfPodsToEvictTotal: 1");
    assert_eq!(plan.gist(), "web-0 api-1");
}

#[test]
fn a_declined_request_is_closed_at_once() {
    let objects = draining("a1").surge_requested("web-0", 60).objects();
    let request = SurgeRequest::open_on(objects.pods().next().unwrap(), NOW).unwrap().decline("SurgeNoRoom", NOW);
    let patch = format!("metadata: {}", json!({"annotations": {SURGE_REQUEST_ANNOTATION: request.text()}}));
    let world = draining("a1").patch("web-0", &patch);
    assert_eq!(ask(&mut reviewer(""), &world, "web-0", 0), "TimeIsUp");
    assert_eq!(leaders_plan(&world, &[], "").gist(), "fine");
}
