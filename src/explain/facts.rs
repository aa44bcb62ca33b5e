//! What a built-in strategy looks at in a pod. A strategy says nothing about a pod that it has no
//! quarrel with, so these stand in for its silence. They never decide a verdict.

use itertools::Itertools;

use crate::model::{Attraction, Effect, Node, Phase, Pod, Resources};
use crate::plan::{Config, Hold, Step, balance};
use crate::scheduler::{Layout, Tally};
use crate::snapshot::{NodeId, PodId};

struct Placed<'a, 'l> {
    layout: &'a Layout<'l>,
    id: PodId,
    pod: &'a Pod,
    node_id: NodeId,
    node: &'a Node,
}

enum Fact {
    /// The kind of thing that the strategy acts on.
    Fault(String),
    Plain(String),
}

type Look = fn(&Placed<'_, '_>) -> Fact;

const LOOKS: [(&str, Look); 11] = [
    ("RemovePodsViolatingNodeTaints", taints),
    ("RemovePodsViolatingNodeAffinity", node_affinity),
    ("RemovePodsViolatingInterPodAntiAffinity", anti_affinity),
    ("RemovePodsViolatingTopologySpreadConstraint", spread),
    ("RemoveDuplicates", duplicates),
    ("LowNodeUtilization", load),
    ("HighNodeUtilization", load),
    ("RemovePodsHavingTooManyRestarts", restarts),
    ("RemoveFailedPods", failure),
    ("BalanceServiceZones", routing),
    ("PodLifeTime", |_| plain("it does not meet all of the strategy's criteria")),
];

/// About a pod that the step examined and did not propose.
pub(super) fn unwanted(step: &Step, layout: &Layout<'_>, pod: PodId) -> String {
    let look = LOOKS.iter().find(|(name, _)| step.is_builtin && *name == step.name);
    match look.zip(Placed::new(layout, pod)).map(|((_, look), placed)| look(&placed)) {
        Some(Fact::Fault(fault)) => format!("{fault}, but the strategy did not choose this pod"),
        Some(Fact::Plain(fact)) => fact,
        None => "the strategy did not ask to move it".to_owned(),
    }
}

/// What "no better" means to a strategy whose reason does not show it.
pub(super) fn no_better(step: &Step, layout: &Layout<'_>, pod: PodId, hold: &Hold) -> Option<String> {
    let Hold::NoImprovement { node: name, .. } = hold else { return None };
    let snapshot = layout.snapshot();
    let node = snapshot.node_named(name)?;
    match step.name.as_str() {
        "LowNodeUtilization" if step.is_builtin => {
            let mut requests = layout.steady(node).requests.clone();
            if snapshot.node_of(pod) != Some(node) {
                requests.add(&snapshot.pod(pod).footprint.requests);
            }
            let load = shares(&requests, snapshot.node(node));
            Some(format!(
                "a node is better only if the pod does not leave it overused, and with it {name} has requests of {load}"
            ))
        }
        "HighNodeUtilization" if step.is_builtin => {
            Some("a node is better only if other pods keep it in use".to_owned())
        }
        _ => None,
    }
}

/// The faults for which the policy enables no strategy.
pub(super) fn neglected(config: &Config, layout: &Layout<'_>, pod: PodId) -> Vec<String> {
    let Some(placed) = Placed::new(layout, pod).filter(|placed| placed.pod.deleted.is_none()) else {
        return Vec::new();
    };
    let absent = LOOKS.iter().filter(|(name, _)| config.steps.iter().all(|step| step.name != *name));
    let faults = absent.filter(|(name, _)| !placed.pod.is_finished() || *name == "RemoveFailedPods");
    let workload = &layout.snapshot().workload_of(pod).owner;
    let notes = faults.filter_map(|(name, look)| match look(&placed) {
        Fact::Fault(fault) => Some(format!("The policy does not enable {name}. For a pod of {workload}, {fault}.")),
        Fact::Plain(_) => None,
    });
    notes.collect()
}

impl<'a, 'l> Placed<'a, 'l> {
    fn new(layout: &'a Layout<'l>, id: PodId) -> Option<Self> {
        let snapshot = layout.snapshot();
        let node_id = snapshot.node_of(id)?;
        Some(Self { layout, id, pod: snapshot.pod(id), node_id, node: snapshot.node(node_id) })
    }
}

fn plain(fact: &str) -> Fact {
    Fact::Plain(fact.to_owned())
}

