//! The command line.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand, ValueEnum};

use super::flags::{self, GoForms};
use crate::model::duration;
use crate::telemetry::LogFormat;

const EXAMPLES: &str = "\
Examples:
  rebalancer plan --demo                             See a plan, without a cluster
  rebalancer plan --policy-config-file policy.yaml   What would move in the current context, and why
  rebalancer --policy-config-file policy.yaml --context staging
                                                     Move it

Exit status: 0 it worked, even if nothing moved; 1 it failed while running; 2 bad flags or files,
and nothing was touched.";

/// Keeps a Kubernetes cluster balanced by evicting only the pods that will land somewhere better.
///
/// With no command, it runs one cycle, or a loop with --descheduling-interval.
#[derive(Parser)]
#[command(name = "rebalancer", version, after_help = EXAMPLES)]
#[command(args_conflicts_with_subcommands = true, args_override_self = true)]
pub(super) struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub run: Run,
    /// Log verbosity; 4 and above adds detail
    #[arg(short, long, global = true, default_value_t = 0, value_name = "LEVEL", help_heading = "Log")]
    pub v: u32,
    /// Format of the log
    #[arg(long, global = true, value_enum, default_value = "text", value_name = "FORMAT", help_heading = "Log")]
    pub logging_format: LogFormat,
}

impl Cli {
    /// As a kubectl plugin, its help shows the words that people type.
    pub(super) fn from_process() -> Self {
        let mut command = Self::command();
        if std::env::args_os().next().is_some_and(|program| Path::new(&program).ends_with("kubectl-rebalance")) {
            command = command.bin_name("kubectl rebalance");
        }
        Self::from_arg_matches(&command.get_matches()).unwrap_or_else(|error| error.exit())
    }
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Show what would move and why, and change nothing
    Plan(Plan),
    /// Show why a pod, a workload or a node does or does not move, and change nothing
    Explain(super::explain::Explain),
    /// Show what is wrong with the cluster's balance, labels, routing and constraints, and change nothing
    Doctor(super::doctor::Doctor),
    /// Write the cluster to stdout, for `plan --snapshot`; without environment values, arguments or secrets
    Snapshot(Snapshot),
    /// Write and check policies
    #[command(subcommand)]
    Policy(super::authoring::Authoring),
    /// Print a completion script, as in `source <(rebalancer completion bash)`
    #[command(alias = "completions")]
    Completion { shell: clap_complete::Shell },
    /// Print the version
    Version,
}

#[derive(Args)]
pub(super) struct Snapshot {
    /// Also save the measured usage that this policy needs
    #[arg(long, value_name = "FILE")]
    pub policy_config_file: Option<PathBuf>,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
pub(super) struct Plan {
    #[command(flatten)]
    pub planning: Planning,
    /// Read the cluster from a file of `rebalancer snapshot`, or of `kubectl get -o json|yaml`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["demo", "kubeconfig", "context"])]
    pub snapshot: Option<PathBuf>,
    /// Use a small built-in cluster
    #[arg(long, conflicts_with_all = ["kubeconfig", "context"])]
    pub demo: bool,
    #[command(flatten)]
    pub connection: Connection,
}

#[derive(Args)]
pub(super) struct Run {
    #[command(flatten)]
    pub planning: Planning,
    /// Print the plan, and write nothing to the cluster
    #[arg(long, go_bool())]
    pub dry_run: bool,
    /// Run a cycle this often, such as 5m; 0 runs one
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, default_value = "0")]
    pub descheduling_interval: Duration,
    /// Start no eviction after a cycle has run this long [default: 90s, or 3/4 of the interval if that is longer]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    pub cycle_deadline: Option<Duration>,
    #[command(flatten)]
    pub gates: flags::Gates,
    #[command(flatten)]
    pub connection: Connection,
    #[command(flatten)]
    pub requests: flags::Requests,
    #[command(flatten)]
    pub serving: flags::Serving,
    /// How long the series that names an evicted pod is kept
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, default_value = "1h", help_heading = "Metrics")]
    pub evicted_pod_series_ttl: Duration,
    /// How many such series are kept at most
    #[arg(long, value_name = "COUNT", default_value_t = 10_000, help_heading = "Metrics")]
    pub evicted_pod_series_limit: usize,
    #[command(flatten)]
    pub push: flags::Push,
    #[command(flatten)]
    pub election: flags::Election,
    #[command(flatten)]
    pub traces: flags::Traces,
    #[command(flatten)]
    pub unused: flags::Unused,
}

#[derive(Args)]
pub(super) struct Planning {
    /// The policy. A real run needs one; a plan or a dry run has a default
    #[arg(long, value_name = "FILE")]
    pub policy_config_file: Option<PathBuf>,
    /// Warn of unknown and misplaced policy keys and ignore them, instead of stopping
    #[arg(long, go_bool())]
    pub allow_unknown_policy_keys: bool,
    /// The cluster's KubeSchedulerConfiguration, if it is not the default
    #[arg(long, value_name = "FILE")]
    pub scheduler_config: Option<PathBuf>,
    /// Output format
    #[arg(short, long, value_enum, default_value_t = Format::Table, value_name = "FORMAT")]
    pub output: Format,
}

#[derive(Args)]
pub(super) struct Connection {
    /// The kubeconfig. Outside a cluster, a real run needs this or --context
    #[arg(long, go_path(), value_name = "FILE", help_heading = "Cluster")]
    #[arg(visible_alias = "client-connection-kubeconfig")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME", help_heading = "Cluster")]
    pub context: Option<String>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Format {
    Table,
    Json,
    Yaml,
}

fn positive_duration(text: &str) -> Result<Duration, String> {
    let duration = duration::parse(text)?;
    if duration.is_zero() { Err("it must be longer than 0".to_owned()) } else { Ok(duration) }
}
