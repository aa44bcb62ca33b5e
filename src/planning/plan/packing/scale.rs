//! Pods' requests and nodes' room as vectors of numbers.

use itertools::Itertools;

use crate::cluster::model::Pod;
use crate::cluster::snapshot::{NodeId, PodId, Snapshot};
use crate::planning::scheduler::Layout;

/// Amounts are capped, so that the sum of a million does not overflow.
const LARGEST_AMOUNT: i64 = 1 << 43;
const PODS: &str = "pods";

/// The resources that some pods ask for, as the entries of a vector.
pub(crate) struct Scale<'a> {
    pub names: Vec<&'a str>,
    /// How full a node may be.
    percent: f64,
}

impl<'a> Scale<'a> {
    pub(crate) fn new(pods: impl Iterator<Item = &'a Pod>, percent: f64) -> Self {
        let others = pods.flat_map(|pod| pod.footprint.requests.others()).map(|(name, _)| name.as_str());
        Self { names: ["cpu", "memory", PODS].into_iter().chain(others.unique().sorted()).collect(), percent }
    }

    pub(crate) fn with_percent(&self, percent: f64) -> Self {
        Self { names: self.names.clone(), percent }
    }

    pub(crate) fn size(&self, pod: &Pod) -> Vec<i64> {
        let amount = |name: &str| if name == PODS { 1 } else { pod.footprint.requests.get(name) };
        self.names.iter().map(|name| amount(name).clamp(0, LARGEST_AMOUNT)).collect()
    }

    /// Once the pods that are on their way out are gone.
    pub(crate) fn free(&self, layout: &Layout<'_>, id: NodeId) -> impl Iterator<Item = i64> {
        let node = layout.snapshot().node(id);
        let steady = layout.steady(id);
        self.names.iter().map(move |&name| {
            let (all, used) = match name {
                PODS => (node.max_pods, steady.pods),
                _ => (node.allocatable.get(name), steady.requests.get(name)),
            };
            ((all as f64 * self.percent / 100.0) as i64).saturating_sub(used).clamp(-LARGEST_AMOUNT, LARGEST_AMOUNT)
        })
    }
}

/// A pod's size as one number: its share of these pods' CPU or memory, whichever is larger.
pub(crate) fn share_among<'s>(snapshot: &'s Snapshot, pods: &[PodId]) -> impl Fn(PodId) -> u64 + use<'s> {
    let total = |name: &str| pods.iter().map(|&pod| snapshot.pod(pod).request(name) as f64).sum::<f64>();
    let totals = ["cpu", "memory"].map(|name| (name, total(name).max(1.0)));
    move |pod| {
        let shares = totals.iter().map(|(name, total)| snapshot.pod(pod).request(name) as f64 / total);
        (shares.fold(0.0, f64::max) * 1e12) as u64
    }
}
