//! Which nodes would hold a cluster's pods for less: a plain function from a snapshot and some types to advice.
//!
//! The `catalogue` puts nodes of each type on offer in a copy of the cluster, the search of `ConsolidateNodes` chooses
//! among those and the present ones, and `simulate` checks the choice.

mod answer;
mod catalogue;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub(crate) use answer::{Advice, Check, Purchase};
use answer::{Share, Staying};
use catalogue::{Catalogue, Stock};
use itertools::Itertools;

use crate::analysis::BadRequest;
use crate::analysis::report::Loads;
use crate::analysis::simulate::{self, Addition, NodeQuery, Request};
use crate::cluster::model::Node;
use crate::cluster::snapshot::Snapshot;
use crate::cluster::text::some_of;
use crate::planning::node_types::NodeType;
use crate::planning::plan::{Config, Settings, Size};
use crate::planning::strategy::consolidate::{Choice, Consolidate, Mix};

/// Beyond what the estimate wants, so many nodes are on offer in all, and at most so many of each offer.
const FURTHER_NODES: usize = 400;
const MOST_FURTHER_COPIES: usize = 12;
const MOST_NAMES: usize = 5;

/// Without `listed` types, it chooses among the cluster's own.
pub(crate) fn rightsize(
    snapshot: &Snapshot,
    config: Config,
    rules: &Consolidate,
    listed: Option<Vec<NodeType>>,
) -> Result<Advice, BadRequest> {
    let settings = &config.settings;
    let catalogue = Catalogue::new(snapshot, settings, rules, listed);
    if !snapshot.nodes().any(|(_, node)| catalogue.price(node).is_some()) {
        return Err(no_prices(snapshot));
    }
    let (stock, lower_bound) = enough_stock(&catalogue, settings);
    let choice = catalogue.choice(&stock, settings);
    let mix = choice.cheapest(&|node| match stock.offers.get(&node) {
        Some(&offer) => format!("a new {}", catalogue.types[catalogue.offers[offer].0].name),
        None => stock.snapshot.node(node).name.to_string(),
    });
    let loads = Loads::of(snapshot, &settings.node_groups);
    let mut advice = describe(&catalogue, &stock, &choice, mix, loads);
    advice.lower_bound = lower_bound;
    advice.max_utilization = rules.max_utilization;
    advice.notes.extend([snapshot.objects.missing_pods.clone(), snapshot.missing_nodes()].into_iter().flatten());
    drop(choice);
    check(&mut advice, snapshot, config, catalogue.types)?;
    advice.answer = advice.sentence();
    Ok(advice)
}

fn no_prices(snapshot: &Snapshot) -> BadRequest {
    let Some((_, node)) = snapshot.nodes().next() else { return BadRequest("the cluster has no node".to_owned()) };
    let mut size = Size::default();
    size.add(node, None, 1);
    BadRequest(format!(
        "no node of the cluster has a price, so there is nothing to compare with; list their types too, by the name in \
         their label node.kubernetes.io/instance-type or by their size ({} has {}), or set nodePrice in the policy",
        node.name,
        size.resources()
    ))
}

/// As many of each offer as the search could want, and a price that no mix goes below.
fn enough_stock(catalogue: &Catalogue<'_>, settings: &Settings) -> (Stock, f64) {
    let samples = catalogue.stock(|_| 1);
    let (by_node, lower_bound) = catalogue.choice(&samples, settings).estimate();
    // The estimate takes one zone for another, unless pods are tied to it.
    let mut by_type = vec![0; catalogue.types.len()];
    samples.offers.iter().for_each(|(node, &offer)| by_type[catalogue.offers[offer].0] += by_node[node.index()]);
    let further = (FURTHER_NODES / catalogue.offers.len().max(1)).clamp(1, MOST_FURTHER_COPIES);
    (catalogue.stock(|offer| by_type[catalogue.offers[offer].0] * 5 / 4 + further), lower_bound)
}

