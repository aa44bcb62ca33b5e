//! Whether a pod's eviction would take its Deployment down, or never be granted.

use std::sync::Arc;

use crate::cluster::model::{Budget, Pod};
use crate::cluster::snapshot::{Kind, Object, Objects};

/// The API server cuts a generated name's prefix to this many characters.
const LONGEST_NAME_PREFIX: usize = 58;

/// Also of a pod that a surge has released.
pub(super) fn deployment_of(pod: &Pod) -> Option<&str> {
    pod.deployment().or(pod.marks.released_from.as_deref())
}

/// The pods of its Deployment, itself included. They are found by name, because a namespace can be very large.
pub(super) fn replicas<'a>(objects: &'a Objects, pod: &'a Pod) -> impl Iterator<Item = &'a Arc<Pod>> {
    let deployment = deployment_of(pod);
    let prefix = deployment.map(|name| &name[..name.floor_char_boundary(LONGEST_NAME_PREFIX)]);
    let prefix = prefix.filter(|prefix| pod.name.starts_with(prefix)).unwrap_or_default();
    objects.named(Kind::Pod, &pod.namespace, prefix).filter_map(move |(_, object)| match object {
        Object::Pod(replica) if deployment_of(replica) == deployment => Some(replica),
        _ => None,
    })
}

/// A released replica does not count, because it is about to be evicted.
pub(super) fn is_last_ready(objects: &Objects, pod: &Pod, is_leaving: impl Fn(&Pod) -> bool) -> bool {
    let serves_on = |replica: &Pod| replica.is_ready() && replica.stays() && !is_leaving(replica);
    !replicas(objects, pod).any(|replica| replica.uid != pod.uid && serves_on(replica))
}

/// Whether a released replica is evicted as soon as this pod is ready, which can be before its own eviction takes effect.
pub(super) fn is_awaited_by_a_surge(objects: &Objects, pod: &Pod) -> bool {
    pod.stays() && replicas(objects, pod).any(|replica| replica.is_released() && replica.is_ready())
}

/// Whether waiting would not make its budget allow the eviction.
pub(super) fn has_strict_budget(objects: &Objects, pod: &Pod) -> bool {
    budgets(objects, pod).any(|budget| budget.is_closed() || budget.never_allows())
}

/// Whether the API server would refuse the eviction just now, whatever the guard says. It may let an unready pod go.
pub(super) fn is_refused_by_budget(objects: &Objects, pod: &Pod) -> bool {
    pod.is_ready() && budgets(objects, pod).any(|budget| budget.allowed == 0)
}

fn budgets<'a>(objects: &'a Objects, pod: &'a Pod) -> impl Iterator<Item = &'a Budget> {
    let selects = |budget: &Budget| budget.selector.as_ref().is_some_and(|selector| selector.matches(&pod.labels));
    objects.named(Kind::PodDisruptionBudget, &pod.namespace, "").filter_map(move |(_, object)| match object {
        Object::Budget(budget) if selects(budget) => Some(&**budget),
        _ => None,
    })
}
