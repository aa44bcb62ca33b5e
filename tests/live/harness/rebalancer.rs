//! Runs the binary under test.

use std::ffi::OsStr;
use std::process::{Command, ExitStatus, Stdio};
use std::{env, fmt, fs};

use serde_json::Value;
use tempfile::TempDir;

use super::client::Client;
use super::metrics::Metrics;
use super::port::Port;
use super::process::Process;
use super::{User, until, until_some};

/// A command line, yet to be run.
pub struct Rebalancer {
    command: Command,
    metrics_port: Option<Port>,
    home: TempDir,
}

impl Rebalancer {
    /// One cycle, with no metrics server.
    pub fn once(policy: &str) -> Self {
        Self::new().file("--policy-config-file", policy).args(["--secure-port=0"])
    }

    /// A cycle every two seconds, with metrics on loopback.
    pub fn looping(policy: &str) -> Self {
        let port = Port::reserve();
        let args = ["--descheduling-interval=2s", "--bind-address=127.0.0.1", &format!("--secure-port={port}")];
        Self { metrics_port: Some(port), ..Self::new().file("--policy-config-file", policy).args(args) }
    }

    /// These arguments and this environment, with metrics on loopback.
    pub(super) fn serving(args: &[String], env: &[(String, String)]) -> Self {
        let port = Port::reserve();
        let new = Self::exactly(args, env).args(["--bind-address=127.0.0.1", &format!("--secure-port={port}")]);
        Self { metrics_port: Some(port), ..new }
    }

    pub(super) fn exactly(args: &[String], env: &[(String, String)]) -> Self {
        let mut new = Self::new().args(args);
        new.command.envs(env.iter().cloned());
        new
    }

    /// `plan -o json`.
    pub fn plan(policy: &str) -> Self {
        Self::new().args(["plan", "-o", "json"]).file("--policy-config-file", policy)
    }

    /// `doctor -o json`.
    pub fn doctor() -> Self {
        Self::new().args(["doctor", "-o", "json"])
    }

    /// `explain -o json`.
    pub fn explain(object: &str) -> Self {
        Self::new().args(["explain", "-o", "json", object])
    }

    /// A command that needs no policy, such as `drain old`.
    pub fn typed(words: &str) -> Self {
        Self::new().args(words.split_whitespace())
    }

    pub fn undo() -> Self {
        Self::new().args(["undo"])
    }

    /// `history -o json`.
    pub fn history() -> Self {
        Self::new().args(["history", "-o", "json"])
    }

    pub fn clear(workload: &str) -> Self {
        Self::new().args(["history", "clear", workload])
    }

    /// `simulate -o json`.
    pub fn simulate() -> Self {
        Self::new().args(["simulate", "-o", "json"])
    }

    pub fn snapshot() -> Self {
        Self::new().args(["snapshot"])
    }

