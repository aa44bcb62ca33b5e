//! A rebalancer with one more strategy, which moves pods off the nodes that have a given label.
//!
//! ```sh
//! cargo run --example drain_labelled_nodes -- plan --demo --policy-config-file examples/drain_labelled_nodes.yaml
//! ```

use std::process::ExitCode;

use kube_rebalancer::{Cost, ExtensionPoint, Goal, InvalidArgs, Layout, Node, Planner, PodId, Registry, Strategy};
use serde::Deserialize;

/// The fields are the plugin's `args`.
#[derive(Deserialize)]
struct DrainLabelledNodes {
    label: String,
    value: String,
}

impl DrainLabelledNodes {
    fn drains(&self, node: &Node) -> bool {
        node.label(&self.label) == Some(&self.value)
    }
}

impl Strategy for DrainLabelledNodes {
    fn goals(&self) -> Vec<Goal> {
        vec![Goal::Improve]
    }

    fn propose(&self, _: Goal, planner: &mut Planner<'_>) {
        let snapshot = planner.snapshot();
        let mut victims = planner.pods();
        victims.retain(|&(_, node)| self.drains(snapshot.node(node)));
        victims.sort_by_cached_key(|&(pod, _)| planner.harm(pod));
        for (pod, _) in victims {
            planner.propose(pod, &format!("its node has the label {}={}", self.label, self.value));
        }
    }

    /// The scheduler knows nothing of this label. The cost lets the planner hold back a pod that
    /// would land on such a node again, and keeps other strategies from moving pods onto one.
    fn cost<'a>(&'a self, _: Goal, layout: &'a Layout<'_>, _: PodId) -> Cost<'a> {
        Cost::by_node(|node| self.drains(layout.snapshot().node(node)).into())
    }

    fn validate(&self) -> Result<(), InvalidArgs> {
        if self.label.is_empty() {
            return Err(InvalidArgs::new("label", "the label is empty", "name a node label"));
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    kube_rebalancer::run(
        &Registry::builtin().with::<DrainLabelledNodes>("DrainLabelledNodes", ExtensionPoint::Deschedule),
    )
}
