//! What the executor needs of a cluster.

use std::fmt;
use std::time::Duration;

use super::edit::Edit;
use crate::analysis::report::Status;
use crate::cluster::model::Time;
use crate::cluster::snapshot::{Key, Kind, Objects};
use crate::planning::plan::Move;
use crate::source::api::confirm::Query;

/// How long the watch gets to show a change that a reply has told of.
const PAUSE_AFTER_A_CHANGE: Duration = Duration::from_secs(1);

pub(crate) trait Cluster {
    /// `None` while the data is out of date.
    fn objects(&self) -> Option<Objects>;
    fn now(&self) -> Time;
    /// How many requests can be sent without delay.
    fn spare_requests(&self) -> usize;
    /// A consistent read. The error is for people.
    async fn confirm(&self, query: &Query) -> Result<Objects, String>;
    /// If the role does not allow a patch of this kind, what to add to it. An empty namespace means all.
    async fn missing_permission(&self, kind: Kind, namespace: &str) -> Option<String>;
    async fn creation_failure(&self, replica_set: &Key) -> Option<String>;
    async fn edit(&self, edit: &Edit) -> Reply;
    /// A surged pod is evicted only while it is released, and one that was not ready only while it is not.
    async fn evict(&self, eviction: &Move, grace_seconds: Option<u32>) -> Reply;
}

/// The answer to an eviction or an edit.
#[derive(Clone, Debug, PartialEq, strum::IntoStaticStr)]
pub(crate) enum Reply {
    Accepted,
    /// The pod stays for now, and its controller has begun to move it.
    Migrating,
    /// The pod was deleted, replaced under its name, or changed so that the request no longer applies.
    Gone,
    /// The pod was to be evicted because it was not ready, and that may no longer be so.
    Changed,
    Budget {
        detail: String,
        retry_after: Option<Duration>,
    },
    Throttled(Duration),
    Denied(String),
    Forbidden(String),
    /// No clear answer came, so it may have taken effect.
    Lost(String),
}

impl Reply {
    pub(super) fn status(&self) -> Status {
        match self {
            Self::Accepted => Status::Evicted,
            Self::Migrating => Status::Background,
            Self::Gone => Status::Skipped,
            Self::Changed | Self::Budget { .. } | Self::Throttled(_) => Status::Deferred,
            Self::Denied(_) => Status::Denied,
            Self::Forbidden(_) => Status::Forbidden,
            Self::Lost(_) => Status::Failed,
        }
    }

    pub(super) fn retry_after(&self) -> Option<Duration> {
        match *self {
            Self::Budget { retry_after, .. } => retry_after,
            Self::Throttled(pause) => Some(pause),
            Self::Changed => Some(PAUSE_AFTER_A_CHANGE),
            _ => None,
        }
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Accepted | Self::Migrating => write!(f, "it was accepted"),
            Self::Gone => write!(f, "it has changed or is gone"),
            Self::Changed => write!(f, "it changed just before its eviction, and may be ready by now"),
            Self::Budget { detail, .. } => write!(f, "its disruption budget refused: {detail}"),
            Self::Throttled(_) => write!(f, "the API server is throttling requests"),
            Self::Denied(detail) | Self::Forbidden(detail) | Self::Lost(detail) => write!(f, "{detail}"),
        }
    }
}
