//! The `rebalancer` program.

use std::process::ExitCode;

use kube_rebalancer::Registry;

fn main() -> ExitCode {
    kube_rebalancer::run(&Registry::builtin())
}
