mod many_nodes;

use itertools::Itertools;

use super::NAME;
use crate::cluster::model::{HOSTNAME, ZONE};
use crate::planning::plan::{self, Hold, Plan};
use crate::source::files::snapshot;
use crate::testing::{DUPLICATES, LOW, NOW, World, ago, policy, spread};

const STEERING: &str = "steering: true";
const ANY_NODES: &str = "minNodesPerWorkload: 1";
const KARPENTER: &str = "metadata: {labels: {karpenter.sh/nodepool: default, karpenter.sh/registered: 'true', karpenter.sh/initialized: 'true'}}";

fn plan(world: &World, args: &str) -> Plan {
    world.plan(&[(NAME, args)], STEERING)
}

fn emptied(plan: &Plan) -> String {
    plan.consolidations[0].emptied.iter().join(" ")
}

/// The `cause` and the `pod` that the JSON gives for a node that stays.
fn pin(plan: &Plan, node: &str) -> String {
    let json = serde_json::to_value(plan).unwrap();
    let kept = json["consolidation"][0]["kept"].as_array().unwrap().iter().find(|kept| kept["node"] == node).unwrap();
    [&kept["cause"], &kept["pod"]].into_iter().filter_map(|text| text.as_str()).join(" ")
}

/// Six pods of one core, of which a node takes three.
fn half_empty() -> World {
    let world = World::new("a1 a2 a3").app("agent", "a1 a2 a3", "").owned_by("agent-*", "DaemonSet");
    world.app("web", "a1 a1 a2 a2", "").cpu("web-*", "1").app("api", "a1 a3", "").cpu("api-*", "1")
}

fn apart(app: &str, key: &str) -> String {
    let term = format!("{{topologyKey: {key}, labelSelector: {{matchLabels: {{app: {app}}}}}}}");
    format!("spec: {{affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}}}")
}

#[test]
fn empties_the_node_with_the_fewest_moves_and_gives_the_saving_and_the_bound() {
    let plan = plan(&half_empty(), "");
    assert_eq!((plan.routes(), plan.victims()), (vec!["a3>a2".to_owned()], vec!["api-1"]));
    let json = &serde_json::to_value(&plan).unwrap()["consolidation"][0];
    assert_eq!(json["saved"], serde_json::json!({"nodes": 1, "cores": 4.0, "memoryBytes": 16u64 << 30, "price": null}));
    assert_eq!([&json["remaining"]["cores"], &json["lowerBound"]], [8.0, 8.0]);
    assert_eq!([pin(&plan, "a1"), pin(&plan, "a2")], ["FewestNodes shop/api-0", "Receives"]);
    assert_eq!(pin(&self::plan(&half_empty(), ANY_NODES), "a1"), "NoRoom");
}

#[test]
fn fills_no_node_beyond_max_utilization() {
    assert_eq!(emptied(&plan(&half_empty(), "maxUtilization: 77")), "");
    assert_eq!(emptied(&plan(&half_empty(), "maxUtilization: 77.5")), "a3");
}

#[test]
fn without_steering_it_does_not_assume_that_the_scheduler_packs() {
    let world = World::new("a1 a2").app("busy", &"a1 ".repeat(20), "").app("web", "a2", "");
    assert_eq!(world.plan(&[(NAME, "")], "").victims(), Vec::<&str>::new());
    assert_eq!(plan(&world, "").victims(), ["web-0"]);
}

#[test]
fn a_pinned_node_stays_with_its_cause_and_the_next_best_is_emptied() {
    let cases = [
        ("a3", "metadata: {annotations: {cluster-autoscaler.kubernetes.io/scale-down-disabled: 'true'}}", "Annotation"),
        ("a3", "metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}", "Annotation"),
        ("a3", "metadata: {labels: {node-role.kubernetes.io/control-plane: ''}}", "ControlPlane"),
        ("api-1", "spec: {volumes: [{name: data, emptyDir: {}}]}", "LocalStorage shop/api-1"),
        ("api-1", "metadata: {namespace: core}", "NotEvictable core/api-1"),
        ("api-1", "spec: {nodeSelector: {kubernetes.io/hostname: a3}}", "NoOtherNode shop/api-1"),
    ];
    for (name, patch, cause) in cases {
        let world = half_empty().patch(name, patch);
        let args = "evictableNamespaces: {exclude: [core]}";
        assert_eq!(plan(&world, args).routes(), ["a2>a3", "a2>a3"], "{patch}");
        assert_eq!(pin(&plan(&world, &format!("{args}, maxUtilization: 50")), "a3"), cause);
    }
}