fn describe(catalogue: &Catalogue<'_>, stock: &Stock, choice: &Choice<'_>, mix: Mix, loads: Loads) -> Advice {
    let snapshot = &stock.snapshot;
    let nothing = Size { price: catalogue.has_prices().then_some(0.0), ..Size::default() };
    let mut current = nothing;
    let mut proposed = nothing;
    let mut shares = BTreeMap::<_, [usize; 2]>::new();
    let mut count = |kind: Option<&NodeType>, node: &Node, price: Option<f64>, [now, then]: [usize; 2]| {
        current.add(node, price, now as i64);
        proposed.add(node, price, then as i64);
        let share = shares.entry(kind.map(|kind| kind.name.clone())).or_default();
        *share = [share[0] + now, share[1] + then];
    };
    for (id, node) in snapshot.nodes().filter(|&(id, _)| choice.counts(id) && !stock.offers.contains_key(&id)) {
        let stays = mix.drained.binary_search(&id).is_err();
        count(catalogue.type_of(node), node, catalogue.price(node), [1, stays.into()]);
    }
    let mut add = Vec::new();
    for (copies, offer) in mix.added.iter().map(|node| stock.offers[node]).sorted().dedup_with_count() {
        let (kind, zone) = catalogue.offers[offer];
        let kind = &catalogue.types[kind];
        count(Some(kind), &kind.model, Some(kind.price), [0, copies]);
        let mut each = nothing;
        each.add(&kind.model, Some(kind.price), 1);
        add.push(Purchase { name: kind.name.clone(), zone: zone.map(String::from), count: copies, each });
    }
    let name = |node| snapshot.node(node).name.clone();
    let left_out = choice.left_out().map(|pod| snapshot.pod(pod)).map(|pod| format!("{}/{}", pod.namespace, pod.name));
    let left_out = Some(some_of(left_out, MOST_NAMES)).filter(|pods| !pods.is_empty());
    let left_out =
        left_out.map(|pods| format!("No node on offer would take these Pending pods, which are left out: {pods}."));
    let caveat = "Requests count, as they are now. Autoscalers, quotas and the sizes of node groups are not known.";
    Advice {
        format_version: answer::FORMAT_VERSION,
        answer: String::new(),
        max_utilization: 0.0,
        saving: ((current.cost() - proposed.cost()) * 1e6).round() / 1e6,
        lower_bound: 0.0,
        current,
        proposed,
        mix: shares.into_iter().map(|(name, [current, proposed])| Share { name, current, proposed }).collect(),
        add,
        drain: mix.drained.into_iter().map(name).collect(),
        staying: choice.staying.iter().map(|(node, why)| Staying { node: name(*node), reason: why.clone() }).collect(),
        check: None,
        survival: mix.survival,
        notes: [left_out, catalogue.unknown_zones(), Some(caveat.to_owned())].into_iter().flatten().collect(),
        loads,
        load_changes: Vec::new(),
    }
}

fn check(advice: &mut Advice, snapshot: &Snapshot, mut config: Config, types: Vec<NodeType>) -> Result<(), BadRequest> {
    if advice.add.is_empty() && advice.drain.is_empty() {
        return Ok(());
    }
    let addition =
        |bought: &Purchase| Addition { count: bought.count, like: bought.name.clone(), zone: bought.zone.clone() };
    let request = Request {
        add: advice.add.iter().map(addition).collect(),
        node_types: Some(types),
        drain: advice.drain.iter().map(|node| NodeQuery::Named(node.to_string())).collect(),
        ..Request::default()
    };
    // What the policy would move afterwards is not asked.
    config.steps.clear();
    let simulation = simulate::simulate(snapshot, config, &request)?;
    let drain = simulation.rebalancer_drain;
    advice.load_changes = simulation.cases.into_iter().flat_map(|case| case.load_changes).collect();
    advice.loads = simulation.loads;
    advice.check = Some(Check {
        pods_fit: simulation.pods_fit,
        detail: simulation.answer,
        drain_finishes: drain.as_ref().map(|drain| drain.finishes),
        drain_detail: drain.as_ref().map(|drain| drain.answer.clone()),
        obstacles: drain.map(|drain| drain.obstacles).unwrap_or_default(),
    });
    Ok(())
}
