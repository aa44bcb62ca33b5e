//! The files that flags name.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::args::Planning;
use super::{Failure, complain};
use crate::cluster::{file, scheduler_config};
use crate::document::{Diagnostic, MAX_BYTES, Severity};
use crate::policy::{self, Policy};
use crate::snapshot::Snapshot;
use crate::strategy::Registry;

/// Enough to get on with; one mistake can be repeated thousands of times.
const MOST_DIAGNOSTICS: usize = 50;

pub(super) fn policy(planning: &Planning, registry: &Registry) -> Result<Policy, Failure> {
    let (name, text) = match &planning.policy_config_file {
        Some(path) => (path.display().to_string(), small_text(path)?),
        None => ("the default policy".to_owned(), policy::DEFAULT.to_owned()),
    };
    let unknown_keys = if planning.allow_unknown_policy_keys { Severity::Warning } else { Severity::Error };
    let (policy, diagnostics) = policy::read(&name, &text, registry, unknown_keys);
    show(diagnostics);
    let mut policy = policy.ok_or_else(|| refused(&name))?;
    if let Some(path) = &planning.scheduler_config {
        let name = path.display().to_string();
        policy.config.schedulers = scheduler_config::read(&name, &small_text(path)?).map_err(|diagnostics| {
            show(diagnostics);
            refused(&name)
        })?;
    }
    Ok(policy)
}

pub(super) fn snapshot(path: &Path) -> Result<Snapshot, Failure> {
    open(path).map_err(file::Error::Io).and_then(file::read).map_err(|error| unusable(path, &error))
}

fn open(path: &Path) -> io::Result<impl Read> {
    Ok(DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(File::open(path)?))
}

fn small_text(path: &Path) -> Result<String, Failure> {
    let mut text = Vec::new();
    open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut text))
        .map_err(|error| unusable(path, &error))?;
    if text.len() as u64 > MAX_BYTES {
        return Err(unusable(path, &format_args!("it is larger than the limit of {} MiB", MAX_BYTES >> 20)));
    }
    String::from_utf8(text).map_err(|error| unusable(path, &error))
}

fn show(mut diagnostics: Vec<Diagnostic>) {
    diagnostics.sort_by_key(|diagnostic| !diagnostic.is_error());
    diagnostics.iter().take(MOST_DIAGNOSTICS).flat_map(Diagnostic::lines).for_each(|line| complain(&line));
    if diagnostics.len() > MOST_DIAGNOSTICS {
        complain(&format!("… and {} more", diagnostics.len() - MOST_DIAGNOSTICS));
    }
}

fn refused(name: &str) -> Failure {
    Failure::Usage(format!("{name} was refused, and nothing was evicted"))
}

fn unusable(path: &Path, cause: &dyn std::fmt::Display) -> Failure {
    Failure::Usage(format!("cannot read {}: {cause}", path.display()))
}