#[test]
fn a_refusal_that_the_search_could_not_foresee_leads_to_another_node() {
    let unsteerable = |pods: &str| plan(&half_empty().patch(pods, "spec: {tolerations: [{operator: Exists}]}"), "");
    assert_eq!(emptied(&unsteerable("api-1")), "a2");
    let world = World::new("a1 a2").app("web", "a1 a2", "spec: {tolerations: [{operator: Exists}]}").cpu("web-*", "1");
    assert!(pin(&plan(&world.app("api", "a1", ""), ANY_NODES), "a2").starts_with("NotSteerable shop/web-1"));
}

#[test]
fn a_node_that_an_autoscaler_is_adding_or_removing_is_neither_emptied_nor_filled() {
    let patches = [
        "spec: {taints: [{key: DeletionCandidateOfClusterAutoscaler, effect: PreferNoSchedule}]}",
        "spec: {taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]}",
        "metadata: {labels: {karpenter.sh/registered: 'true'}}",
        "spec: {taints: [{key: startup-taint.cluster-autoscaler.kubernetes.io/cni, effect: NoSchedule}]}",
        "spec: {taints: [{key: ignore-taint.cluster-autoscaler.kubernetes.io/cni, effect: NoSchedule}]}",
    ];
    patches.iter().for_each(|patch| assert_eq!(plan(&half_empty().patch("a3", patch), "").gist(), "fine", "{patch}"));
}

#[test]
fn prices_choose_the_node() {
    let sources = [
        ("annotation: example.com/price", "annotations: {example.com/price: 'PRICE'}"),
        ("label: price", "labels: {price: 'PRICE'}"),
        ("instanceTypes: {t0.1: 0.1, t0.7: 0.7}", "labels: {node.kubernetes.io/instance-type: tPRICE}"),
    ];
    for (source, metadata) in sources {
        let priced = |world: World, (node, price)| {
            world.patch(node, &format!("metadata: {{{metadata}}}").replace("PRICE", price))
        };
        let world = [("a1", "none"), ("a2", "0.7"), ("a3", "0.1")].into_iter().fold(half_empty(), priced);
        let policy = policy(&[(NAME, &format!("nodePrice: {{{source}}}"))], STEERING);
        let dump = serde_json::json!({"kind": "List", "items": world.items}).to_string();
        let plan = plan::plan(&snapshot::read(dump.as_bytes(), &policy.annotations()).unwrap(), &policy.config);
        assert_eq!((emptied(&plan), pin(&plan, "a1")), ("a2".to_owned(), "NoPrice".to_owned()), "{source}");
        assert_eq!(plan.consolidations[0].saved.price, Some(0.7));
    }
}

#[test]
fn an_empty_node_is_used_only_in_place_of_a_dearer_one() {
    let world = World::new("a1 a2").app("web", "a1 a1", "");
    assert_eq!(plan(&world, "").gist(), "fine");
    let plan = plan(&world.patch("a1", "status: {allocatable: {cpu: '16'}}"), "");
    assert_eq!((plan.routes(), plan.consolidations[0].saved.millicores), (vec!["a1>a2".to_owned(); 2], 12_000));
}

#[test]
fn a_workload_keeps_the_zones_and_hosts_that_its_hard_rules_need() {
    let port = "spec: {containers: [{name: app, ports: [{containerPort: 80, hostPort: 80}]}]}";
    let nodes_left = |pods: &str, patch: &str| {
        let plan = plan(&World::new("a1 a2 b1 b2").app("web", pods, patch).app("api", "a1 a2 b1 b2", ""), ANY_NODES);
        assert_eq!(plan.held, [], "the search should know of {patch}");
        plan.consolidations[0].remaining.nodes
    };
    assert_eq!(nodes_left("a1 a2 b1 b2", ""), 1);
    assert_eq!(nodes_left("a1 a2 b1 b2", &spread(&[(ZONE, "")])), 2);
    assert_eq!(nodes_left("a1 b1", &apart("web", ZONE)), 2);
    assert_eq!([nodes_left("a1 a2 b1", &apart("web", HOSTNAME)), nodes_left("a1 a2 b1", port)], [3, 3]);
}

