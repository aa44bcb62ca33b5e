//! What `rightsize` finds. Programs read this form: fields may be added, and none may change.

use itertools::Itertools;
use serde::Serialize;

use crate::analysis::report::{LoadChange, Loads};
use crate::analysis::simulate::Likelihood;
use crate::cluster::model::Name;
use crate::cluster::text::counted;
use crate::planning::plan::{Held, Size, Survival};

pub(super) const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Advice {
    pub format_version: u32,
    pub answer: String,
    pub max_utilization: f64,
    /// Of the nodes that are in scope and have a price.
    pub current: Size,
    pub proposed: Size,
    /// These two are prices, or cores if there are none.
    pub saving: f64,
    pub lower_bound: f64,
    pub mix: Vec<Share>,
    pub add: Vec<Purchase>,
    pub drain: Vec<Name>,
    /// The nodes that were not up for choice.
    pub staying: Vec<Staying>,
    /// `None` if nothing is to change.
    pub check: Option<Check>,
    pub survival: Option<Survival>,
    pub notes: Vec<String>,
    #[serde(skip)]
    pub loads: Loads,
    #[serde(skip)]
    pub load_changes: Vec<LoadChange>,
}

/// The nodes of one type.
#[derive(Serialize)]
pub(crate) struct Share {
    /// `None` for those that are of none of the types.
    #[serde(rename = "type")]
    pub name: Option<String>,
    pub current: usize,
    pub proposed: usize,
}

#[derive(Serialize)]
pub(crate) struct Purchase {
    #[serde(rename = "type")]
    pub name: String,
    pub zone: Option<String>,
    pub count: usize,
    /// Of one node.
    pub each: Size,
}

#[derive(Serialize)]
pub(crate) struct Staying {
    pub node: Name,
    pub reason: String,
}

/// What `simulate` says of adding those nodes and draining the others.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Check {
    /// In whatever order they come, as with `kubectl drain`.
    pub pods_fit: Likelihood,
    pub detail: String,
    /// The rest is about `rebalancer drain`, without flags. It is empty if no node is drained.
    pub drain_finishes: Option<Likelihood>,
    pub drain_detail: Option<String>,
    pub obstacles: Vec<Held>,
}

impl Advice {
    pub(crate) fn added_nodes(&self) -> usize {
        self.add.iter().map(|purchase| purchase.count).sum()
    }

    /// `a price of 1.5`, or `12 cores`.
    pub(crate) fn amount(&self, amount: f64) -> String {
        if self.current.price.is_some() { format!("a price of {amount}") } else { counted(amount, "core") }
    }

    pub(super) fn sentence(&self) -> String {
        let steps =
            [("add", self.added_nodes()), ("drain", self.drain.len())].into_iter().filter(|&(_, count)| count > 0);
        let steps = steps.map(|(verb, count)| format!("{verb} {}", counted(count, "node"))).join(" and ");
        let percent = 100.0 * self.saving / self.current.cost().max(f64::MIN_POSITIVE);
        let advice = match self.saving {
            _ if steps.is_empty() => "No cheaper mix of nodes was found.".to_owned(),
            saving if saving >= 0.0 => format!("To save {}, which is {percent:.0} %, {steps}.", self.amount(saving)),
            saving => {
                format!("The pending pods or the headroom need more: {steps}, for {} more.", self.amount(-saving))
            }
        };
        match self.check.as_ref().and_then(|check| check.drain_finishes) {
            Some(Likelihood::No) => format!("{advice} As things are, rebalancer drain would not empty those."),
            _ => advice,
        }
    }
}
