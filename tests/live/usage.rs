//! Nodes are evened out by what they really use, where their requests show nothing.

use crate::harness::{Cluster, NAMESPACE, Node, Prometheus, Rebalancer, Role, Workload};

fn cluster() -> Cluster {
    Cluster::new([Node::new("hot"), Node::new("cold")], [Workload::deployment("web", &["hot"; 4])])
}

fn policy(provider: &str, resource: &str, source: &str) -> String {
    format!(
        "
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
metricsProviders: [{provider}]
profiles:
  - name: load
    pluginConfig:
      - name: LowNodeUtilization
        args:
          thresholds: {{{resource}: 20}}
          targetThresholds: {{{resource}: 50}}
          metricsUtilization: {source}
    plugins:
      balance:
        enabled: [LowNodeUtilization]
"
    )
}

#[test]
#[ignore = "slow"]
fn the_metrics_api_picks_the_busy_pod_and_its_absence_moves_nothing() {
    let cluster = cluster();
    let policy = policy("{source: KubernetesMetrics}", "cpu", "{source: KubernetesMetrics}");
    let user = cluster.user(Role::complete().with("list", "nodes.metrics.k8s.io").with("list", "pods.metrics.k8s.io"));
    Rebalancer::once(&policy).user(&user).run().exits(0).reports("Usage is unknown");

    cluster.start_metrics_api();
    cluster.report_node_usage("hot", "3000000000n");
    let pods = cluster.control_plane.api.list(&format!("/api/v1/namespaces/{NAMESPACE}/pods"));
    let names: Vec<&str> = pods.iter().map(|pod| pod["metadata"]["name"].as_str().unwrap()).collect();
    for (name, cpu) in names.iter().zip(["100m", "100m", "1500m", "100m"]) {
        cluster.report_pod_usage(name, cpu);
    }
    Rebalancer::once(&policy).user(&user).run().exits(0).reports("the usage of 1 is unknown");
    assert_eq!(cluster.eviction_requests(), 0);

    cluster.report_node_usage("cold", "100m");
    let saved = Rebalancer::snapshot().file("--policy-config-file", &policy).user(&user).run().exits(0).stdout;
    assert_eq!(
        Rebalancer::plan(&policy).file("--snapshot", &saved).run().exits(0).array("evictions")[0]["pod"],
        names[2]
    );
    Rebalancer::once(&policy).user(&user).run().exits(0);

    assert_eq!(cluster.placement("web"), ["cold", "hot", "hot", "hot"]);
    assert_eq!(cluster.kubelets.terminated()[0].name, names[2]);
}

#[test]
#[ignore = "slow"]
fn a_prometheus_query_moves_one_pod_and_a_bad_one_none() {
    let (cluster, prometheus) = (cluster(), Prometheus::start());
    let secret = serde_json::json!({"metadata": {"name": "reader"}, "stringData": {"prometheusAuthToken": "s3cret"}});
    cluster.control_plane.api.post(&format!("/api/v1/namespaces/{NAMESPACE}/secrets"), &secret);
    let token = format!("{{secretReference: {{namespace: {NAMESPACE}, name: reader}}}}");
    let provider = format!("{{source: Prometheus, prometheus: {{url: '{}/', authToken: {token}}}}}", prometheus.url);
    let asking = |query: &str| {
        policy(&provider, "MetricResource", &format!("{{source: Prometheus, prometheus: {{query: '{query}'}}}}"))
    };
    let loads = r#"label_replace(vector(0.5 + 0.4), "instance", "hot", "", "") or label_replace(vector(0.1), "instance", "cold", "", "")"#;
    let user = cluster.user(Role::complete().with("get", "secrets"));

    Rebalancer::once(&asking(loads))
        .user(&cluster.user(Role::complete()))
        .run()
        .exits(0)
        .says("resourceNames: [reader]");
    Rebalancer::once(&asking("sum(")).user(&user).run().exits(0).reports("parse error");
    assert_eq!(cluster.eviction_requests(), 0);

    let run = Rebalancer::once(&asking(loads)).user(&user).args(["-v=9"]).run().exits(0);
    assert_eq!(cluster.placement("web"), ["cold", "hot", "hot", "hot"]);
    assert!(!run.stdout.contains("s3cret") && !run.stderr.contains("s3cret"));
}
