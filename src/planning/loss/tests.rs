//! Headroom as `ConsolidateNodes` keeps it, judged by `simulate`.

use itertools::Itertools;
use serde_json::{Value, json};

use crate::analysis::simulate::{Request, simulate};
use crate::cluster::model::{HOSTNAME, ZONE};
use crate::planning::plan::{self, Pin, Plan};
use crate::planning::strategy::consolidate::NAME;
use crate::testing::{World, policy, spread};

const ONE_NODE: &str = "headroom: {nodes: 1}";
const PINNED: &str = "spec: {volumes: [{name: data, emptyDir: {}}]}";

fn plan(world: &World, args: &str) -> Plan {
    world.plan(&[(NAME, args)], "steering: true")
}

fn nodes_left(world: &World, args: &str) -> i64 {
    plan(world, args).consolidations[0].remaining.nodes
}

fn survival(plan: &Plan) -> Value {
    serde_json::to_value(plan).unwrap()["consolidation"][0]["survival"].take()
}

/// In the worst order of the worst loss of a value of this label.
fn most_pending(world: &World, key: &str) -> usize {
    let request = Request { each: vec![key.to_owned()], ..Request::default() };
    let simulation = simulate(&world.snapshot(), policy(&[(NAME, "")], "").config, &request).unwrap();
    simulation.cases.iter().map(|case| case.most_pending).max().unwrap()
}

fn apart(app: &str, key: &str) -> String {
    let term = format!("{{topologyKey: {key}, labelSelector: {{matchLabels: {{app: {app}}}}}}}");
    format!("spec: {{affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}}}")
}

/// Six pods of one core on six nodes, of which two would hold them.
fn sparse() -> World {
    let nodes = "a1 a2 a3 b1 b2 b3";
    World::new(nodes).app("web", nodes, "").cpu("web-*", "1")
}

#[test]
fn without_headroom_the_plan_says_whether_the_fullest_node_may_be_lost() {
    let tight = survival(&plan(&sparse(), ""));
    assert_eq!(
        [&tight["survives"], &tight["pendingPods"], &tight["headroom"]],
        [&json!(false), &json!(2), &json!(null)]
    );
    assert!(tight["detail"].as_str().unwrap().contains("headroom: {nodes: 1}"));
    assert_eq!(survival(&plan(&sparse(), "maxUtilization: 50"))["survives"], true);
}

#[test]
fn as_many_nodes_stay_as_the_loss_needs_and_the_plan_says_why() {
    let args = ["", ONE_NODE, "headroom: {nodes: 2}", "headroom: {zones: 1}", "headroom: {nodes: 6}"];
    assert_eq!(args.map(|args| nodes_left(&sparse(), args)), [2, 3, 4, 4, 6]);
    let plan = plan(&sparse(), ONE_NODE);
    assert_eq!(survival(&plan)["detail"], "the loss of any 1 node would leave no pod Pending");
    assert!(plan.consolidations[0].kept.iter().any(|kept| kept.pin == Pin::Headroom));
    assert_eq!(self::plan(&sparse().packed(&plan), ONE_NODE).gist(), "fine");
}

#[test]
fn a_pod_whose_move_is_taken_back_is_not_explained_as_moving() {
    let snapshot = sparse().snapshot();
    let config = policy(&[(NAME, ONE_NODE)], "steering: true").config;
    let pods = snapshot.pods().map(|(pod, _)| pod).collect_vec();
    let traced = plan::traced_plan(&snapshot, &config, &pods);
    let accepted = pods.iter().filter(|&&pod| traced.trace.rulings(pod, 0).any(|ruling| ruling.holds.is_empty()));
    assert_eq!((accepted.count(), traced.plan.moves().count()), (3, 3));
}

#[test]
fn replicas_that_need_a_host_each_get_a_further_one_that_they_may_use() {
    let in_b = "spec: {nodeSelector: {topology.kubernetes.io/zone: b}}";
    let world = World::new("a1 a2 b1 b2 b3 b4").app("db", "b1 b2", &apart("db", HOSTNAME)).patch("db-*", in_b);
    let world = world.app("web", "a1 a2 b3 b4", "");
    let kept = |args| plan(&world, args).consolidations[0].kept.iter().map(|kept| &kept.node[..1]).join("");
    assert_eq!([kept("minNodesPerWorkload: 1"), kept("minNodesPerWorkload: 1, headroom: {nodes: 1}")], ["bb", "bbb"]);
}

