//! A real Pushgateway, from the `PATH`.

use std::process::Command;

use super::client::Client;
use super::metrics::Metrics;
use super::port::Port;
use super::process::Process;
use super::until;

pub struct Pushgateway {
    pub address: String,
    client: Client,
    _process: Process,
    _port: Port,
}

impl Pushgateway {
    pub fn start() -> Self {
        let port = Port::reserve();
        let address = format!("127.0.0.1:{port}");
        // Debian's build would otherwise keep its series in /var/lib.
        let flags = [&format!("--web.listen-address={address}"), "--persistence.file="];
        let mut process = Process::spawn(Command::new("prometheus-pushgateway").args(flags));
        let client = Client::new(&format!("http://{address}"), None);
        until("the Pushgateway is ready", || {
            process.assert_running();
            client.text("/-/ready").is_some()
        });
        Self { address, client, _process: process, _port: port }
    }

    pub fn metrics(&self) -> Metrics {
        Metrics(self.client.text("/metrics").unwrap())
    }
}
