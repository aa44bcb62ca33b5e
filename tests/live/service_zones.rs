//! `BalanceServiceZones` on the real scheduler.

use serde_json::json;

use crate::harness::{Cluster, NAMESPACE, Node, Rebalancer, Role, Workload, until};

const POLICY: &str = "
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: routing
    plugins:
      balance:
        enabled: [BalanceServiceZones]
";

fn cluster(pods: &[&'static str]) -> Cluster {
    let nodes = [Node::new("a1").zone("a"), Node::new("b1").zone("b"), Node::new("c1").zone("c")];
    let cluster = Cluster::new(nodes, [Workload::deployment("web", pods)]);
    let service = json!({
        "metadata": {"name": "web", "annotations": {"service.kubernetes.io/topology-mode": "Auto"}},
        "spec": {"selector": {"app": "web"}, "ports": [{"port": 80}]},
    });
    cluster.control_plane.api.post(&format!("/api/v1/namespaces/{NAMESPACE}/services"), &service);
    cluster
}

#[test]
#[ignore = "slow"]
fn two_evictions_even_out_a_service_without_constraints() {
    let cluster = cluster(&["a1", "a1", "a1", "a1", "b1", "b1"]);
    let user = cluster.user(Role::complete());

    let run = Rebalancer::once(POLICY)
        .user(&user)
        .run()
        .exits(0)
        .reports("a=4 b=2 c=0")
        .reports("hints of Service shop/web off");
    assert!(!run.stderr.contains("endpointslices"), "{run}");
    assert_eq!(cluster.placement("web"), ["a1", "a1", "b1", "b1", "c1", "c1"]);

    Rebalancer::once(POLICY).user(&user).run().exits(0).reports("a=2 b=2 c=2");
    assert_eq!((cluster.eviction_requests(), cluster.kubelets.fewest_ready("web")), (2, 5));
}

#[test]
#[ignore = "slow"]
fn it_declines_where_the_scheduler_would_put_the_pods_back() {
    let before = ["a1", "a1", "a1", "b1", "b1", "b1"];
    let cluster = cluster(&before);
    let taint = json!({"spec": {"taints": [{"key": "spot", "effect": "PreferNoSchedule"}]}});
    cluster.control_plane.api.patch("/api/v1/nodes/c1", &taint);

    let run = Rebalancer::once(POLICY).user(&cluster.user(Role::complete())).args(["-o", "json"]).run().exits(0);
    assert!(run.holds("web", "NoImprovement"), "{run}");
    run.reports("a=3 b=3 c=0").reports("which is no better");
    assert_eq!(cluster.eviction_requests(), 0);

    cluster.evict(&cluster.kubelets.pods("web")[0].name);
    until("the pod is evicted", || !cluster.kubelets.terminated().is_empty());
    assert_eq!(cluster.placement("web"), before);
}
