//! A real Prometheus, from the `PATH`.

use std::process::Command;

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
        let (dir, port) = (TempDir::new().unwrap(), Port::reserve());
        std::fs::write(dir.path().join("prometheus.yml"), "{}").unwrap();
        let mut command = Command::new("prometheus");
        command.current_dir(&dir).args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
        let process = Process::spawn(command.arg(format!("--web.listen-address=127.0.0.1:{port}")));
        let url = format!("http://127.0.0.1:{port}");
        let client = Client::new(&url, None);
        until("Prometheus is ready", || client.text("/-/ready").is_some());
        Self { url, _process: process, _port: port, _dir: dir }
    }
}
