//! A scheduler that is not configured as the defaults assume.

use serde_json::{Value, json};

use crate::harness::{Cluster, Node, Rebalancer, Role, Workload};

pub const DUPLICATES: &str = "
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: duplicates
    plugins:
      balance:
        enabled: [RemoveDuplicates]
";

pub fn packing() -> Value {
    let spreading = json!([{"name": "PodTopologySpread"}, {"name": "NodeResourcesBalancedAllocation"}]);
    json!({
        "schedulerName": "default-scheduler",
        "plugins": {"score": {"disabled": spreading}},
        "pluginConfig": [{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}],
    })
}

#[test]
#[ignore = "slow"]
fn a_move_that_a_packing_scheduler_would_undo_is_not_made() {
    let cluster = Cluster::with_scheduler_profile(
        &packing(),
        [Node::new("busy"), Node::new("idle")],
        [Workload::deployment("web", &["busy"; 2])],
    );
    let user = cluster.user(Role::complete());

    let assuming_defaults = Rebalancer::once(DUPLICATES).user(&user).args(["--dry-run", "-o", "json"]).run().exits(0);
    let planned = assuming_defaults.array("evictions");
    assert_eq!(planned.len(), 1, "{assuming_defaults}");

    let config = format!("--scheduler-config={}", cluster.control_plane.scheduler_config().display());
    Rebalancer::once(DUPLICATES).user(&user).args([config]).run().exits(0);
    assert_eq!(cluster.eviction_requests(), 0);

    // The real scheduler agrees: the move comes straight back.
    cluster.evict(planned[0]["pod"].as_str().unwrap());
    assert_eq!(cluster.placement("web"), ["busy"; 2]);
}
