//! The scheduler's scores. Each plugin gives a feasible node 0 to 100, with the scheduler's own
//! rounding, because ties decide which landings count as likely.

use super::filter::Filters;
use super::incoming::Incoming;
use super::profile::{Fit, Scorer};
use super::room::Room;
use crate::model::{Effect, Node, Resources};
use crate::snapshot::NodeId;

const MIB: i64 = 1 << 20;

/// A plugin that would give every node the same score is not run on each.
pub(super) fn totals(incoming: Incoming<'_, '_>, filters: &Filters<'_, '_>, room: &Room, nodes: &[NodeId]) -> Vec<i64> {
    let Incoming { layout, profile, pod, .. } = incoming;
    let (snapshot, softly_tainted) = (layout.snapshot(), layout.lookup.softly_tainted());
    let affinities = [&*pod.spec.node_affinity, &profile.added_affinity];
    let untolerated = |&node: &NodeId| match softly_tainted.contains(node.index()) {
        false => 0,
        true => {
            let soft = snapshot.node(node).taints.iter().filter(|taint| taint.effect == Effect::PreferNoSchedule);
            soft.filter(|taint| !taint.is_tolerated(&pod.spec.tolerations)).count() as i64
        }
    };
    let preference = |&node: &NodeId| affinities.iter().map(|affinity| affinity.preference(snapshot.node(node))).sum();
    let mut totals: Vec<i64> = nodes.iter().map(|node| room.scores[node.index()]).collect();
    for (scorer, weight) in &profile.weights {
        let scores = match scorer {
            Scorer::TaintToleration if softly_tainted.is_clear() => vec![100; nodes.len()],
            Scorer::TaintToleration => as_percent_of_highest(nodes.iter().map(untolerated).collect())
                .into_iter()
                .map(|score| 100 - score)
                .collect(),
            Scorer::NodeAffinity if affinities.iter().all(|affinity| affinity.preferred.is_empty()) => continue,
            Scorer::NodeAffinity => as_percent_of_highest(nodes.iter().map(preference).collect()),
            Scorer::NodeResourcesFit | Scorer::NodeResourcesBalancedAllocation => continue,
            Scorer::PodTopologySpread => filters.spread.scores(layout, nodes),
            Scorer::InterPodAffinity if !filters.affinity.is_scoring() => continue,
            Scorer::InterPodAffinity => filters.affinity.scores(nodes),
            Scorer::ImageLocality if pod.spec.images.iter().all(|image| layout.lookup.holders_of(image).is_empty()) => {
                continue;
            }
            Scorer::ImageLocality => image_locality(incoming, nodes),
        };
        totals.iter_mut().zip(scores).for_each(|(total, score)| *total += weight * score);
    }
    totals
}

/// The part of the total that depends on nothing but the node, its load and the pod's demand.
pub(super) fn of_load(incoming: Incoming<'_, '_>, id: NodeId) -> i64 {
    let node = incoming.layout.snapshot().node(id);
    let weight = |scorer: Scorer| incoming.profile.weights.get(&scorer).unwrap_or(&0);
    weight(Scorer::NodeResourcesFit) * fit(incoming, id, node)
        + weight(Scorer::NodeResourcesBalancedAllocation) * balance(incoming, id, node)
}

fn as_percent_of_highest(raw: Vec<i64>) -> Vec<i64> {
    let highest = raw.iter().copied().max().unwrap_or(0).max(1);
    raw.into_iter().map(|raw| 100 * raw / highest).collect()
}

/// What would be requested of a resource, and what there is. `None` if it does not count: the node
/// has none, or it is an extended resource that the pod does not ask for.
fn usage(name: &str, wanted: &Resources, used: &Resources, node: &Node) -> Option<(i64, i64)> {
    let (wanted, allocatable) = (wanted.get(name), node.allocatable.get(name));
    let counts = allocatable > 0 && (wanted > 0 || matches!(name, "cpu" | "memory" | "ephemeral-storage"));
    counts.then(|| (used.get(name).saturating_add(wanted).min(allocatable), allocatable))
}

fn fit(Incoming { layout, profile, pod, .. }: Incoming<'_, '_>, id: NodeId, node: &Node) -> i64 {
    let percent = |part: i64, whole: i64| part.saturating_mul(100) / whole;
    let (mut sum, mut weights) = (0, 0);
    for (name, weight) in &profile.fit_resources {
        let Some((requested, allocatable)) = usage(name, &pod.spec.demand.scored, &layout.load(id).scored, node) else {
            continue;
        };
        let score = match &profile.fit {
            Fit::LeastAllocated => percent(allocatable - requested, allocatable),
            Fit::MostAllocated => percent(requested, allocatable),
            Fit::Shape(points) => match on_shape(points, percent(requested, allocatable)) {
                0 => continue,
                score => score,
            },
        };
        sum += score * weight;
        weights += weight;
    }
    let rounding = if matches!(profile.fit, Fit::Shape(_)) { weights / 2 } else { 0 };
    (sum + rounding).checked_div(weights).unwrap_or(0)
}

fn on_shape(points: &[(i64, i64)], utilization: i64) -> i64 {
    let (below, above) = points.split_at(points.partition_point(|&(x, _)| x < utilization));
    match (below.last(), above.first()) {
        (Some(&(x0, y0)), Some(&(x1, y1))) => y0 + (y1 - y0) * (utilization - x0) / (x1 - x0),
        (Some(&(_, y)), None) | (None, Some(&(_, y))) => y,
        (None, None) => 0,
    }
}

/// 100, less the standard deviation of the shares that would be requested.
fn balance(Incoming { layout, profile, pod, .. }: Incoming<'_, '_>, id: NodeId, node: &Node) -> i64 {
    let (wanted, names) = (&pod.spec.demand.requests, &profile.balanced_resources);
    if names.iter().all(|name| wanted.get(name) == 0) {
        return 0;
    }
    let usages = names.iter().filter_map(|name| usage(name, wanted, &layout.load(id).requests, node));
    let shares = usages.map(|(requested, allocatable)| requested as f64 / allocatable as f64);
    let mut first = shares.clone();
    let deviation = match (first.next(), first.next(), first.next()) {
        (Some(a), Some(b), None) => ((a - b) / 2.0).abs(),
        (_, _, Some(_)) => {
            let count = shares.clone().count() as f64;
            let mean = shares.clone().sum::<f64>() / count;
            (shares.map(|share| (share - mean).powi(2)).sum::<f64>() / count).sqrt()
        }
        _ => 0.0,
    };
    ((1.0 - deviation) * 100.0) as i64
}

/// Favours nodes that hold the pod's images, the more so the more nodes hold them.
fn image_locality(Incoming { layout, pod, .. }: Incoming<'_, '_>, nodes: &[NodeId]) -> Vec<i64> {
    let all_nodes = layout.snapshot().nodes().len();
    let mut bytes = vec![0i64; all_nodes];
    for image in &pod.spec.images {
        let holders = layout.lookup.holders_of(image);
        let share = holders.len() as f64 / all_nodes as f64;
        for &(node, size) in holders {
            bytes[node.index()] = bytes[node.index()].saturating_add((size as f64 * share) as i64);
        }
    }
    let (least, most) = (23 * MIB, 1000 * MIB * pod.spec.images.len().max(1) as i64);
    nodes.iter().map(|node| 100 * (bytes[node.index()].clamp(least, most) - least) / (most - least)).collect()
}
