use itertools::Itertools;

use super::*;
use crate::analysis::simulate::Likelihood;
use crate::cluster::model::{HOSTNAME, ZONE};
use crate::planning::node_types;
use crate::planning::strategy::consolidate::NAME;
use crate::testing::{World, policy, spread};

/// A node of a `World` is `old`.
const TYPES: &str = "nodeTypes:
- {name: old, allocatable: {cpu: 4, memory: 16Gi}, price: 10, available: false}
- {name: small, allocatable: {cpu: 2, memory: 8Gi}, price: 3}
- {name: large, allocatable: {cpu: 8, memory: 32Gi}, price: 11}
";

fn ask(world: &World, types: Option<&str>, args: &str) -> Result<Advice, BadRequest> {
    let policy = policy(&[(NAME, args)], "");
    let types = types.map(|text| node_types::read("types", text).0.unwrap());
    rightsize(&world.snapshot(), policy.config, &Consolidate::of_policy(&policy.canonical, None), types)
}

fn advice(world: &World, args: &str) -> Advice {
    ask(world, Some(TYPES), args).unwrap()
}

/// The type of each node to add, and then the nodes to drain.
fn gist(advice: &Advice) -> String {
    let added = advice.add.iter().flat_map(|bought| vec![&bought.name; bought.count]).sorted().join(" ");
    format!("{added} for {}", advice.drain.iter().join(" "))
}

/// Six pods of 0.8 cores.
fn web(patch: &str) -> World {
    World::new("a1 a2 a3").app("web", "a1 a1 a2 a2 a3 a3", patch).cpu("web-*", "800m")
}

#[test]
fn the_answer_says_if_the_drain_would_not_begin() {
    let advice = advice(&web("spec: {volumes: [{name: data, emptyDir: {}}]}"), "");
    assert!(advice.answer.ends_with("drain 3 nodes. As things are, rebalancer drain would not empty those."));
}

#[test]
fn it_names_the_nodes_to_add_and_to_drain_the_saving_and_the_bound() {
    let advice = advice(&web(""), "");
    assert_eq!(
        (gist(&advice), advice.saving, advice.lower_bound),
        ("small small small for a1 a2 a3".to_owned(), 21.0, 8.0)
    );
    assert_eq!(advice.answer, "To save a price of 21, which is 70 %, add 3 nodes and drain 3 nodes.");
    let json = serde_json::to_value(&advice).unwrap();
    assert_eq!(json["mix"][1], serde_json::json!({"type": "small", "current": 0, "proposed": 3}));
    assert_eq!([&json["proposed"]["cores"], &json["add"][0]["each"]["price"]], [6.0, 3.0]);
    assert_eq!([&json["check"]["podsFit"], &json["check"]["drainFinishes"]], ["yes", "likely"]);
}

#[test]
fn daemon_sets_max_utilization_and_the_fewest_nodes_count() {
    let with_agent = web("").app("agent", "a1 a2 a3", "").owned_by("agent-*", "DaemonSet").cpu("agent-*", "500m");
    assert_eq!(gist(&advice(&with_agent, "minNodesPerWorkload: 1")), "large for a1 a2 a3");
    assert_eq!(gist(&advice(&with_agent, "")), "large small for a1 a2 a3");
    assert_eq!(gist(&advice(&web(""), "maxUtilization: 70, minNodesPerWorkload: 1")), "large for a1 a2 a3");
}

#[test]
fn hard_rules_count() {
    let term = format!("{{topologyKey: {HOSTNAME}, labelSelector: {{matchLabels: {{app: web}}}}}}");
    let apart = format!(
        "spec: {{affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}}}"
    );
    let zones = |patch: &str| {
        let advice = advice(&World::new("a1 b1 c1").app("web", "a1 b1 c1", patch), "minNodesPerWorkload: 1");
        advice.add.iter().flat_map(|bought| vec![bought.zone.clone().unwrap(); bought.count]).collect_vec()
    };
    assert_eq!([zones("").len(), zones(&apart).len()], [1, 3]);
    assert_eq!(zones(&spread(&[(ZONE, "")])), ["a", "b", "c"]);
}

#[test]
fn a_pod_gets_a_type_with_its_label_and_others_keep_off_its_taint() {
    let pool = "- {name: db, allocatable: {cpu: 8, memory: 32Gi}, price: 2, labels: {pool: db}, \
                taints: [{key: db, effect: NoSchedule}]}";
    let world = web("").app("db", "a1", "spec: {nodeSelector: {pool: db}, tolerations: [{key: db, operator: Exists}]}");
    let advice =
        ask(&world.patch("a1", "metadata: {labels: {pool: db}}"), Some(&format!("{TYPES}{pool}")), "").unwrap();
    assert_eq!(gist(&advice), "db small small small for a1 a2 a3");
}

#[test]
fn headroom_and_pending_pods_get_their_nodes() {
    let roomy = advice(&web(""), "headroom: {nodes: 1}");
    assert_eq!((roomy.proposed.price, roomy.survival.unwrap().pending_pods), (Some(12.0), 0));

    let world = World::new("a1").app("web", "a1", "").app("big", "-", "").app("huge", "-", "");
    let advice = advice(&world.cpu("big-*", "7").cpu("huge-*", "9"), "");
    assert_eq!((gist(&advice), advice.saving), ("large for a1".to_owned(), -1.0));
    assert!(advice.notes[0].ends_with("left out: shop/huge-0."), "{:?}", advice.notes);
}

