//! `doctor`'s verdict on topology hints, against the real EndpointSlice controller.

use std::collections::BTreeMap;

use fastrand::Rng;
use itertools::Itertools;
use serde_json::{Value, json};

use crate::harness::{Cluster, Node, Rebalancer, Role, User, until, until_some};

/// Not the namespace of the stand-in kubelets: these pods need addresses, and some stay unready.
const CORE: &str = "/api/v1/namespaces/routing";
const ZONE: &str = "topology.kubernetes.io/zone";
const MASTER: &str = "node-role.kubernetes.io/master";
const CONTROL_PLANE: &str = "node-role.kubernetes.io/control-plane";
const MODE: &str = "service.kubernetes.io/topology-mode";
const OLDER_MODE: &str = "service.kubernetes.io/topology-aware-hints";

struct Bench {
    cluster: Cluster,
    /// It cannot read EndpointSlices, so its verdicts are predictions.
    blind: User,
    pods: usize,
}

impl Bench {
    fn new(nodes: &[String]) -> Self {
        let cluster = Cluster::new(nodes.iter().map(|name| Node::new(name)), []);
        cluster.control_plane.api.post("/api/v1/namespaces", &json!({"metadata": {"name": "routing"}}));
        cluster.control_plane.api.post(&format!("{CORE}/serviceaccounts"), &json!({"metadata": {"name": "default"}}));
        Self { blind: cluster.user(Role::complete()), cluster, pods: 0 }
    }

    /// A Service of the same name as one of its `sets` selects it.
    fn pod(&mut self, node: &str, ready: bool, sets: &[String]) {
        self.pods += 1;
        let (api, name, address) =
            (&self.cluster.control_plane.api, format!("p{}", self.pods), format!("10.0.0.{}", self.pods));
        let labels: BTreeMap<_, _> = sets.iter().map(|set| (set, "in")).collect();
        let spec = json!({"nodeName": node, "containers": [{"name": "main", "image": "none"}]});
        api.post(&format!("{CORE}/pods"), &json!({"metadata": {"name": name, "labels": labels}, "spec": spec}));
        let status =
            json!({"phase": "Running", "podIP": address, "podIPs": [{"ip": address}], "conditions": readiness(ready)});
        api.patch(&format!("{CORE}/pods/{name}/status"), &json!({"status": status}));
    }

    fn node(&self, name: &str, labels: &Value, cpu: &str, ready: bool) {
        let status = json!({"allocatable": {"cpu": cpu}, "conditions": readiness(ready)});
        let patch = json!({"metadata": {"labels": labels}, "status": status});
        self.cluster.control_plane.api.patch(&format!("/api/v1/nodes/{name}/status"), &patch);
    }

    /// Adding a node makes the controller count them all again. An endpoint on it shows that it was seen.
    fn recount(&mut self) {
        let name = format!("marker-{}", self.pods);
        self.cluster.control_plane.api.post("/api/v1/nodes", &json!({"metadata": {"name": name}}));
        self.pod(&name, true, std::slice::from_ref(&name));
        self.service(&name, &name, json!({}), json!({}));
        self.has_hints(&name, 1);
        self.cluster.control_plane.api.delete(&format!("{CORE}/services/{name}"));
    }

    fn service(&self, name: &str, set: &str, annotations: Value, mut spec: Value) {
        (spec["selector"], spec["ports"]) = (json!({set: "in"}), json!([{"port": 80}]));
        let service = json!({"metadata": {"name": name, "annotations": annotations}, "spec": spec});
        self.cluster.control_plane.api.post(&format!("{CORE}/services"), &service);
    }

    fn touch(&self, service: &str) {
        let patch = json!({"metadata": {"annotations": {"refreshed-at": jiff::Timestamp::now()}}});
        self.cluster.control_plane.api.patch(&format!("{CORE}/services/{service}"), &patch);
    }

    /// Once the slices have this many endpoints. Hints are written together with them.
    fn has_hints(&self, service: &str, endpoints: usize) -> bool {
        let slices = "/apis/discovery.k8s.io/v1/namespaces/routing/endpointslices";
        until_some(&format!("{service} has its endpoints"), || {
            let slices = self
                .cluster
                .control_plane
                .api
                .list(&format!("{slices}?labelSelector=kubernetes.io/service-name={service}"));
            let all = slices.iter().filter_map(|slice| slice["endpoints"].as_array()).flatten().collect_vec();
            let mut ready = all.iter().filter(|endpoint| endpoint["conditions"]["ready"] == true).peekable();
            (all.len() == endpoints)
                .then(|| ready.peek().is_some() && ready.all(|endpoint| endpoint["hints"].is_object()))
        })
    }

    fn verdicts(&self, user: &User) -> BTreeMap<String, Value> {
        let routing = Rebalancer::doctor().user(user).run().exits(0).array("routing");
        routing.into_iter().map(|verdict| (verdict["service"].as_str().unwrap().to_owned(), verdict)).collect()
    }
}

fn readiness(ready: bool) -> Value {
    json!([{"type": "Ready", "status": if ready { "True" } else { "False" }}])
}

/// Releases before 1.27 know only the older annotation.
fn auto() -> Value {
    json!({MODE: "Auto", OLDER_MODE: "Auto"})
}