    fn new() -> Self {
        let home = TempDir::new().unwrap();
        let mut command = Command::new(env::var_os("REBALANCER").unwrap_or(env!("CARGO_BIN_EXE_rebalancer").into()));
        // Whatever the binary does, it must not find the developer's own cluster or proxy.
        command.env_clear().env("HOME", home.path());
        Self { command, metrics_port: None, home }
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    /// Adds a flag that names a file with this content.
    pub fn file(mut self, flag: &str, content: &str) -> Self {
        let path = self.home.path().join(flag.trim_start_matches('-'));
        fs::write(&path, content).unwrap();
        self.command.arg(flag).arg(path);
        self
    }

    pub fn user(mut self, user: &User) -> Self {
        self.command.arg("--kubeconfig").arg(user.kubeconfig());
        self
    }

    /// With the variables that the chart sets.
    pub fn in_pod_of(self, namespace: &str) -> Self {
        self.in_pod(namespace, "rebalancer")
    }

    pub fn in_pod(mut self, namespace: &str, name: &str) -> Self {
        self.command.env("POD_NAME", name).env("POD_NAMESPACE", namespace);
        self
    }

    pub fn spawn(mut self) -> Running {
        Running { process: Process::spawn(&mut self.command), invocation: self }
    }

    pub fn spawn_writing_to(mut self, stdout: impl Into<Stdio>) -> Running {
        Running { process: Process::spawn_writing_to(&mut self.command, Some(stdout.into())), invocation: self }
    }

    #[track_caller]
    pub fn run(self) -> Run {
        self.spawn().wait()
    }
}

/// The binary in the background.
pub struct Running {
    process: Process,
    invocation: Rebalancer,
}

impl Running {
    /// Of the metrics server.
    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.invocation.metrics_port.as_ref().expect("only the loop serves metrics"))
    }

    /// Waits until the metrics server answers 200 at this path.
    #[track_caller]
    pub fn get(&mut self, path: &str) -> String {
        let client = Client::new(&format!("https://{}", self.address()), None);
        until_some(&format!("{path} answers 200"), || {
            self.process.assert_running();
            client.text(path)
        })
    }

    /// Waits until it answers 503 there, and returns why.
    #[track_caller]
    pub fn await_failure_of(&mut self, path: &str) -> String {
        let client = Client::new(&format!("https://{}", self.address()), None);
        until_some(&format!("{path} answers 503"), || {
            self.process.assert_running();
            client.complaint(path)
        })
    }

    pub fn metrics(&mut self) -> Metrics {
        Metrics(self.get("/metrics"))
    }

    /// Waits until this many more cycles have succeeded.
    #[track_caller]
    pub fn await_cycles(&mut self, count: u32) {
        self.await_cycles_with("success", count);
    }

    #[track_caller]
    pub fn await_cycles_with(&mut self, result: &str, count: u32) {
        let mut cycles = || self.metrics().sum("rebalancer_cycles_total", &[("result", result)]);
        let target = cycles() + f64::from(count);
        until(&format!("more cycles have ended in {result}"), || cycles() >= target);
    }

    /// Waits for a condition, and fails at once if the binary exits first.
    #[track_caller]
    pub fn until(&mut self, what: &str, mut holds: impl FnMut() -> bool) {
        until(what, || {
            self.process.assert_running();
            holds()
        });
    }

    pub fn mebibytes(&self) -> f64 {
        self.process.mebibytes()
    }

    pub fn has_exited(&mut self) -> bool {
        self.process.exit_status().is_some()
    }

    pub fn freeze(&mut self) {
        self.process.freeze();
    }

    pub fn sigterm(mut self) -> Self {
        self.process.sigterm();
        self
    }

    #[track_caller]
    pub fn wait(mut self) -> Run {
        let status = until_some("rebalancer exits", || self.process.exit_status());
        Run { status, stdout: self.process.stdout(), stderr: self.process.stderr() }
    }
}

/// A finished run.
pub struct Run {
    status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.status.code(), Some(code), "{self}");
        self
    }

    /// The report on stdout has this text.
    #[track_caller]
    pub fn reports(self, text: &str) -> Self {
        assert!(self.stdout.contains(text), "`{text}` is not on stdout: {self}");
        self
    }

    /// The report or the log has this text.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "`{text}` is not in the output: {self}");
        self
    }

    /// An array of the JSON report, such as `evictions`.
    #[track_caller]
    pub fn array(&self, key: &str) -> Vec<Value> {
        let report: Value = serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self}"));
        report[key].as_array().unwrap_or_else(|| panic!("no array `{key}`: {self}")).clone()
    }

    /// Whether the JSON report holds back a pod of this app for this cause.
    pub fn holds(&self, app: &str, cause: &str) -> bool {
        let of_app = |pod: &str| pod.starts_with(&format!("{app}-"));
        self.array("held").iter().any(|held| held["cause"] == cause && held["pod"].as_str().is_some_and(of_app))
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n--- stdout\n{}--- stderr\n{}", self.status, self.stdout, self.stderr)
    }
}