#[test]
fn a_node_that_cannot_be_drained_stays_and_is_filled() {
    let cases = [
        ("web-0", "metadata: {ownerReferences: []}", "shop/web-0: it has no controller"),
        ("a1", "metadata: {annotations: {karpenter.sh/do-not-disrupt: 'true'}}", "its annotation"),
        ("a1", "status: {allocatable: {memory: 20Gi}}", "its price is not known"),
    ];
    for (name, patch, reason) in cases {
        let advice = advice(&web("").patch(name, patch), "");
        assert_eq!(gist(&advice), "small for a2 a3", "{patch}");
        assert!(advice.staying[0].reason.starts_with(reason), "{patch}");
    }
}

#[test]
fn what_would_stop_the_drain_is_named() {
    let check = advice(&web("spec: {volumes: [{name: data, emptyDir: {}}]}"), "").check.unwrap();
    assert_eq!((check.drain_finishes, check.obstacles[0].hold.cause()), (Some(Likelihood::No), "LocalStorage"));
}

#[test]
fn without_a_file_it_takes_the_own_types_and_prefers_the_nodes_that_exist() {
    let own = |world: &World| ask(world, None, "").unwrap();
    let advice = own(&web(""));
    assert_eq!((advice.add.len(), advice.drain.len(), advice.saving, advice.current.price), (0, 1, 4.0, None));
    let mixed = web("").patch("a1", "status: {allocatable: {cpu: 16}}").patch("a2", "status: {allocatable: {cpu: 16}}");
    assert_eq!(gist(&own(&mixed)), "a3 for a1 a2");
    let full = own(&web("").cpu("web-*", "1800m"));
    assert_eq!((full.answer.as_str(), full.check.is_none()), ("No cheaper mix of nodes was found.", true));
}

#[test]
fn with_no_price_for_any_present_node_it_says_what_to_list() {
    let error = ask(&web(""), Some(&TYPES.replace("16Gi", "64Gi")), "").err().unwrap().to_string();
    assert!(error.contains("a1 has 4 cores, 16 GiB of memory"), "{error}");
}

/// Millicores and mebibytes.
type Amounts = [i64; 2];

/// The least price of nodes that hold the pods, from that of every subset of them.
fn least_price(pods: &[Amounts], types: &[(Amounts, i64)]) -> i64 {
    let one_node = (0..1_usize << pods.len()).map(|set| {
        let sum =
            |resource: usize| (0..pods.len()).filter(|pod| set >> pod & 1 == 1).map(|pod| pods[pod][resource]).sum();
        let sums: Amounts = [sum(0), sum(1)];
        let fitting = types.iter().filter(|(room, _)| sums[0] <= room[0] && sums[1] <= room[1]);
        fitting.map(|&(_, price)| price).min().unwrap_or(i64::from(i32::MAX))
    });
    let mut least = one_node.collect_vec();
    for set in 1..least.len() {
        let parts = std::iter::successors(Some(set), |part| Some((part - 1) & set).filter(|&part| part > 0));
        least[set] = parts.skip(1).map(|part| least[part] + least[set ^ part]).fold(least[set], i64::min);
    }
    least[least.len() - 1]
}

/// The mean of how far the price is above the least, in percent.
fn mean_gap(seeds: std::ops::Range<u64>) -> f64 {
    let gaps = seeds.clone().map(|seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut types = vec![([4000, 16 << 10], 90)];
        for _ in 0..3 {
            let cores = [2, 4, 8][random.usize(..3)];
            let gibibytes = cores * [2, 4, 8][random.usize(..3)];
            types.push(([cores * 1000, gibibytes << 10], (cores * 8 + gibibytes) * random.i64(85..=115) / 100));
        }
        let listed = types.iter().enumerate().map(|(index, ([cpu, memory], price))| {
            format!("- {{name: t{index}, allocatable: {{cpu: {cpu}m, memory: {memory}Mi}}, price: {price}}}")
        });
        let listed = format!("nodeTypes:\n{}", listed.format("\n"));
        let pods =
            (0..random.usize(6..=10)).map(|_| [random.i64(2..=17) * 100, random.i64(1..=12) * 512]).collect_vec();
        let nodes = "a0 a1 a2 a3 a4";
        let world = World::new(nodes).app("agent", nodes, "").owned_by("agent-*", "DaemonSet");
        let typed = "metadata: {labels: {node.kubernetes.io/instance-type: t0}}";
        let world = nodes.split(' ').fold(world, |world, node| world.patch(node, typed));
        let world = pods.iter().enumerate().fold(world, |world, (index, [cpu, memory])| {
            let container = format!("{{name: app, resources: {{requests: {{cpu: {cpu}m, memory: {memory}Mi}}}}}}");
            world.app(
                &format!("app{index}"),
                &format!("a{}", index % 5),
                &format!("spec: {{containers: [{container}]}}"),
            )
        });
        let advice = ask(&world, Some(&listed), "").unwrap();
        assert_eq!(advice.check.unwrap().drain_finishes, Some(Likelihood::Likely), "seed {seed}");
        let rooms = types.iter().map(|&([cpu, memory], price)| ([cpu * 9 / 10 - 100, memory * 9 / 10 - 400], price));
        let least = least_price(&pods, &rooms.collect_vec()) as f64;
        assert!(advice.lower_bound <= least, "seed {seed}");
        100.0 * (advice.proposed.cost() / least - 1.0).max(0.0)
    });
    gaps.sum::<f64>() / seeds.count() as f64
}

#[test]
fn the_mix_is_close_to_that_of_an_exhaustive_search_and_can_be_drained_to() {
    assert!(mean_gap(0..5) <= 2.0);
}

#[test]
#[ignore = "slow"]
fn so_it_is_on_a_hundred_clusters() {
    let gap = mean_gap(0..100);
    println!("the mean gap is {gap:.2} %");
    assert!(gap <= 2.0);
}
