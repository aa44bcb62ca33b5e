//! One random cluster, whose pods are put both to the model and to the real scheduler.

use std::collections::BTreeMap;
use std::fs;

use itertools::Itertools;
use serde_json::{Value, json};

use super::random::{RUNTIME_CLASS, Random};
use super::tally::{Prediction, Reality, Tally};
use crate::harness::{ControlPlane, Process, Rebalancer, server_is_at_least, until, until_some};

const FIRST_PODS: usize = 12;
/// The scheduler then logs each feasible node's scores, and each change to a bound pod.
const VERBOSE: &str = "--vmodule=schedule_one=10,eventhandlers=4";

/// What every trial needs.
pub fn prepare(plane: &ControlPlane) {
    let overhead = json!({"podFixed": {"cpu": "120m", "memory": "100Mi"}});
    let class = json!({"metadata": {"name": RUNTIME_CLASS}, "handler": "none", "overhead": overhead});
    plane.api.post("/apis/node.k8s.io/v1/runtimeclasses", &class);
}

pub fn run(plane: &ControlPlane, seed: u64, steps: usize, tally: &mut Tally) {
    let mut trial = Trial {
        plane,
        seed,
        random: Random::new(seed, server_is_at_least(34)),
        objects: Vec::new(),
        pods: BTreeMap::new(),
        created: 0,
    };
    trial.objects = trial.random.objects().iter().map(|object| create(plane, object)).collect();
    let apps = trial.random.apps().iter().map(|app| create(plane, app)).collect_vec();
    trial.objects.extend(apps.clone());
    (0..FIRST_PODS).for_each(|_| trial.add_bound_pod(&apps));

    let mut scheduler = plane.scheduler(&trial.random.scheduler_profile(), &[VERBOSE]);
    trial.await_reading(&mut scheduler);
    for _ in 0..steps {
        let app = trial.random.pick(&apps);
        let (manifest, replaces) = (trial.random.pod(&app), trial.random.chance(25));
        let running =
            trial.pods.iter().filter(|(_, own)| own.is_replaceable).map(|(name, _)| name.clone()).collect_vec();
        if replaces && !running.is_empty() {
            let old = trial.random.pick(&running);
            trial.replace(&old, &mut scheduler, tally);
        } else {
            trial.place(&manifest, None, &mut scheduler, tally);
        }
    }
    drop(scheduler);
    let pods = trial.random.namespaces().map(|namespace| format!("/api/v1/namespaces/{namespace}/pods"));
    for collection in pods.iter().map(String::as_str).chain(["/api/v1/nodes", "/apis/storage.k8s.io/v1/csinodes"]) {
        plane.api.delete_within(collection, 0);
    }
}

struct Trial<'a> {
    plane: &'a ControlPlane,
    seed: u64,
    random: Random,
    /// As the server has them.
    objects: Vec<Value>,
    pods: BTreeMap<String, Pod>,
    created: usize,
}

struct Pod {
    manifest: Value,
    /// As the server has it.
    object: Value,
    is_replaceable: bool,
}