#[test]
#[ignore = "slow"]
fn a_master_and_two_workers_in_two_zones_and_a_stale_count() {
    let mut bench = Bench::new(&["master", "a1", "b1"].map(String::from));
    bench.node("master", &json!({MASTER: ""}), "4", true);
    bench.node("a1", &json!({ZONE: "a"}), "4", true);
    bench.node("b1", &json!({ZONE: "b"}), "4", true);
    for index in 0..6 {
        bench.pod(["a1", "b1"][index % 2], true, &(index + 1..=6).map(|size| format!("s{size}")).collect_vec());
    }
    bench.recount();
    let seeing = bench.cluster.user(Role::complete().with("list", "endpointslices.discovery.k8s.io"));
    for (replicas, is_on) in [(2, true), (3, false), (4, true), (6, true)] {
        let name = format!("s{replicas}");
        bench.service(&name, &name, auto(), json!({}));
        assert_eq!(bench.has_hints(&name, replicas), is_on, "{name}");
        assert_eq!(bench.verdicts(&bench.blind)[&name]["hintsOn"], is_on, "{name}");
        until("doctor sees the slices", || bench.verdicts(&seeing)[&name]["observed"] == is_on);
    }
    let snapshot = Rebalancer::snapshot().user(&seeing).run().exits(0).stdout;
    let from_file = Rebalancer::doctor().file("--snapshot", &snapshot).run().exits(0);
    assert_eq!(from_file.stdout, Rebalancer::doctor().user(&seeing).run().exits(0).stdout);

    // A change of CPU alone does not make the controller count again.
    bench.node("b1", &json!({}), "0", true);
    bench.recount();
    until("the hints are off", || !bench.has_hints("s6", 6));
    bench.node("b1", &json!({}), "4", true);
    bench.touch("s6");
    until("doctor says so", || bench.verdicts(&seeing)["s6"]["causes"] == json!(["hints-stale"]));
    bench.recount();
    bench.touch("s6");
    until("the fix has worked", || bench.verdicts(&seeing)["s6"]["observed"] == true);
    assert_eq!(bench.cluster.control_plane.writes(), []);
}

#[test]
#[ignore = "slow"]
fn the_verdict_is_the_controllers_on_seeded_clusters() {
    const CLUSTERS: usize = 110;
    const SERVICES: usize = 4;
    const PODS: usize = 24;
    let (mut rng, nodes) = (Rng::with_seed(5), (0..6).map(|index| format!("n{index}")).collect_vec());
    let mut bench = Bench::new(&nodes);
    let members = (1..=PODS).map(|size| rng.choose_multiple(0..PODS, size)).collect_vec();
    for pod in 0..PODS {
        let sets = members.iter().filter(|set| set.contains(&pod)).map(|set| format!("s{}", set.len())).collect_vec();
        bench.pod(rng.choice(&nodes).unwrap(), rng.u8(..8) > 0, &sets);
    }

    let mut outcomes = Vec::new();
    for round in 0..CLUSTERS {
        let (zones, is_uniform) = (rng.choice([1, 2, 2, 2, 3, 3, 3, 4]).unwrap(), rng.bool());
        for (index, node) in nodes.iter().enumerate() {
            let zone = format!("z{}", if is_uniform { index % zones } else { rng.usize(..zones) });
            let mut labels = json!({ZONE: zone, "kubernetes.io/zone": null, "kubernetes.io/role": null, MASTER: null, CONTROL_PLANE: null});
            let mut cpu = if is_uniform { "4" } else { rng.choice(["1", "2", "3920m", "4", "8", "16"]).unwrap() };
            match rng.u8(..80) {
                0 => labels[ZONE] = Value::Null,
                1 => (labels[ZONE], labels["kubernetes.io/zone"]) = (Value::Null, json!(zone)),
                2 => cpu = "0",
                3 | 4 => (labels[ZONE], labels[MASTER]) = (Value::Null, json!("")),
                5..9 => labels[MASTER] = json!("false"),
                9..14 => labels[CONTROL_PLANE] = json!(""),
                14..17 => labels["kubernetes.io/role"] = json!("master"),
                _ => {}
            }
            bench.node(node, &labels, cpu, rng.u8(..12) > 0);
        }
        bench.recount();
        let services =
            (0..SERVICES).map(|index| (format!("r{round}-{index}"), rng.usize(1..=PODS >> (index % 2)))).collect_vec();
        for (name, size) in &services {
            let (annotations, spec) = match rng.u8(..10) {
                0 => (json!({MODE: "AUTO"}), json!({})),
                1 => (json!({}), json!({"trafficDistribution": "PreferClose"})),
                2 => (auto(), json!({"trafficDistribution": "PreferClose"})),
                3 => (auto(), json!({"publishNotReadyAddresses": true})),
                4 => (json!({OLDER_MODE: "auto"}), json!({})),
                _ => (auto(), json!({})),
            };
            bench.service(name, &format!("s{size}"), annotations, spec);
        }
        let theirs = services.iter().map(|(name, size)| bench.has_hints(name, *size)).collect_vec();
        let verdicts = bench.verdicts(&bench.blind);
        for ((name, _), is_on) in services.iter().zip(theirs) {
            let verdict = verdicts.get(name);
            assert_eq!(verdict.is_some_and(|own| own["hintsOn"] == true), is_on, "{name}: {verdict:?}");
            outcomes.push(verdict.map_or("not asked", |own| own["causes"][0].as_str().unwrap_or("on")).to_owned());
            bench.cluster.control_plane.api.delete(&format!("{CORE}/services/{name}"));
        }
    }
    let outcomes: BTreeMap<_, _> = outcomes.into_iter().counts().into_iter().collect();
    println!("{outcomes:#?}");
    let causes = [
        "node-without-zone",
        "wrong-zone-label",
        "node-without-cpu",
        "one-zone",
        "too-few-endpoints",
        "endpoint-without-zone",
    ];
    assert!(causes.iter().all(|cause| outcomes.contains_key(&format!("hints-{cause}"))) && outcomes["on"] > CLUSTERS);
}
