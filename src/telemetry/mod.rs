//! Logs, metrics and health.

mod evicted_pods;
mod metrics;
mod server;

pub(crate) use evicted_pods::Retention;
pub(crate) use metrics::Metrics;
pub(crate) use server::{Readiness, ServeError, serve};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Logs go to stderr. Those of dependencies are left out, because they can quote requests.
pub(crate) fn start_logging(verbosity: u8) {
    let level = if verbosity >= 4 { LevelFilter::DEBUG } else { LevelFilter::INFO };
    let format = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    let own = Targets::new().with_target(env!("CARGO_CRATE_NAME"), level);
    // A program that embeds this one may have its own subscriber, which then stays.
    tracing_subscriber::registry().with(format).with(own).try_init().ok();
}
