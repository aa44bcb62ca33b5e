//! A real Prometheus, from the `PATH`.

use std::process::Command;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::client::Client;
use super::port::Port;
use super::process::Process;
use super::until;

pub struct Prometheus {
    pub url: String,
    _process: Process,
    _port: Port,
    _dir: TempDir,
}

impl Prometheus {
    /// It scrapes nothing, so a query has to make its own series.
    pub fn start() -> Self {
        Self::scraping(&[])
    }

    /// It runs these `scrape_configs` every second.
    pub fn scraping(jobs: &[Value]) -> Self {
        let config = json!({"global": {"scrape_interval": "1s"}, "scrape_configs": jobs});
        let (dir, port) = (TempDir::new().unwrap(), Port::reserve());
        std::fs::write(dir.path().join("prometheus.yml"), config.to_string()).unwrap();
        let mut command = Command::new("prometheus");
        command.current_dir(&dir).args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        let process = Process::spawn(command.arg(format!("--web.listen-address=127.0.0.1:{port}")));
        let url = format!("http://127.0.0.1:{port}");
        let client = Client::new(&url, None);
        until("Prometheus is ready", || client.text("/-/ready").is_some());
        Self { url, _process: process, _port: port, _dir: dir }
    }

    /// The series of an instant query, which must be valid.
    pub fn query(&self, query: &str) -> Value {
        let path = format!("/api/v1/query?query={}", utf8_percent_encode(query, NON_ALPHANUMERIC));
        Client::new(&self.url, None).get(&path)["data"]["result"].take()
    }
}
