//! Evictions that an admission rule answers.

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::harness::{
    Certificate, Cluster, Mount, Node, Rebalancer, Role, StandIn, Workload, is_skipped_before, until,
};
use crate::policy::TAINTS;

const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

fn cluster(workload: Workload) -> Cluster {
    Cluster::new([Node::new("old").tainted(), Node::new("new")], [workload])
}

fn evictions() -> Value {
    json!([{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]}])
}

#[test]
#[ignore = "slow"]
fn a_denied_eviction_gets_an_event_only_if_the_policy_asks() {
    if is_skipped_before(30, "ValidatingAdmissionPolicy") {
        return;
    }
    let cluster = cluster(Workload::deployment("web", &["old"]));
    let (api, pod) = (&cluster.control_plane.api, &cluster.kubelets.pods("web")[0].name);
    let validation = json!({"expression": "false", "message": "change freeze"});
    let rule = json!({"matchConstraints": {"resourceRules": evictions()}, "validations": [validation]});
    let binding = json!({"policyName": "freeze", "validationActions": ["Deny"]});
    for (kind, spec) in [("validatingadmissionpolicies", rule), ("validatingadmissionpolicybindings", binding)] {
        api.post(&format!("{ADMISSION}/{kind}"), &json!({"metadata": {"name": "freeze"}, "spec": spec}));
    }
    until("the rule is in force", || cluster.try_eviction(pod).contains("change freeze"));
    let user = cluster.user(Role::complete());

    for notifies in [false, true] {
        let policy = format!("{TAINTS}evictionFailureEventNotification: {notifies}\n");
        Rebalancer::once(&policy).user(&user).run().exits(0).reports("change freeze");
        assert_eq!(cluster.has_event(pod, "EvictionFailed"), notifies);
    }
}

/// Answers every eviction as KubeVirt does when it starts a migration.
fn install_kubevirt_webhook(cluster: &Cluster) -> StandIn {
    let certificate = Certificate::generate();
    let webhook = StandIn::start(Some(&certificate), |body| {
        let mut review: Value = serde_json::from_slice(&body).unwrap();
        let status = json!({"code": 429, "message": "Eviction triggered evacuation of VMI \"shop/vm\""});
        review["response"] = json!({"uid": review["request"]["uid"], "allowed": false, "status": status});
        review.to_string().into()
    });
    let configuration = json!({"metadata": {"name": "kubevirt"}, "webhooks": [{
        "name": "evictions.kubevirt.test",
        "clientConfig": {
            "url": format!("https://{}", webhook.address),
            "caBundle": ByteString(certificate.pem().into()),
        },
        "rules": evictions(),
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    }]});
    cluster.control_plane.api.post(&format!("{ADMISSION}/validatingwebhookconfigurations"), &configuration);
    until("the webhook is in force", || {
        cluster.try_eviction(&cluster.kubelets.pods("vm")[0].name).contains("evacuation")
    });
    webhook
}

#[test]
#[ignore = "slow"]
fn a_migration_is_asked_for_once_despite_its_budget_and_the_gate_outlasts_a_reload() {
    let annotation = "descheduler.alpha.kubernetes.io/request-evict-only";
    let cluster = cluster(Workload::deployment("vm", &["old"]).annotation(annotation, "").budget("vm", 0));
    let _webhook = install_kubevirt_webhook(&cluster);
    let user = cluster.user(Role::complete());
    Rebalancer::once(TAINTS).user(&user).run().exits(0);
    assert_eq!(cluster.eviction_requests(), 0);

    let mount = Mount::new(&[("policy", "apiVersion: descheduler/v1alpha2\nkind: DeschedulerPolicy")]);
    let flags = ["--feature-gates=EvictionsInBackground=true", "--policy-config-file", &mount.path("policy")];
    let mut daemon = Rebalancer::looping("").user(&user).args(flags).spawn();
    daemon.await_cycles(1);
    mount.update(&[("policy", TAINTS)]);
    daemon.until("the migration is asked for", || cluster.eviction_requests() > 0);
    daemon.await_cycles(3);

    assert_eq!(cluster.eviction_requests(), 1);
    assert_eq!(daemon.metrics().sum("descheduler_pods_evicted_total", &[("result", "background")]), 1.0);
}
