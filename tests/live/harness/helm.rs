//! The chart, rendered or installed by the real Helm.

use std::fs;
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;

use super::User;
use super::installation::program;

pub const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/charts/rebalancer");
/// Also the name of the release's objects.
pub const RELEASE: &str = "rebalancer";
pub const RELEASE_NAMESPACE: &str = "ops";

/// Runs Helm with these values files, and returns its output or its error. Without a user it has no cluster.
pub fn helm(user: Option<&User>, args: &[&str], values: &[&str]) -> Result<String, String> {
    let home = TempDir::new().unwrap();
    let mut command = Command::new(program("helm"));
    command.env_clear().env("HOME", home.path()).envs(user.map(|user| ("KUBECONFIG", user.kubeconfig())));
    command.args(args).args(["--namespace", RELEASE_NAMESPACE]);
    for (index, content) in values.iter().enumerate() {
        let path = home.path().join(format!("{index}.yaml"));
        fs::write(&path, content).unwrap();
        command.arg("--values").arg(path);
    }
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    if output.status.success() { Ok(stdout) } else { Err(stdout + &stderr) }
}

/// The objects that some values give.
pub struct Rendered(pub Vec<Value>);

impl Rendered {
    #[track_caller]
    pub fn new(values: &[&str]) -> Self {
        let text =
            helm(None, &["template", RELEASE, CHART], values).unwrap_or_else(|error| panic!("{values:?}: {error}"));
        // Through YAML's own type, which refuses a repeated key.
        let documents = serde_yaml::Deserializer::from_str(&text).map(serde_yaml::Value::deserialize);
        Self(documents.map(|document| serde_json::to_value(document.unwrap()).unwrap()).collect())
    }

    pub fn find(&self, kind: &str, suffix: &str) -> Option<&Value> {
        self.0
            .iter()
            .find(|object| object["kind"] == kind && object["metadata"]["name"] == format!("{RELEASE}{suffix}"))
    }

    #[track_caller]
    pub fn get(&self, kind: &str, suffix: &str) -> &Value {
        self.find(kind, suffix).unwrap_or_else(|| panic!("there is no {kind} {RELEASE}{suffix}"))
    }

    /// The pod template of either kind.
    pub fn pod(&self) -> &Value {
        let job = self.find("CronJob", "").map(|cron_job| &cron_job["spec"]["jobTemplate"]);
        &job.unwrap_or_else(|| self.get("Deployment", ""))["spec"]["template"]
    }

    pub fn container(&self) -> &Value {
        &self.pod()["spec"]["containers"][0]
    }

    pub fn args(&self) -> Vec<String> {
        serde_json::from_value(self.container()["args"].clone()).unwrap()
    }

    pub fn policy(&self) -> &str {
        self.get("ConfigMap", "")["data"]["policy.yaml"].as_str().unwrap()
    }
}
