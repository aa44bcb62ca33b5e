//! A zone comes back empty, and the service spreads over it again.

use crate::harness::{Cluster, NAMESPACE, Node, Rebalancer, Role, Workload};

const STRATEGY: &str = "RemovePodsViolatingTopologySpreadConstraint";

fn policy(evictor_args: &str) -> String {
    format!(
        "
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: spread
    pluginConfig:
      - name: DefaultEvictor
        args: {evictor_args}
      - name: {STRATEGY}
        args:
          constraints: [DoNotSchedule, ScheduleAnyway]
    plugins:
      balance:
        enabled: [{STRATEGY}]
"
    )
}

#[test]
fn a_returned_zone_is_refilled_with_one_eviction() {
    let cluster = Cluster::new(
        [Node::new("a1").zone("a"), Node::new("b1").zone("b"), Node::new("c1").zone("c")],
        [Workload::deployment("web", &["a1", "a1", "b1"]).soft_zone_spread().empty_dir()],
    );
    let user = cluster.user(Role::complete());

    // The emptyDir holds the pods, and the dry run names the setting that frees them.
    Rebalancer::once(&policy("{}")).user(&user).args(["--dry-run"]).run().exits(0).reports("evictLocalStoragePods");

    // With that set there is a move, which a dry run still does not make.
    let policy = policy("{evictLocalStoragePods: true}");
    let dry_run = Rebalancer::once(&policy).user(&user).args(["--dry-run", "-o", "json"]).run().exits(0);
    assert_eq!(dry_run.array("evictions").len(), 1, "{dry_run}");
    assert_eq!(cluster.control_plane.writes(), []);

    let mut daemon = Rebalancer::looping(&policy).user(&user).spawn();
    daemon.until("a pod is evicted", || !cluster.kubelets.terminated().is_empty());
    assert_eq!(cluster.placement("web"), ["a1", "b1", "c1"]);

    daemon.await_cycles(3);
    assert_eq!(cluster.eviction_requests(), 1);
    let evicted = cluster.kubelets.terminated().remove(0).name;
    daemon.until("the pod has an Event", || cluster.has_event(&evicted, STRATEGY));

    let metrics = daemon.metrics();
    let outcome = [("result", "success"), ("strategy", STRATEGY), ("node", "a1")];
    let counted = [&outcome[..], &[("profile", "spread"), ("namespace", NAMESPACE)]].concat();
    let pod = [("evicted_pod", evicted.as_str()), ("evicted_namespace", NAMESPACE), ("owner", "Deployment/web")];
    let named = [outcome, pod].concat();
    assert_eq!(metrics.sum("descheduler_pods_evicted_total", &counted), 1.0, "{metrics}");
    assert!(metrics.sum("rebalancer_pod_eviction_timestamp_seconds", &named) > 0.0, "{metrics}");

    daemon.get("/healthz");
    daemon.get("/readyz");
    daemon.sigterm().wait().exits(0);
}
