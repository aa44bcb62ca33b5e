//! Seeded clusters, pods and scheduler profiles that between them use every filter and score.

use std::ops::Range;

use fastrand::Rng;
use serde_json::{Value, json};

const HOSTNAME: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
const GPU: &str = "example.com/gpu";
const DRIVER: &str = "disks.example.com";
const ZONES: [&str; 3] = ["a", "b", "c"];
/// As a pod names it, as a node does, and its size in MiB.
const IMAGES: [(&str, &str, u64); 4] = [
    ("tiny:1", "tiny:1", 10),
    ("plain", "plain:latest", 300),
    ("example.com:5000/big", "example.com:5000/big:latest", 900),
    ("huge:2", "huge:2", 2500),
];
const APPS: usize = 10;
const CLAIMS: usize = 12;
pub const RUNTIME_CLASS: &str = "sandbox";

pub struct Random {
    rng: Rng,
    seed: u64,
    nodes: usize,
    /// The server has `ReadWriteOncePod` and `ignorePreferredTermsOfExistingPods`, and counts an image's
    /// nodes whatever order it learns of them in. Other newer fields an older server just drops.
    is_recent: bool,
}

impl Random {
    pub fn new(seed: u64, is_recent: bool) -> Self {
        let mut rng = Rng::with_seed(seed);
        Self { nodes: rng.usize(5..16), rng, seed, is_recent }
    }

    pub fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// Null, which the API takes for unset, the rest of the time.
    fn maybe(&mut self, percent: u32, make: impl FnOnce(&mut Self) -> Value) -> Value {
        if self.chance(percent) { make(self) } else { Value::Null }
    }

    fn maybe_one_of(&mut self, percent: u32, choices: Value) -> Value {
        self.maybe(percent, |own| own.pick(choices.as_array().unwrap()))
    }

    fn several(&mut self, count: Range<usize>, mut make: impl FnMut(&mut Self) -> Value) -> Value {
        (0..self.rng.usize(count)).map(|_| make(self)).collect()
    }

    pub fn namespaces(&self) -> [String; 2] {
        ["red", "blue"].map(|team| format!("{team}-{}", self.seed))
    }

    pub fn node_name(&mut self) -> String {
        format!("n{}", self.rng.usize(..self.nodes))
    }

    /// Everything but the pods, in an order in which it can be created.
    pub fn objects(&mut self) -> Vec<Value> {
        let mut objects = Vec::new();
        for (namespace, team) in self.namespaces().into_iter().zip(["red", "blue"]) {
            objects.push(json!({"kind": "Namespace", "metadata": {"name": namespace, "labels": {"team": team}}}));
            objects.push(json!({"kind": "ServiceAccount", "metadata": {"name": "default", "namespace": namespace}}));
            let spec = json!({"clusterIP": "None", "selector": {"tier": self.pick(&["front", "back"])}});
            objects
                .push(json!({"kind": "Service", "metadata": {"name": "tier", "namespace": namespace}, "spec": spec}));
        }
        for index in 0..self.nodes {
            let name = format!("n{index}");
            objects.push(self.node(&name));
            let limit = self.maybe(70, |own| json!({"count": own.rng.u32(1..3)}));
            let drivers = json!([{"name": DRIVER, "nodeID": name, "allocatable": limit}]);
            objects.push(json!({"kind": "CSINode", "metadata": {"name": name}, "spec": {"drivers": drivers}}));
        }
        objects.extend((0..CLAIMS).flat_map(|index| self.claim(index)));
        objects
    }

    fn node(&mut self, name: &str) -> Value {
        let cpus = self.pick(&[2, 4, 4, 8, 16]);
        let labels = set(json!({
            HOSTNAME: name,
            ZONE: self.maybe_one_of(90, json!(ZONES)),
            "rack": self.maybe_one_of(80, json!(["r1", "r2", "r3", "r4"])),
            "pool": self.maybe_one_of(85, json!(["web", "web", "batch"])),
            "cpus": cpus.to_string(),
        }));
        let room = set(json!({
            "cpu": format!("{}m", cpus * 1000 - self.pick(&[0, 70])),
            "memory": format!("{}Gi", cpus * self.pick(&[2, 4, 8])),
            "ephemeral-storage": self.pick(&["20Gi", "100Gi"]),
            "pods": self.pick(&["5", "110", "110", "110"]),
            GPU: self.maybe_one_of(40, json!(["2", "8"])),
        }));
        let taints = [
            ("dedicated", "NoSchedule", 15),
            ("broken", "NoExecute", 5),
            ("spot", "PreferNoSchedule", 20),
            ("old", "PreferNoSchedule", 15),
        ];
        let taints = taints.map(|(key, effect, percent)| {
            self.maybe(percent, |own| json!({"key": key, "value": own.pick(&["x", "y"]), "effect": effect}))
        });
        let images = IMAGES.map(|(_, name, size)| {
            self.maybe(if self.is_recent { 40 } else { 0 }, |_| json!({"names": [name], "sizeBytes": size << 20}))
        });
        json!({
            "kind": "Node",
            "metadata": {"name": name, "labels": labels},
            "spec": {"unschedulable": self.chance(8), "taints": set(json!(taints))},
            "status": {
                "capacity": room, "allocatable": room, "images": set(json!(images)),
                "conditions": [{"type": "Ready", "status": "True"}],
            },
        })
    }