#[test]
fn a_pod_stays_with_one_that_requires_it() {
    let near = apart("db", HOSTNAME).replace("podAntiAffinity", "podAffinity");
    let world = World::new("a1 a2").app("db", "a1", "").app("web", "a1", &near).app("api", "a2 a2 a2", "");
    assert_eq!(emptied(&plan(&world, "")), "a2");
}

#[test]
fn a_node_is_emptied_whole_or_not_at_all() {
    let world = World::new("a1 a2").app("web", "a1 a1 a2 a2", "");
    let limited =
        |limit: u32| world.plan(&[(NAME, ANY_NODES)], &format!("{STEERING}\nmaxNoOfPodsToEvictTotal: {limit}"));
    assert_eq!((limited(1).gist(), limited(2).moves().count()), ("TotalLimit".to_owned(), 2));
}

#[test]
fn a_node_that_a_pending_pod_would_take_is_not_emptied() {
    let world =
        World::new("a1 a2").app("web", "a1 a2", "").cpu("web-*", "1").app("large", "-", "").cpu("large-*", "3500m");
    assert_eq!(plan(&world, ANY_NODES).gist(), "RoomLost");
}

#[test]
fn a_pending_pod_takes_one_emptied_node_and_the_others_are_saved() {
    let world = World::new("a1 a2 a3 a4 a5 a6").app("web", "a1 a2 a3 a4 a5 a6", "").cpu("web-*", "600m");
    let world = world.app("large", "-", "").cpu("large-*", "3500m");
    let plan = plan(&world, "");
    let sums = &plan.consolidations[0];
    assert_eq!((plan.moves().count(), sums.saved.nodes, sums.remaining.nodes), (4, 3, 3));
    assert!(!revalidated(&plan, &world).0.is_empty());
}

#[test]
fn the_rule_that_keeps_a_node_is_named_and_its_remedy_frees_the_node() {
    let port = "spec: {containers: [{name: app, ports: [{containerPort: 80, hostPort: 80}]}]}";
    let soft = |max_skew: u32| spread(&[(ZONE, &format!("whenUnsatisfiable: ScheduleAnyway, maxSkew: {max_skew}"))]);
    let any = ANY_NODES;
    let cases = [
        ("HardSpread", "maxSkew", (spread(&[(HOSTNAME, "")]), ""), (spread(&[(HOSTNAME, "maxSkew: 2")]), "")),
        ("HardSpread", "maxSkew", (spread(&[(ZONE, "")]), ""), (spread(&[(ZONE, "maxSkew: 2")]), "")),
        ("SoftSpread", "maxSkew", (soft(1), ""), (soft(2), "")),
        ("AntiAffinity", "podAntiAffinity", (apart("web", HOSTNAME), any), (String::new(), any)),
        ("HostPort", "hostPort", (port.to_owned(), any), (String::new(), any)),
        ("FewestNodes", "minNodesPerWorkload", (String::new(), "minNodesPerWorkload: 3"), (String::new(), "")),
    ];
    for (cause, setting, strict, relaxed) in cases {
        let [strict, relaxed] =
            [strict, relaxed].map(|(patch, args)| plan(&World::new("a1 b1 c1").app("web", "a1 b1 c1", &patch), args));
        assert_eq!((pin(&strict, "a1"), strict.gist()), (format!("{cause} shop/web-0"), "fine".to_owned()));
        assert!(strict.consolidations[0].kept[0].setting().unwrap().contains(setting), "{cause}");
        assert_ne!(emptied(&relaxed), "", "{cause}");
    }
    let one_in_b = World::new("a1 a2 b1").app("db", "a1 a2", "spec: {volumes: [{name: data, emptyDir: {}}]}");
    assert_eq!(pin(&plan(&one_in_b.app("web", "a1 b1", ""), ""), "b1"), "SingleZone shop/web-1");
}

