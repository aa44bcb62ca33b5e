//! What all kinds have in common: metadata, selectors and resource lists.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Invalid, parse};
use crate::model::{self, Labels, Name, Owner, Requirement, Resources, Selector, Time, quantity};

pub(super) type StringMap = BTreeMap<String, String>;

wire! {
    pub(super) struct Metadata {
        pub name: String,
        pub namespace: String,
        pub uid: String,
        pub generation: i64,
        pub creation_timestamp: Option<Timestamp>,
        pub deletion_timestamp: Option<Timestamp>,
        pub labels: StringMap,
        pub annotations: Annotations,
        owner_references: Vec<OwnerReference>,
    }

    // Only these are kept: others can hold anything, such as a copy of the whole manifest.
    pub(super) struct Annotations {
        #[serde(rename = "descheduler.alpha.kubernetes.io/evict")]
        pub evict: Option<String>,
        #[serde(rename = "descheduler.alpha.kubernetes.io/prefer-no-eviction")]
        pub prefer_no_eviction: Option<String>,
        #[serde(rename = "cluster-autoscaler.kubernetes.io/safe-to-evict")]
        pub safe_to_evict: String,
        #[serde(rename = "karpenter.sh/do-not-disrupt")]
        pub do_not_disrupt: String,
        #[serde(rename = "controller.kubernetes.io/pod-deletion-cost")]
        pub deletion_cost: String,
        #[serde(rename = "kubernetes.io/config.mirror")]
        pub mirror: Option<String>,
        #[serde(rename = "kubernetes.io/config.source")]
        pub source: Option<String>,
        #[serde(rename = "descheduler.alpha.kubernetes.io/request-evict-only")]
        pub evict_in_background: Option<String>,
        #[serde(rename = "descheduler.alpha.kubernetes.io/eviction-in-progress")]
        pub eviction_in_progress: Option<String>,
    }

    struct OwnerReference {
        kind: String,
        name: String,
        controller: bool,
    }

    pub(super) struct Condition {
        r#type: String,
        status: String,
        pub reason: String,
        pub last_transition_time: Option<Timestamp>,
    }

    pub(super) struct LabelSelector {
        match_labels: StringMap,
        match_expressions: Vec<Expression>,
    }

    pub(super) struct Expression {
        key: String,
        operator: String,
        values: Vec<String>,
    }
}

impl Metadata {
    pub(super) fn controller(&self) -> Option<Owner> {
        let reference = self.owner_references.iter().find(|reference| reference.controller)?;
        Some(Owner::new(&reference.kind, &reference.name))
    }

    pub(super) fn created(&self) -> Time {
        seconds(self.creation_timestamp).unwrap_or(0)
    }
}

pub(super) fn seconds(time: Option<Timestamp>) -> Option<Time> {
    time.map(Timestamp::as_second)
}

impl Condition {
    pub(super) fn find<'a>(conditions: &'a [Self], kind: &str) -> Option<&'a Self> {
        conditions.iter().find(|condition| condition.r#type == kind)
    }

    pub(super) fn convert(&self) -> model::Condition {
        model::Condition {
            kind: Name::new(&self.r#type),
            status: Name::new(&self.status),
            reason: Name::new(&self.reason),
        }
    }

    pub(super) fn is_true(&self) -> bool {
        self.status == "True"
    }
}

pub(super) fn labels(map: &StringMap) -> Labels {
    Labels::new(map.iter().map(|(key, value)| (key.as_str(), value.as_str())))
}

pub(super) fn equalities(map: &StringMap) -> impl Iterator<Item = Requirement> {
    map.iter().map(|(key, value)| Requirement::equals(key, value))
}

pub(super) fn requirements(expressions: &[Expression]) -> impl Iterator<Item = Result<Requirement, Invalid>> {
    expressions.iter().map(|each| Ok(Requirement::new(&each.key, parse("operator", &each.operator)?, &each.values)))
}

/// The two ways in which the API writes a selector. `None` selects nothing.
pub(super) trait ToSelector {
    fn to_selector(&self) -> Result<Option<Selector>, Invalid>;
}

impl ToSelector for Option<LabelSelector> {
    fn to_selector(&self) -> Result<Option<Selector>, Invalid> {
        let convert = |own: &LabelSelector| {
            equalities(&own.match_labels).map(Ok).chain(requirements(&own.match_expressions)).collect()
        };
        self.as_ref().map(convert).transpose()
    }
}

impl ToSelector for StringMap {
    fn to_selector(&self) -> Result<Option<Selector>, Invalid> {
        Ok((!self.is_empty()).then(|| equalities(self).collect()))
    }
}

/// The API writes text, and a file that was edited may have a number.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged, expecting = "a quantity")]
pub(super) enum Quantity {
    Text(String),
    Number(serde_json::Number),
}

pub(super) type ResourceList = BTreeMap<String, Quantity>;

pub(super) fn resources(list: &ResourceList) -> Result<Resources, Invalid> {
    let mut resources = Resources::default();
    for (name, written) in list {
        let amount = match written {
            Quantity::Text(text) => quantity::parse(name, text),
            Quantity::Number(number) => quantity::parse(name, &number.to_string()),
        };
        resources.set(name, amount.map_err(|error| format!("{name}: {error}"))?);
    }
    Ok(resources)
}
