//! Traces, as a collector receives them.

use std::net::TcpListener;
use std::sync::mpsc;

use itertools::Itertools;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::trace::v1::ResourceSpans;
use prost::Message;

use crate::harness::{Certificate, Cluster, Node, Rebalancer, Role, StandIn, Workload};
use crate::policy::TAINTS;

/// A gRPC message begins with a flag and its length.
const FRAME_HEADER: usize = 5;

fn cluster() -> Cluster {
    Cluster::new([Node::new("old").tainted(), Node::new("new")], [Workload::deployment("web", &["old", "new"])])
}

/// What a collector has received by the time that the run has ended.
fn collect(certificate: Option<&Certificate>, run: Rebalancer) -> Vec<ResourceSpans> {
    let (sender, received) = mpsc::channel();
    let collector = StandIn::start(certificate, move |body| {
        sender.send(ExportTraceServiceRequest::decode(&body[FRAME_HEADER..]).unwrap()).unwrap();
        vec![0; FRAME_HEADER]
    });
    run.args([format!("--otel-collector-endpoint={}", collector.address)]).run().exits(0);
    received.try_iter().flat_map(|request| request.resource_spans).collect()
}

fn text<'a>(attributes: &'a [KeyValue], key: &str) -> &'a str {
    match attributes.iter().find(|pair| pair.key == key).and_then(|pair| pair.value.as_ref()?.value.as_ref()) {
        Some(Value::StringValue(text)) => text,
        other => panic!("{key} is {other:?}"),
    }
}

#[test]
#[ignore = "slow"]
fn a_cycle_is_one_trace_with_its_strategies_and_evictions() {
    let cluster = cluster();
    let user = cluster.user(Role::complete());
    let run = || Rebalancer::once(TAINTS).user(&user);

    let batches = collect(None, run().args(["--otel-trace-namespace=platform"]));

    let resource = &batches[0].resource.as_ref().unwrap().attributes;
    assert_eq!([text(resource, "service.name"), text(resource, "service.namespace")], ["descheduler", "platform"]);
    let spans = batches.iter().flat_map(|batch| &batch.scope_spans).flat_map(|scope| &scope.spans).collect_vec();
    assert_eq!(spans.iter().map(|span| &span.name).join(" "), "RemovePodsViolatingNodeTaints EvictPod cycle");
    assert!(spans[..2].iter().all(|span| span.parent_span_id == spans[2].span_id));
    cluster.settle();
    assert_eq!(text(&spans[1].attributes, "podName"), cluster.kubelets.terminated()[0].name);

    let certificate = Certificate::generate();
    let trusting =
        |authority: &Certificate| run().args(["--dry-run"]).file("--otel-transport-ca-cert", &authority.pem());
    assert!(!collect(Some(&certificate), trusting(&certificate)).is_empty());
    assert!(collect(Some(&certificate), trusting(&Certificate::generate())).is_empty());
    assert!(collect(None, run().args(["--otel-sample-rate=0"])).is_empty());
}

#[test]
#[ignore = "slow"]
fn a_silent_collector_costs_only_a_warning() {
    let (cluster, silent) = (cluster(), TcpListener::bind("127.0.0.1:0").unwrap());
    let endpoint = format!("--otel-collector-endpoint={}", silent.local_addr().unwrap());

    Rebalancer::once(TAINTS)
        .user(&cluster.user(Role::complete()))
        .args([endpoint])
        .run()
        .exits(0)
        .says("the collector");

    assert_eq!(cluster.placement("web"), ["new"; 2]);
}