#[test]
fn what_leaves_a_pod_no_other_node_is_named() {
    let world =
        || World::new("a1 a2").app("db", "a1", "spec: {volumes: [{name: data, emptyDir: {}}]}").app("web", "a2", "");
    let term = "{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [a2]}]}";
    let local_disk = format!("spec: {{nodeAffinity: {{required: {{nodeSelectorTerms: [{term}]}}}}}}");
    let fresh = format!("status: {{conditions: [{{type: Ready, status: 'True', lastTransitionTime: '{}'}}]}}", ago(1));
    let near = apart("api", HOSTNAME).replace("podAntiAffinity", "podAffinity");
    let cases = [
        (world().patch("a1", "spec: {unschedulable: true}"), "no other node that takes pods"),
        (world().patch("web-0", "spec: {nodeSelector: {kubernetes.io/hostname: a2}}"), "node selector"),
        (world().taint("a1"), "taints"),
        (world().patch("a1", "spec: {taints: [{key: spot, effect: PreferNoSchedule}]}"), "taints"),
        (world().claim("web-0", "ReadWriteOnce").patch("disk", &local_disk), "volumes"),
        (world().patch("a1", &fresh), "only just become ready"),
        (world().app("api", "a2", "").patch("web-0", &near), "required pod affinity"),
    ];
    for (world, words) in cases {
        let reason = plan(&world, "").consolidations[0].kept[1].to_string();
        assert!(reason.contains(words), "{reason}");
    }
}

#[test]
fn max_utilization_is_the_remedy_only_if_a_higher_one_would_make_room() {
    let remedy = |cpu: &str| {
        let plan = plan(
            &World::new("a1 a2").app("web", "a1", "").app("api", "a2", "").cpu("web-0", "2").cpu("api-0", cpu),
            "",
        );
        (pin(&plan, "a1"), plan.consolidations[0].kept[0].setting())
    };
    assert_eq!(remedy("2"), ("NoRoom".to_owned(), Some("maxUtilization".to_owned())));
    assert_eq!(remedy("2100m"), ("NoRoom".to_owned(), None));
}

#[test]
fn no_saving_is_promised_on_a_node_that_its_autoscaler_keeps_for_a_daemon() {
    let verdict = |world: World, args: &str| {
        let plan = plan(&world.patch("web-*", "spec: {volumes: [{name: data, emptyDir: {}}]}"), args);
        if emptied(&plan) == "a3" { "emptied".to_owned() } else { pin(&plan, "a3") }
    };
    let annotated =
        |annotation: &str| half_empty().patch("agent-2", &format!("metadata: {{annotations: {{{annotation}}}}}"));
    assert_eq!(verdict(annotated("karpenter.sh/do-not-disrupt: 'true'"), ""), "DaemonAnnotation shop/agent-2");
    for ignored in ["karpenter.sh/do-not-disrupt: 1h", "cluster-autoscaler.kubernetes.io/safe-to-evict: 'false'"] {
        assert_eq!(verdict(annotated(ignored), ""), "emptied", "{ignored}");
    }

    let heavy = || half_empty().cpu("agent-2", "2001m");
    assert_eq!(verdict(heavy(), ""), "DaemonRequests");
    let others = [
        (half_empty().cpu("agent-2", "2"), ""),
        (heavy(), "maxDaemonUtilization: 100"),
        (heavy().patch("a3", KARPENTER), ""),
        (heavy().patch("a3", "status: {allocatable: {nvidia.com/gpu: '1'}}"), ""),
    ];
    for (case, (world, args)) in others.into_iter().enumerate() {
        assert_eq!(verdict(world, args), "emptied", "case {case}");
    }
}

#[test]
fn karpenters_nodes_get_no_taint_while_it_finds_places_for_the_pods_of_one_that_it_drains() {
    let disrupted = "spec: {taints: [{key: karpenter.sh/disrupted, effect: NoSchedule}]}";
    let world = World::new("a1 a2 a3").app("one", "a1", "").app("two", "a2", "").patch("a3", disrupted);
    let managed = |world: World| ["a1", "a2", "a3"].iter().fold(world, |world, node| world.patch(node, KARPENTER));
    let draining = world.clone().app("last", "a3", "");
    assert_eq!(plan(&managed(draining.clone()), "").gist(), "KarpenterAtWork");
    assert_eq!([managed(world), draining].map(|world| plan(&world, "").moves().count()), [1, 1]);
}

#[test]
fn a_node_that_karpenter_is_setting_up_gets_no_taint() {
    let world =
        World::new("a1 a2 a3").app("db", "a1", "spec: {volumes: [{name: data, emptyDir: {}}]}").cpu("db-0", "2");
    let gist = |labels: &str| plan(&world.clone().app("web", "a2", "").patch("a3", labels), "").gist();
    assert_eq!(gist("metadata: {labels: {karpenter.sh/registered: 'true'}}"), "KarpenterAtWork");
    assert_eq!(gist(KARPENTER), "web-0");
}