    /// A volume, and a claim in the first namespace that is bound to it.
    fn claim(&mut self, index: usize) -> [Value; 2] {
        let (name, size) = (format!("disk-{}-{index}", self.seed), json!({"storage": "1Gi"}));
        let modes = [if self.chance(25) && self.is_recent { "ReadWriteOncePod" } else { "ReadWriteMany" }];
        let labels = set(json!({ZONE: self.maybe_one_of(30, json!(["a", "b", "a__c"]))}));
        let affinity = self.maybe(40, |own| {
            let zone = json!({"key": ZONE, "operator": own.pick(&["In", "NotIn"]), "values": [own.pick(&ZONES)]});
            json!({"required": {"nodeSelectorTerms": [{"matchExpressions": [zone]}]}})
        });
        let volume = json!({
            "kind": "PersistentVolume",
            "metadata": {"name": name, "labels": labels},
            "spec": {"capacity": size, "accessModes": modes, "nodeAffinity": affinity, "csi": {"driver": DRIVER, "volumeHandle": name}},
        });
        let bound = json!({"pv.kubernetes.io/bind-completed": "yes"});
        let claim = json!({
            "kind": "PersistentVolumeClaim",
            "metadata": {"name": format!("data-{index}"), "namespace": self.namespaces()[0], "annotations": bound},
            "spec": {"accessModes": modes, "volumeName": name, "resources": {"requests": size}},
        });
        [volume, claim]
    }

    /// Controllers, of which only the selector and the template matter.
    pub fn apps(&mut self) -> Vec<Value> {
        (0..APPS).map(|index| self.app(&format!("app{index}"))).collect()
    }

    fn app(&mut self, name: &str) -> Value {
        let kind = self.pick(&["ReplicaSet", "ReplicaSet", "StatefulSet", "ReplicationController"]);
        let namespace = self.namespaces()[usize::from(self.chance(25))].clone();
        let selector =
            if kind == "ReplicationController" { json!({"app": name}) } else { json!({"matchLabels": {"app": name}}) };
        let labels = json!({"app": name, "tier": self.pick(&["front", "back"])});
        let template = json!({"metadata": {"labels": labels}, "spec": self.pod_spec(name)});
        json!({"kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": {"selector": selector, "template": template}})
    }

    /// A replica, without a name.
    pub fn pod(&mut self, app: &Value) -> Value {
        let (mut pod, owner) = (app["spec"]["template"].clone(), &app["metadata"]);
        pod["kind"] = json!("Pod");
        pod["metadata"]["namespace"] = owner["namespace"].clone();
        pod["metadata"]["labels"]["revision"] = json!(self.pick(&["1", "1", "2"]));
        pod["metadata"]["ownerReferences"] = json!([{
            "apiVersion": app["apiVersion"], "kind": app["kind"], "name": owner["name"], "uid": owner["uid"], "controller": true,
        }]);
        if owner["namespace"] == self.namespaces()[0] && pod["spec"]["volumes"].is_null() && self.chance(25) {
            let claim = json!({"claimName": format!("data-{}", self.rng.usize(..CLAIMS))});
            pod["spec"]["volumes"] = json!([{"name": "data", "persistentVolumeClaim": claim}]);
        }
        pod
    }