#[test]
fn no_pod_takes_the_room_that_a_pool_needs_for_its_own_loss() {
    let in_b = "spec: {nodeSelector: {topology.kubernetes.io/zone: b}}";
    let world = World::new("a1 b1 b2").app("db", "b1 b2", in_b).patch("db-*", PINNED).cpu("db-*", "1800m");
    let world = world.app("web", "a1", "").cpu("web-*", "1");
    assert_eq!([nodes_left(&world, ""), nodes_left(&world, ONE_NODE)], [2, 3]);
}

#[test]
fn a_pod_that_no_node_would_help_keeps_none_and_the_plan_says_so() {
    let tied = "spec: {nodeSelector: {kubernetes.io/hostname: a1}}";
    let plan = plan(&sparse().app("db", "a1", tied), ONE_NODE);
    let survival = survival(&plan);
    assert_eq!(plan.consolidations[0].remaining.nodes, 3);
    assert_eq!([&survival["worstLoss"], &survival["pendingPods"]], [&json!("a1"), &json!(1)]);
    assert_eq!(nodes_left(&sparse().app("db", "a1 b1", &apart("db", ZONE)), "headroom: {zones: 1}"), 4);
}

/// Nodes of 4 or 8 cores in three zones, about two fifths full. Some workloads repel their replicas, or spread them.
fn random(seed: u64, nodes: usize) -> World {
    let mut random = fastrand::Rng::with_seed(seed);
    let names = (0..nodes).map(|index| format!("{}{index}", ["a", "b", "c"][index % 3])).collect_vec();
    let mut world = World::new(&names.join(" "));
    let mut free = names.iter().map(|_| [4000, 8000][random.usize(..2)]).collect_vec();
    for (name, cpu) in names.iter().zip(&free) {
        world = world.patch(name, &format!("status: {{allocatable: {{cpu: {cpu}m}}}}"));
    }
    free.iter_mut().for_each(|cpu| *cpu /= 2);
    for app in (0..nodes * 3 / 2).map(|index| format!("app{index}")) {
        let cpu = [300, 500, 1000, 1500][random.usize(..4)];
        let first = random.usize(..nodes);
        let hosts = (first..first + random.usize(1..=3)).map(|node| node % nodes);
        let hosts = hosts.take_while(|&node| free[node] >= cpu).collect_vec();
        let rule = match random.usize(..4) {
            0 => apart(&app, HOSTNAME),
            1 => spread(&[(ZONE, &format!("labelSelector: {{matchLabels: {{app: {app}}}}}"))]),
            _ => String::new(),
        };
        if !hosts.is_empty() {
            hosts.iter().for_each(|&node| free[node] -= cpu);
            let places = hosts.iter().map(|&node| &names[node]).join(" ");
            world = world.app(&app, &places, &rule).cpu(&format!("{app}-*"), &format!("{cpu}m"));
        }
    }
    world
}

/// Returns how many nodes were emptied in all.
fn assert_survival(worlds: impl Iterator<Item = World>, args: &str, key: &str) -> usize {
    let emptied = worlds.enumerate().map(|(seed, world)| {
        let plan = plan(&world, args);
        assert_eq!(
            (most_pending(&world.packed(&plan), key), &survival(&plan)["survives"]),
            (0, &json!(true)),
            "{args}, seed {seed}"
        );
        plan.consolidations[0].emptied.len()
    });
    emptied.sum()
}

#[test]
fn after_packing_with_headroom_no_lost_node_leaves_a_pod_pending() {
    let worlds = || (0..20).map(|seed| random(seed, 9));
    let emptied = assert_survival(worlds(), ONE_NODE, HOSTNAME);
    let fails_without = worlds().any(|world| most_pending(&world.clone().packed(&plan(&world, "")), HOSTNAME) > 0);
    assert!(emptied >= 30 && fails_without, "{emptied} nodes were emptied");
}

#[test]
fn the_same_holds_for_a_zone() {
    let emptied = assert_survival((0..4).map(|seed| random(seed, 12)), "headroom: {zones: 1}", ZONE);
    assert!(emptied >= 4, "{emptied} nodes were emptied");
}

#[test]
#[ignore = "slow"]
fn the_same_holds_where_the_scheduler_chooses_each_landing() {
    for (args, key) in [(ONE_NODE, HOSTNAME), ("headroom: {zones: 1}", ZONE)] {
        let emptied = assert_survival((0..2).map(|seed| random(seed, 120)), args, key);
        assert!(emptied >= 60, "{emptied} nodes were emptied with {args}");
    }
}
