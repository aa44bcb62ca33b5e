//! Upstream's flags that mean nothing here, and that it is safe to ignore: they tune Go's logger, HTTP/2, which is
//! never served, and the sharing of a port.

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches};

use super::GoForms;

const SWITCHES: [&str; 6] = [
    "disable-http2-serving",
    "enable-http2",
    "log-json-split-stream",
    "log-text-split-stream",
    "permit-address-sharing",
    "permit-port-sharing",
];
const WITH_VALUES: [&str; 5] = [
    "http2-max-streams-per-connection",
    "log-flush-frequency",
    "log-json-info-buffer-size",
    "log-text-info-buffer-size",
    "vmodule",
];

/// The ones that were given.
pub(in crate::cli) struct Unused(Vec<String>);

impl Unused {
    pub(in crate::cli) fn warn(&self, another: Option<&str>) {
        let flags: Vec<&str> = self.0.iter().map(String::as_str).chain(another).collect();
        if !flags.is_empty() {
            tracing::warn!("these flags have no effect here, and can be removed: {}", flags.join(", "));
        }
    }
}

impl Args for Unused {
    fn augment_args(command: Command) -> Command {
        let hidden = |name: &'static str| Arg::new(name).long(name).hide(true);
        command.args(SWITCHES.map(|name| hidden(name).go_bool().default_value(None))).args(WITH_VALUES.map(hidden))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Unused {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let given = SWITCHES.into_iter().chain(WITH_VALUES).filter(|name| matches.contains_id(name));
        Ok(Self(given.map(|name| format!("--{name}")).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}