    fn pod_spec(&mut self, app: &str) -> Value {
        let mut containers =
            (0..self.rng.usize(1..3)).map(|index| self.container(&format!("main{index}"))).collect::<Vec<_>>();
        let init = (0..self.pick(&[0, 0, 0, 1, 3])).map(|index| {
            let mut container = self.container(&format!("init{index}"));
            container["restartPolicy"] = self.maybe_one_of(50, json!(["Always"]));
            container
        });
        let mut init = init.collect::<Vec<_>>();
        let ports = self.maybe(20, |own| {
            let (protocol, address) =
                (own.pick(&["TCP", "TCP", "UDP"]), own.maybe_one_of(40, json!(["127.0.0.2", "127.0.0.3", "0.0.0.0"])));
            json!([{"containerPort": 80, "hostPort": 80, "protocol": protocol, "hostIP": address}])
        });
        init.first_mut().unwrap_or(&mut containers[0])["ports"] = ports;
        let tolerations = [
            json!({"key": "dedicated", "operator": "Exists"}),
            json!({"key": "dedicated", "value": "x", "effect": "NoSchedule"}),
            json!({"key": "spot", "value": "y"}),
            json!({"operator": "Exists", "effect": "PreferNoSchedule"}),
            json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}),
            json!({"operator": "Exists"}),
        ];
        let has_pod_level_requests = init.is_empty() && self.chance(15);
        let spread = [(ZONE, 35), (HOSTNAME, 20), ("rack", 12)]
            .map(|(key, percent)| self.maybe(percent, |own| own.spread(app, key)));
        json!({
            "containers": containers,
            "initContainers": init,
            "resources": has_pod_level_requests.then(|| self.pick(&[json!({"requests": {"cpu": "1500m"}}), json!({"requests": {"cpu": "1500m", "memory": "4Gi"}})])),
            "runtimeClassName": self.maybe_one_of(10, json!([RUNTIME_CLASS])),
            "nodeSelector": self.maybe_one_of(12, json!([{"pool": "web"}, {"pool": "batch"}])),
            "tolerations": self.several(0..3, |own| own.pick(&tolerations)),
            "topologySpreadConstraints": set(json!(spread)),
            "affinity": {"nodeAffinity": self.node_affinity(20, 30), "podAffinity": self.pod_affinity(app, 10), "podAntiAffinity": self.pod_affinity(app, 15)},
            "volumes": self.maybe(12, |own| {
                let disk = json!({"targetPortal": "127.0.0.1", "iqn": "iqn.2001-04.com.example:disk", "lun": 0, "readOnly": own.chance(30)});
                json!([{"name": "inline", "iscsi": disk}])
            }),
        })
    }

    fn container(&mut self, name: &str) -> Value {
        let gpus = self.maybe_one_of(6, json!(["1"]));
        let requests = set(json!({
            "cpu": self.maybe_one_of(75, json!(["0", "50m", "100m", "250m", "333m", "700m"])),
            "memory": self.maybe_one_of(75, json!(["64Mi", "200M", "512Mi", "1Gi", "2Gi"])),
            "ephemeral-storage": self.maybe_one_of(10, json!(["8Gi"])),
            GPU: gpus,
        }));
        json!({"name": name, "image": self.pick(&IMAGES).0, "resources": {"requests": requests, "limits": set(json!({GPU: gpus}))}})
    }

    fn node_affinity(&mut self, required: u32, preferred: u32) -> Value {
        let preference = |own: &mut Self| json!({"weight": own.rng.u32(1..=100), "preference": own.node_term()});
        json!({
            "requiredDuringSchedulingIgnoredDuringExecution": self.maybe(required, |own| json!({"nodeSelectorTerms": own.several(1..3, Self::node_term)})),
            "preferredDuringSchedulingIgnoredDuringExecution": self.maybe(preferred, |own| own.several(1..4, preference)),
        })
    }

    fn node_term(&mut self) -> Value {
        if self.chance(10) {
            let operator = self.pick(&["In", "NotIn", "NotIn"]);
            return json!({"matchFields": [{"key": "metadata.name", "operator": operator, "values": [self.node_name()]}]});
        }
        let expressions = [
            json!({"key": ZONE, "operator": "In", "values": ["a", "b"]}),
            json!({"key": ZONE, "operator": "NotIn", "values": ["a"]}),
            json!({"key": "pool", "operator": "In", "values": ["web"]}),
            json!({"key": "rack", "operator": "Exists"}),
            json!({"key": "pool", "operator": "DoesNotExist"}),
            json!({"key": "cpus", "operator": "Gt", "values": ["2"]}),
            json!({"key": "cpus", "operator": "Lt", "values": ["16"]}),
        ];
        json!({"matchExpressions": self.several(1..3, |own| own.pick(&expressions))})
    }

    fn selector(&mut self, app: &str) -> Value {
        let other = format!("app{}", self.rng.usize(..APPS));
        match self.rng.u32(..20) {
            0..10 => json!({"matchLabels": {"app": app}}),
            10..13 => json!({"matchLabels": {"tier": self.pick(&["front", "back"])}}),
            13..16 => json!({"matchExpressions": [{"key": "app", "operator": "In", "values": [app, other]}]}),
            16..18 => json!({"matchLabels": {"app": other}}),
            18 => json!({"matchExpressions": [{"key": "app", "operator": "NotIn", "values": [other]}]}),
            _ => json!({}),
        }
    }

    fn spread(&mut self, app: &str, key: &str) -> Value {
        let is_hard = self.chance(50);
        json!({
            "topologyKey": key,
            "maxSkew": self.pick(&[1, 1, 2, 3]),
            "whenUnsatisfiable": if is_hard { "DoNotSchedule" } else { "ScheduleAnyway" },
            "labelSelector": self.selector(app),
            "minDomains": self.maybe_one_of(if is_hard { 20 } else { 0 }, json!([2, 4])),
            "matchLabelKeys": self.maybe_one_of(20, json!([["revision"], ["absent"]])),
            "nodeAffinityPolicy": self.maybe_one_of(30, json!(["Honor", "Ignore"])),
            "nodeTaintsPolicy": self.maybe_one_of(40, json!(["Honor", "Ignore"])),
        })
    }

    fn pod_affinity(&mut self, app: &str, required: u32) -> Value {
        let term = |own: &mut Self| {
            let mut term = json!({
                "topologyKey": own.pick(&[HOSTNAME, HOSTNAME, ZONE, "rack"]),
                "labelSelector": own.selector(app),
                "namespaces": own.maybe(15, |own| json!(own.namespaces())),
                "namespaceSelector": own.maybe_one_of(20, json!([{}, {"matchLabels": {"team": "red"}}])),
            });
            term[own.pick(&["matchLabelKeys", "mismatchLabelKeys"])] = own.maybe_one_of(15, json!([["revision"]]));
            term
        };
        let preference = |own: &mut Self| json!({"weight": own.rng.u32(1..=100), "podAffinityTerm": term(own)});
        json!({
            "requiredDuringSchedulingIgnoredDuringExecution": self.maybe(required, |own| own.several(1..3, term)),
            "preferredDuringSchedulingIgnoredDuringExecution": self.maybe(20, |own| own.several(1..3, preference)),
        })
    }

    /// The default one for even seeds.
    pub fn scheduler_profile(&mut self) -> Value {
        if self.seed.is_multiple_of(2) {
            return json!({"schedulerName": "default-scheduler"});
        }
        let resources =
            json!([{"name": "cpu", "weight": 3}, {"name": "memory", "weight": 1}, {"name": GPU, "weight": 2}]);
        let shape = json!([{"utilization": 10, "score": 0}, {"utilization": 60, "score": 10}, {"utilization": 100, "score": 3}]);
        let mut strategy = self.pick(&[
            json!({"type": "LeastAllocated"}),
            json!({"type": "MostAllocated"}),
            json!({"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": {"shape": shape}}),
        ]);
        strategy["resources"] = self.maybe(50, |_| resources);
        let balanced = ["cpu", "memory", "ephemeral-storage", GPU].map(|name| json!({"name": name, "weight": 1}));
        let constraint = json!({"topologyKey": ZONE, "maxSkew": 1, "whenUnsatisfiable": self.pick(&["DoNotSchedule", "ScheduleAnyway"])});
        let ignores = self.maybe_one_of(if self.is_recent { 40 } else { 0 }, json!([true]));
        let arguments = [
            ("NodeResourcesFit", json!({"scoringStrategy": set(strategy)})),
            ("NodeResourcesBalancedAllocation", json!({"resources": balanced})),
            ("PodTopologySpread", json!({"defaultingType": "List", "defaultConstraints": [constraint]})),
            ("NodeAffinity", json!({"addedAffinity": set(self.node_affinity(30, 100))})),
            (
                "InterPodAffinity",
                set(
                    json!({"hardPodAffinityWeight": self.pick(&[0, 50]), "ignorePreferredTermsOfExistingPods": ignores}),
                ),
            ),
        ];
        let config = arguments.map(|(name, args)| self.maybe(50, |_| json!({"name": name, "args": args})));
        let heavier =
            json!({"name": self.pick(&["NodeResourcesFit", "ImageLocality", "PodTopologySpread"]), "weight": 5});
        let disabled =
            json!({"name": self.pick(&["TaintToleration", "NodeResourcesBalancedAllocation", "NodeAffinity"])});
        let score =
            json!({"enabled": self.maybe(50, |_| json!([heavier])), "disabled": self.maybe(30, |_| json!([disabled]))});
        json!({"schedulerName": "default-scheduler", "plugins": {"score": set(score)}, "pluginConfig": set(json!(config))})
    }
}

/// A map or list without its nulls.
fn set(mut value: Value) -> Value {
    match &mut value {
        Value::Object(map) => map.retain(|_, own| !own.is_null()),
        Value::Array(items) => items.retain(|own| !own.is_null()),
        _ => {}
    }
    value
}
