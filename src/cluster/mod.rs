//! Where snapshots come from: an API server, a file, or the demo.

mod bucket;
mod cache;
mod client;
pub(crate) mod confirm;
mod download;
pub(crate) mod election;
pub(crate) mod file;
pub(crate) mod history;
mod lease;
mod limits;
mod list;
mod own_pod;
mod page;
mod progress;
pub(crate) mod scheduler_config;
pub(crate) mod usage;
pub(crate) mod wire;
mod yaml;

pub(crate) use bucket::{Bucket, Rate};
pub(crate) use cache::Cache;
pub(crate) use client::{Access, Client, Error, Response, explain, path_segment};
pub(crate) use list::{read, read_with_endpoints, save};
pub(crate) use own_pod::own_pod;
pub(crate) use progress::Progress;

use crate::model::Time;
use crate::snapshot::Snapshot;

pub(crate) fn now() -> Time {
    jiff::Timestamp::now().as_second()
}

/// A small cluster with one of each common fault.
pub(crate) fn demo() -> Result<Snapshot, file::Error> {
    file::read(include_bytes!("demo.yaml").as_slice())
}