#[test]
fn it_does_not_undo_what_other_strategies_want() {
    let world = World::new("a1 a2 a3").app("web", "a1 a2", "").cpu("web-*", "1").app("api", "a3", "").cpu("api-*", "1");
    let nodes_left =
        |other: (&str, &str)| world.plan(&[(NAME, ANY_NODES), other], STEERING).consolidations[0].remaining.nodes;
    let low = |target: u32| nodes_left((LOW, &format!("thresholds: {{cpu: 10}}, targetThresholds: {{cpu: {target}}}")));
    assert_eq!([nodes_left((DUPLICATES, "")), low(80), low(40)], [2, 1, 3]);
}

/// The moves that revalidation of the whole plan lets go on a changed cluster, and the causes that hold the others.
fn revalidated(plan: &Plan, world: &World) -> (Vec<String>, Vec<&'static str>) {
    let revalidation =
        plan::revalidate(&world.snapshot(), &policy(&[(NAME, "")], STEERING).config, plan.moves(), &[], NOW - 60, 99);
    let routes =
        revalidation.moves.iter().map(|planned| format!("{}>{}", planned.subject.node, planned.landing.nodes[0]));
    (routes.collect(), revalidation.holds.values().map(Hold::cause).sorted().dedup().collect())
}

#[test]
fn if_a_planned_place_is_taken_another_is_found_or_the_node_is_given_up() {
    let pinned = |world: World, node: &str, cpu: &str| {
        let app = format!("on-{node}-{cpu}");
        world.app(&app, node, "spec: {volumes: [{name: data, emptyDir: {}}]}").cpu(&format!("{app}-*"), cpu)
    };
    let world = World::new("a1 a2 a3").app("one", "a3", "").app("two", "a3", "").cpu("one-*", "1").cpu("two-*", "1");
    let world = pinned(pinned(world, "a1", "1"), "a2", "3");
    let plan = plan(&world, "");
    // One at a time, so that neither overtakes the other.
    assert_eq!(revalidated(&plan, &world), (vec!["a3>a1".to_owned()], vec!["Contested"]));

    let taken = pinned(world, "a1", "2");
    assert_eq!(revalidated(&plan, &taken.clone().cpu("on-a2-3-*", "1")).0[0], "a3>a2");
    let (routes, causes) = revalidated(&plan, &taken.cpu("on-a2-3-*", "2"));
    assert_eq!((routes.len(), causes), (0, vec!["NoImprovement", "PartnerStays"]));
}

#[test]
fn two_replacements_are_not_scheduled_together_if_they_could_overfill_a_node() {
    let pinned = "spec: {volumes: [{name: data, emptyDir: {}}]}";
    let at_once = |cpu_on_a2: &str| {
        let world = World::new("a1 a2 x1").app("first", "a1", pinned).app("second", "a2", pinned);
        let world = world.app("large", "x1", "").app("small", "x1", "spec: {nodeSelector: {pool: b}}");
        let world = world.patch("a2", "metadata: {labels: {pool: b}}").cpu("first-*", "1").cpu("second-*", cpu_on_a2);
        let world = world.cpu("large-*", "1500m").cpu("small-*", "500m");
        revalidated(&plan(&world, ""), &world)
    };
    // Below 90 %, `a2` has room for either pod, and the scheduler would let it have both.
    assert_eq!(at_once("2"), (vec!["x1>a1".to_owned()], vec!["Contested"]));
    assert_eq!(at_once("2500m"), (vec!["x1>a1".to_owned(), "x1>a2".to_owned()], vec![]));
}

#[test]
fn a_node_that_has_gained_a_pod_is_given_up() {
    let newcomer = half_empty().app("new", "a3", &format!("metadata: {{creationTimestamp: '{}'}}", ago(5)));
    assert_eq!(revalidated(&plan(&half_empty(), ""), &newcomer), (vec![], vec!["NodeRefilled"]));
}

