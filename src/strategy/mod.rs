//! The built-in strategies, and the registry by which a policy names them.

mod duplicates;
mod node_taints;
mod scope;
mod topology_spread;

use std::collections::BTreeMap;

pub(crate) use scope::LabelSelector;
use serde::de::DeserializeOwned;

use crate::document::{self, Reader};
use crate::plan::Strategy;

/// The list of a profile's `plugins` in which a strategy is enabled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[non_exhaustive]
pub enum ExtensionPoint {
    /// For strategies that judge each pod by itself.
    Deschedule,
    /// For strategies that judge pods together.
    Balance,
}

pub(crate) struct Entry {
    pub point: ExtensionPoint,
    pub build: fn(Reader<'_>) -> Result<Box<dyn Strategy>, document::Error>,
}

/// The strategies that a policy can enable.
#[non_exhaustive]
pub struct Registry(BTreeMap<&'static str, Entry>);

impl Registry {
    /// The strategies that come with rebalancer.
    pub fn builtin() -> Self {
        use ExtensionPoint::{Balance, Deschedule};
        Self(BTreeMap::new())
            .with::<duplicates::Duplicates>("RemoveDuplicates", Balance)
            .with::<node_taints::NodeTaints>("RemovePodsViolatingNodeTaints", Deschedule)
            .with::<topology_spread::TopologySpread>("RemovePodsViolatingTopologySpreadConstraint", Balance)
    }

    /// Adds a strategy, in place of any other of that name. It is deserialized from the plugin's
    /// `args`, as strictly as the built-in ones and with errors that name the line.
    #[must_use]
    pub fn with<S: Strategy + DeserializeOwned + 'static>(mut self, name: &'static str, point: ExtensionPoint) -> Self {
        self.0.insert(name, Entry { point, build: |args| Ok(Box::new(S::deserialize(args)?)) });
        self
    }

    pub(crate) fn get(&self, name: &str) -> Option<&Entry> {
        self.0.get(name)
    }

    pub(crate) fn names(&self) -> impl Iterator<Item = &'static str> {
        self.0.keys().copied()
    }
}