impl Trial<'_> {
    fn add(&mut self, manifest: &Value) -> String {
        self.created += 1;
        let (name, mut manifest) = (format!("p{}", self.created), manifest.clone());
        manifest["metadata"]["name"] = json!(name);
        let object = create(self.plane, &manifest);
        self.pods.insert(name.clone(), Pod { manifest, object, is_replaceable: false });
        name
    }

    /// Wherever it falls, as pods do that were placed before the cluster changed. Some have
    /// finished, are terminating, or are being resized.
    fn add_bound_pod(&mut self, apps: &[Value]) {
        let app = self.random.pick(apps);
        let mut manifest = self.random.pod(&app);
        manifest["spec"]["nodeName"] = json!(self.random.node_name());
        // A kubelet admits only one of them. The scheduler would free the port when either ends.
        let has_port = |pod: &Value| pod.to_string().contains("hostPort");
        let is_rival =
            |other: &Pod| other.object["spec"]["nodeName"] == manifest["spec"]["nodeName"] && has_port(&other.object);
        if has_port(&manifest) && self.pods.values().any(is_rival) {
            return;
        }
        let name = self.add(&manifest);
        let (api, pod) = (&self.plane.api, self.pods.get_mut(&name).unwrap());
        pod.manifest["spec"]["nodeName"].take();
        let report = |status: Value| api.patch(&format!("{}/status", path(&pod.object)), &json!({"status": status}));
        match self.random.pick(&["finished", "terminating", "resizing", "running", "running", "running"]) {
            "finished" => pod.object = report(json!({"phase": "Succeeded"})),
            "terminating" => pod.object = api.delete_within(&path(&pod.object), 600),
            "resizing" => {
                let held = json!({"cpu": self.random.pick(&["10m", "900m"]), "memory": "300Mi"});
                let container = json!({"name": "main0", "resources": {"requests": held}, "allocatedResources": held});
                let reason = self.random.pick(&["Deferred", "Infeasible"]);
                let pending = json!({"type": "PodResizePending", "status": "True", "reason": reason});
                pod.object = report(json!({"containerStatuses": [container], "conditions": [pending]}));
            }
            _ => pod.is_replaceable = true,
        }
    }

    fn await_reading(&self, scheduler: &mut Process) {
        let nodes = self.objects.iter().filter(|object| object["kind"] == "Node").count();
        let pods = self.pods.values().filter(|pod| pod.object["status"]["phase"] != "Succeeded").count();
        until("the scheduler has read the nodes and pods", || {
            scheduler.assert_running();
            let log = scheduler.stderr();
            log.matches("Add event for node").count() >= nodes
                && log.matches("Add event for scheduled pod").count() >= pods
        });
    }

    /// Does what an eviction and the pod's controller would, against what the model said beforehand.
    fn replace(&mut self, old: &str, scheduler: &mut Process, tally: &mut Tally) {
        let prediction = self.predict(old);
        let manifest = self.pods[old].manifest.clone();
        if manifest["metadata"]["ownerReferences"][0]["kind"] != "StatefulSet" {
            self.delete(old, 600, scheduler);
            if prediction.is_at_once {
                return self.place(&manifest, Some(prediction), scheduler, tally);
            }
            self.place(&manifest, Some(prediction.nowhere()), scheduler, tally);
        }
        self.delete(old, 0, scheduler);
        self.place(&manifest, Some(prediction), scheduler, tally);
    }

    /// Returns once the scheduler knows.
    fn delete(&mut self, name: &str, grace_seconds: u32, scheduler: &Process) {
        let pod = self.pods.get_mut(name).unwrap();
        let event = format!("{} event for scheduled pod", if grace_seconds == 0 { "Delete" } else { "Update" });
        let own = log_key(&pod.object);
        let seen = || scheduler.stderr().lines().filter(|line| line.contains(&event) && line.contains(&own)).count();
        let before = seen();
        (pod.object, pod.is_replaceable) = (self.plane.api.delete_within(&path(&pod.object), grace_seconds), false);
        until("the scheduler has seen the deletion", || seen() > before);
        if grace_seconds == 0 {
            self.pods.remove(name);
        }
    }

    fn place(&mut self, manifest: &Value, prediction: Option<Prediction>, scheduler: &mut Process, tally: &mut Tally) {
        let name = self.add(manifest);
        let prediction = prediction.unwrap_or_else(|| self.predict(&name));
        let (api, pod) = (&self.plane.api, self.pods.get_mut(&name).unwrap());
        pod.object = until_some("the scheduler has decided", || {
            scheduler.assert_running();
            let object = api.get(&path(&pod.object));
            (object["spec"]["nodeName"].is_string() || object["status"]["conditions"][0]["reason"] == "Unschedulable")
                .then_some(object)
        });
        pod.is_replaceable = true;
        let reality =
            Reality::new(&pod.object, scheduler.stderr().lines().filter(|line| line.contains(&log_key(&pod.object))));
        if reality.node.is_none() {
            api.delete_within(&path(&pod.object), 0);
            self.pods.remove(&name);
        }
        tally.add(&format!("seed {}, pod {name}", self.seed), &prediction, &reality);
    }

    fn predict(&self, pod: &str) -> Prediction {
        let items = self.objects.iter().chain(self.pods.values().map(|pod| &pod.object)).collect_vec();
        let snapshot = json!({"kind": "List", "items": items}).to_string();
        let config = fs::read_to_string(self.plane.scheduler_config()).unwrap();
        let explain = Rebalancer::explain(&format!("pod/{pod}"))
            .file("--snapshot", &snapshot)
            .file("--scheduler-config", &config);
        Prediction::new(&explain.run().exits(0).array("pods")[0]["replacement"], snapshot, config)
    }
}

fn create(plane: &ControlPlane, manifest: &Value) -> Value {
    let mut created = plane.api.post(&collection(manifest), manifest);
    created["metadata"]["managedFields"].take();
    created
}

fn collection(object: &Value) -> String {
    let kind = object["kind"].as_str().unwrap();
    let group = match kind {
        "ReplicaSet" | "StatefulSet" => "apis/apps",
        "CSINode" => "apis/storage.k8s.io",
        _ => "api",
    };
    let namespace = object["metadata"]["namespace"].as_str().map(|name| format!("namespaces/{name}/"));
    format!("/{group}/v1/{}{}s", namespace.unwrap_or_default(), kind.to_lowercase())
}

fn path(object: &Value) -> String {
    format!("{}/{}", collection(object), object["metadata"]["name"].as_str().unwrap())
}

fn log_key(pod: &Value) -> String {
    let [namespace, name] = ["namespace", "name"].map(|key| pod["metadata"][key].as_str().unwrap());
    format!("pod=\"{namespace}/{name}\"")
}