#[test]
fn a_move_that_has_become_a_surge_is_checked_before_the_evictions_that_wait_for_it() {
    let top = "steering: true\nsurge: WhenNeeded";
    let pinned = "spec: {volumes: [{name: data, emptyDir: {}}]}";
    let world = World::new("a1 a2 a3").app("db", "a1 a2", pinned).app("api", "a1 a3", "").app("web", "a1 a3", "");
    let mut moves = world.plan(&[(NAME, "")], top).moves().cloned().collect_vec();
    moves[1].method = plan::Method::Surge;
    let config = policy(&[(NAME, "")], top).config;
    let revalidation = plan::revalidate(&world.snapshot(), &config, moves.iter(), &[], NOW, 1);
    assert_eq!(revalidation.moves[0].subject.pod, moves[1].subject.pod);
}

#[test]
fn an_eviction_that_waits_for_a_surge_takes_no_room_yet() {
    let top = "steering: true\nsurge: WhenNeeded";
    let pinned = "spec: {volumes: [{name: data, emptyDir: {}}]}";
    let world = World::new("a1 a2 a3").app("db", "a1 a2", pinned).app("lone", "a3", "").app("web", "a1 a3", "");
    let plan = world.plan(&[(NAME, "")], top);
    let config = policy(&[(NAME, "")], top).config;
    let (surge, eviction) = (plan.nth(0), plan.nth(1));
    let revalidation = plan::revalidate(&world.snapshot(), &config, [eviction].into_iter(), &[surge], NOW, 9);
    assert_eq!((revalidation.moves.len(), &revalidation.holds["web-1"]), (0, &Hold::SurgeFirst));
    let afterwards = plan::revalidate(&world.snapshot(), &config, [eviction].into_iter(), &[], NOW, 9);
    assert_eq!(afterwards.moves.len(), 1);
}

/// `x1` and `x2` are to be emptied. `a1` has room for one of their pods, and `a2` for the other.
fn two_places() -> World {
    let pinned = "spec: {volumes: [{name: data, emptyDir: {}}]}";
    let world = World::new("a1 a2 x1 x2").app("first", "a1", pinned).app("second", "a2", pinned);
    let world = world.app("small", "x1", "").app("large", "x2", "");
    world.cpu("first-*", "2500m").cpu("second-*", "1500m").cpu("small-*", "1").cpu("large-*", "2")
}

/// The routes that revalidation lets go if only this pod's move is due.
fn revalidated_alone(plan: &Plan, world: &World, pod: &str) -> Vec<String> {
    let (due, postponed): (Vec<_>, Vec<_>) = plan.moves().partition(|planned| planned.subject.pod == pod);
    let config = policy(&[(NAME, "")], STEERING).config;
    let revalidation = plan::revalidate(&world.snapshot(), &config, due.into_iter(), &postponed, NOW - 60, 99);
    revalidation.moves.iter().map(|planned| format!("{}>{}", planned.subject.node, planned.landing.nodes[0])).collect()
}

#[test]
fn a_move_that_is_not_due_yet_keeps_its_place_and_its_node_gets_no_pod() {
    let plan = plan(&two_places(), "");
    assert_eq!(plan.routes().iter().sorted().collect_vec(), ["x1>a1", "x2>a2"]);
    // `a1` has filled up, and a new node is fuller than `a2` and `x2`.
    let pinned = "spec: {volumes: [{name: data, emptyDir: {}}]}";
    let node = "kind: Node, metadata: {name: b1}, status: {allocatable: {cpu: '4', memory: 16Gi, pods: '110'}, \
                conditions: [{type: Ready, status: 'True'}]}";
    let world = two_places().cpu("first-*", "3").add(node).app("third", "b1", pinned).cpu("third-*", "2500m");
    assert_eq!(revalidated_alone(&plan, &world, "small-0"), ["x1>b1"]);
}

#[test]
fn while_a_replacement_has_no_node_a_pod_waits_for_its_own_place() {
    let plan = plan(&two_places(), "");
    let only_a1 = "spec: {nodeSelector: {kubernetes.io/hostname: a1}}";
    let pending = format!("{only_a1}, metadata: {{creationTimestamp: '{}'}}", ago(1));
    let beside = |node: &str, patch: &str| {
        revalidated_alone(&plan, &two_places().app("new", node, patch).cpu("new-*", "500m"), "small-0")
    };
    assert_eq!((beside("a1", only_a1), beside("-", &pending)), (vec!["x1>a2".to_owned()], vec![]));
}
