//! The plan, as it is printed. Programs read this form: fields may be added, and none may change.

use std::sync::Arc;

use serde::Serialize;

use super::{Balance, Goal, Hold};
use crate::model::{Name, Pod};

pub(super) const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Plan {
    pub format_version: u32,
    /// In the order in which they are tried.
    pub evictions: Vec<Eviction>,
    pub balance: Vec<Balance>,
    pub held: Vec<Held>,
    pub fine: Vec<Fine>,
    pub examined: Vec<Examined>,
    /// Assumptions, gaps in the data, and faults that the policy does not act on.
    pub notes: Vec<String>,
}

/// A pod that a strategy wants moved.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Subject {
    pub namespace: String,
    pub pod: String,
    pub node: String,
    /// `Kind/name`.
    pub workload: String,
    pub profile: String,
    pub strategy: String,
    pub goal: Goal,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Eviction {
    #[serde(flatten)]
    pub subject: Subject,
    pub landing: Landing,
    /// It is its workload's only replica.
    pub downtime: bool,
    /// The disruption budget that paces it.
    pub budget: Option<String>,
    /// The request starts a migration, and no budget holds it.
    #[serde(skip)]
    pub background: bool,
    #[serde(skip)]
    pub step: usize,
    /// Where its replacement would gain nothing. Only a recheck works that out.
    #[serde(skip)]
    pub no_better_nodes: Option<Arc<[Name]>>,
    #[serde(skip)]
    pub victim: Arc<Pod>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Landing {
    pub outcome: Outcome,
    /// The first few of the likely nodes, beginning with the one that the plan reserves.
    pub nodes: Vec<String>,
    pub node_count: usize,
}

impl Landing {
    pub(super) fn without_node(outcome: Outcome) -> Self {
        Self { outcome, nodes: Vec::new(), node_count: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub(crate) enum Outcome {
    Scheduled,
    ScheduledAfterTermination,
    Pending,
    NotReplaced,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Held {
    #[serde(flatten)]
    pub subject: Subject,
    pub cause: &'static str,
    pub detail: String,
    pub setting: Option<String>,
    #[serde(skip)]
    pub hold: Hold,
}

impl Held {
    pub(super) fn new(subject: Subject, hold: Hold) -> Self {
        // No setting lets a mere improvement go Pending.
        let setting = hold.setting().filter(|_| subject.goal != Goal::Improve || !matches!(hold, Hold::NoLanding(_)));
        Self { subject, cause: hold.cause(), detail: hold.to_string(), setting, hold }
    }
}

/// A workload that was examined and needs no move.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub(crate) struct Fine {
    pub namespace: String,
    pub workload: String,
    pub profile: String,
    pub strategy: String,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Examined {
    pub profile: String,
    pub strategy: String,
    pub pods: usize,
    /// By `nodeSelector`, or by the strategy's own arguments.
    pub pods_left_out: usize,
}
