//! Stores a seeded cluster. It goes straight to etcd as JSON, because the API takes two requests for a running pod.

use itertools::Itertools;
use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::harness::{Client, ControlPlane, until};

/// etcd's limit is 128.
const PUTS_IN_A_TRANSACTION: usize = 100;
/// The API server's cache is let catch up after this many objects.
const OBJECTS_IN_A_ROUND: usize = 5000;

/// Returns the number of pods, once the API server's cache has everything.
pub fn fill(plane: &ControlPlane, manifests: Vec<(&str, String)>) -> usize {
    let api = &plane.api;
    let etcd = plane.etcd();
    let model = model_pod(&plane.api);
    let by_kind = manifests.into_iter().into_group_map();
    let namespace = |pod: &String| pod.parse::<Value>().unwrap()["metadata"]["namespace"].as_str().map(String::from);
    for name in by_kind["Pod"].iter().filter_map(namespace).unique() {
        api.post("/api/v1/namespaces", &json!({"metadata": {"name": name}}));
    }
    for (&kind, manifests) in &by_kind {
        for round in manifests.chunks(OBJECTS_IN_A_ROUND) {
            let objects = round.iter().map(|manifest| Stored::new(kind, manifest, &model)).collect_vec();
            for puts in objects.chunks(PUTS_IN_A_TRANSACTION) {
                etcd.post("/v3/kv/txn", &json!({"success": puts.iter().map(Stored::put).collect_vec()}));
            }
            let last = format!("{}?resourceVersion=0", objects.last().unwrap().path);
            until(&format!("the cache has {last}"), || api.text(&last).is_some());
        }
    }
    by_kind["Pod"].len()
}

struct Stored {
    key: String,
    /// In the API.
    path: String,
    json: String,
}

impl Stored {
    fn new(kind: &str, manifest: &str, model_pod: &Value) -> Self {
        let (root, version, resource, prefix) = match kind {
            "Node" => ("api", "v1", "nodes", "minions"),
            "Pod" => ("api", "v1", "pods", "pods"),
            "Deployment" => ("apis", "apps/v1", "deployments", "deployments"),
            "ReplicaSet" => ("apis", "apps/v1", "replicasets", "replicasets"),
            "PodDisruptionBudget" => ("apis", "policy/v1", "poddisruptionbudgets", "poddisruptionbudgets"),
            other => panic!("the place of a {other} in etcd is not known"),
        };
        let mut object: Value = manifest.parse().unwrap();
        (object["apiVersion"], object["kind"]) = (version.into(), kind.into());
        if kind == "Pod" {
            add_missing(&mut object, model_pod);
        }
        // The API server takes an object without a UID for one that does not exist, and refuses to patch it.
        if object["metadata"]["uid"].is_null() {
            object["metadata"]["uid"] = object["metadata"]["name"].clone();
        }
        let name = object["metadata"]["name"].as_str().unwrap();
        let (key, path) = match object["metadata"]["namespace"].as_str() {
            Some(namespace) => (format!("{namespace}/{name}"), format!("namespaces/{namespace}/{resource}/{name}")),
            None => (name.to_owned(), format!("{resource}/{name}")),
        };
        Self {
            key: format!("/registry/{prefix}/{key}"),
            path: format!("/{root}/{version}/{path}"),
            json: object.to_string(),
        }
    }

    fn put(&self) -> Value {
        let [key, value] = [&self.key, &self.json].map(|text| ByteString(text.clone().into_bytes()));
        json!({"requestPut": {"key": key, "value": value}})
    }
}

/// What a real pod has beyond the fields that plans read, as the server defaults, admits and tracks them.
fn model_pod(api: &Client) -> Value {
    const NAMESPACE: &str = "/api/v1/namespaces/kube-system";
    until("kube-system exists", || api.text(NAMESPACE).is_some());
    api.post(&format!("{NAMESPACE}/serviceaccounts"), &json!({"metadata": {"name": "default"}}));
    let variables = (0..24).map(|index| json!({"name": format!("OPTION_{index}"), "value": "x".repeat(40)}));
    let probe = json!({"tcpSocket": {"port": 80}});
    let container = json!({
        "name": "app", "image": "app", "env": variables.collect_vec(), "ports": [{"containerPort": 80}],
        "readinessProbe": probe, "startupProbe": probe,
    });
    let pod = json!({"metadata": {"name": "model"}, "spec": {"containers": [container]}});
    let mut pod = api.post(&format!("{NAMESPACE}/pods?dryRun=All"), &pod);
    let state = json!({"running": {"startedAt": "2024-01-01T00:00:00Z"}});
    pod["status"] = json!({
        "qosClass": "Burstable", "hostIP": "10.0.0.1", "podIP": "10.1.0.1",
        "containerStatuses": [{"name": "app", "image": "app", "ready": true, "started": true, "state": state}],
    });
    pod
}

fn add_missing(value: &mut Value, model: &Value) {
    match (value, model) {
        (Value::Object(value), Value::Object(model)) => {
            model.iter().for_each(|(key, model)| add_missing(value.entry(key).or_insert(Value::Null), model));
        }
        (Value::Array(value), Value::Array(model)) => {
            value.iter_mut().zip(model).for_each(|(value, model)| add_missing(value, model));
        }
        (value @ Value::Null, model) => *value = model.clone(),
        _ => {}
    }
}