fn taints(Placed { pod, node, .. }: &Placed<'_, '_>) -> Fact {
    let untolerated = |effect: Effect| {
        node.taints.iter().find(|taint| taint.effect == effect && !taint.is_tolerated(&pod.spec.tolerations))
    };
    match [Effect::NoSchedule, Effect::NoExecute, Effect::PreferNoSchedule].map(untolerated) {
        [Some(taint), ..] => Fact::Fault(format!("its node has the untolerated taint {taint}")),
        [_, Some(taint), _] => Fact::Plain(format!("Kubernetes itself evicts for its node's taint {taint}")),
        [.., Some(taint)] => Fact::Plain(format!("its node's taint {taint} is only a preference")),
        _ => plain("its node has no taint that it does not tolerate"),
    }
}

fn node_affinity(Placed { pod, node, .. }: &Placed<'_, '_>) -> Fact {
    let affinity = &pod.spec.node_affinity;
    match (&affinity.required, affinity.preferred.is_empty()) {
        (Some(_), _) if !affinity.allows(node) => {
            Fact::Fault("its node does not meet its required node affinity".to_owned())
        }
        (Some(_), true) => plain("its node meets its required node affinity"),
        (None, true) => plain("it has no node affinity"),
        (_, false) => {
            plain("no node that it can use meets more of its preferences, or nodeAffinityType leaves those out")
        }
    }
}

fn anti_affinity(&Placed { layout, id, pod, node_id, .. }: &Placed<'_, '_>) -> Fact {
    let snapshot = layout.snapshot();
    let mut rules = pod.spec.affinity.iter().filter(|rule| rule.attraction == Attraction::Forbidden).peekable();
    if rules.peek().is_none() {
        return plain("it has no required anti-affinity");
    }
    let broken = rules.find(|rule| {
        let topology = layout.lookup.topology(&rule.topology_key);
        let others =
            layout.lookup.targets(rule).into_iter().filter(|&other| other != id && snapshot.pod(other).is_live());
        let mut domains = others.filter_map(|other| topology.domain(snapshot.node_of(other)?));
        topology.domain(node_id).is_some_and(|own| domains.contains(&own))
    });
    broken.map_or_else(
        || plain("its required anti-affinity holds"),
        |rule| Fact::Fault(format!("it shares its {} with a pod that its anti-affinity forbids", rule.topology_key)),
    )
}

fn spread(&Placed { layout, pod, .. }: &Placed<'_, '_>) -> Fact {
    let violation = pod.spec.spread.iter().find_map(|constraint| {
        let tally = Tally::new(layout, pod, constraint, |other| layout.snapshot().node_of(other));
        let (key, max_skew) = (&constraint.topology_key, constraint.max_skew);
        let counts = (tally.skew() > max_skew).then(|| balance::describe(tally.domains()))?;
        Some(Fact::Fault(format!("{key} has {counts}, beyond maxSkew {max_skew}")))
    });
    violation.unwrap_or_else(|| match pod.spec.spread.is_empty() {
        true => plain("it has no topologySpreadConstraints"),
        false => plain("none of its spread constraints is violated"),
    })
}

fn duplicates(&Placed { layout, pod, node_id, .. }: &Placed<'_, '_>) -> Fact {
    let snapshot = layout.snapshot();
    let neighbours = layout.pods_on(node_id).map(|other| snapshot.pod(other));
    let is_twin = |other: &&Pod| other.is_live() && other.namespace == pod.namespace && other.owner == pod.owner;
    match neighbours.filter(is_twin).filter(|other| pod.owner.is_some() && other.node.is_some()).count() {
        0 | 1 => plain("no other replica shares its node"),
        replicas => Fact::Plain(format!("{replicas} replicas share its node")),
    }
}

fn load(&Placed { layout, node, node_id, .. }: &Placed<'_, '_>) -> Fact {
    Fact::Plain(format!("the requests on its node come to {}", shares(&layout.steady(node_id).requests, node)))
}

fn shares(requests: &Resources, node: &Node) -> String {
    let offered = ["cpu", "memory"].into_iter().filter(|name| node.allocatable(name) > 0);
    offered
        .map(|name| format!("{name} {:.0} %", 100.0 * requests.get(name) as f64 / node.allocatable(name) as f64))
        .join(", ")
}

fn routing(Placed { layout, pod, .. }: &Placed<'_, '_>) -> Fact {
    match layout.snapshot().services_of(pod).find(|service| service.routing().is_some()) {
        Some(service) => Fact::Plain(format!("it backs Service {}, and the strategy did not choose it", service.name)),
        None => plain("none of its Services asks for topology hints or a traffic distribution"),
    }
}

fn restarts(Placed { pod, .. }: &Placed<'_, '_>) -> Fact {
    let restarts = pod.status.containers(false, false).map(|container| container.restarts).fold(0, u32::saturating_add);
    Fact::Plain(format!("its containers have restarted {restarts} times"))
}

fn failure(Placed { pod, .. }: &Placed<'_, '_>) -> Fact {
    if pod.phase == Phase::Failed { Fact::Fault("it has failed".to_owned()) } else { plain("it has not failed") }
}
