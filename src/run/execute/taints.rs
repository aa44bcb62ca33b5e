//! Keeps our taints on the nodes that moves need them on, and on no others.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use super::cluster::Reply;
use super::edit::Edit;
use crate::cluster::leftovers::{has_expired, own_taints};
use crate::cluster::model::{EMPTIED_TAINT, Name, STEER_TAINT, Taint, Time, duration};
use crate::cluster::snapshot::Objects;
use crate::cluster::text::printable;
use crate::planning::plan::Move;

/// When a steering taint expires. Any taint that is still needed is renewed halfway.
const STEERING_LIFE: Duration = Duration::from_secs(120);
const SHORTEST_EMPTIED_LIFE: Duration = Duration::from_secs(10);
/// The scheduler has a watch of its own, which may trail ours.
const SCHEDULER_LAG: Duration = Duration::from_millis(250);
/// How long the watch gets to show an edit.
const WATCH_PATIENCE: Duration = Duration::from_secs(10);
/// How long another run's taint is left alone at least, because that run may be alive and about to use it.
const GRACE_FOR_OTHER_RUNS: Duration = Duration::from_secs(3);
/// How long a cycle waits at most to see another run's taint go.
const PATIENCE_WITH_OTHER_RUNS: Duration = Duration::from_secs(10);

/// One of our taints on one node.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TaintKey {
    pub node: Name,
    key: Name,
}

impl TaintKey {
    pub(super) fn steering(node: &Name) -> Self {
        Self { node: node.clone(), key: Name::new(STEER_TAINT) }
    }

    /// That of the node which the move helps to empty.
    pub(super) fn emptying(planned: &Move) -> Option<Self> {
        planned.empties.then(|| Self { node: planned.subject.node.clone(), key: Name::new(EMPTIED_TAINT) })
    }

    pub(super) fn needed_by(planned: &Move) -> impl Iterator<Item = Self> {
        planned.steering.iter().map(Self::steering).chain(Self::emptying(planned))
    }

    pub(super) fn steers(&self) -> bool {
        self.key.as_str() == STEER_TAINT
    }
}

#[derive(Clone, PartialEq)]
enum Phase {
    Adding,
    Added,
    Shown,
    Refused(Reply),
    Removing,
    Removed,
    /// It could not be removed.
    Stuck,
    /// Another run has left it there, and none of our moves needs it.
    OfAnotherRun,
}

struct Entry {
    phase: Phase,
    since: Instant,
    /// Its expiry. A removal names it, so that it does not remove what another run has renewed.
    value: String,
    renewal: Option<Renewal>,
}

/// A later expiry that the watch does not show yet. Until it does, the taint is on with its old one.
struct Renewal {
    value: String,
    asked_at: Instant,
    is_refused: bool,
}

impl Entry {
    fn new(phase: Phase, value: String) -> Self {
        Self { phase, since: Instant::now(), value, renewal: None }
    }

    fn enter(&mut self, phase: Phase) {
        self.phase = phase;
        self.since = Instant::now();
    }

    fn is_recently_found(&self) -> bool {
        self.phase == Phase::OfAnotherRun && self.since.elapsed() < PATIENCE_WITH_OTHER_RUNS
    }

    fn is_being_renewed(&self) -> bool {
        self.renewal.as_ref().is_some_and(|renewal| !renewal.is_refused && renewal.asked_at.elapsed() < WATCH_PATIENCE)
    }

    /// Returns whether there is still something to know about the taint.
    fn observe(&mut self, shown: Option<&Taint>) -> bool {
        let has_value = |value: &str| shown.is_some_and(|taint| taint.value() == value);
        if let Some(renewal) = self.renewal.take_if(|renewal| has_value(&renewal.value)) {
            self.value = renewal.value;
        }
        let is_shown = has_value(&self.value);
        let is_late = self.since.elapsed() >= WATCH_PATIENCE;
        match self.phase {
            Phase::Added if is_shown => self.enter(Phase::Shown),
            Phase::Added if is_late => self.enter(Phase::Refused(Reply::Lost("the watch did not show it".into()))),
            Phase::Removed if is_shown && is_late => self.enter(Phase::Stuck),
            Phase::Shown => return shown.is_some(),
            Phase::Removed | Phase::OfAnotherRun | Phase::Stuck => return is_shown,
            _ => {}
        }
        true
    }
}

/// What the moves need of the taints just now.
pub(super) struct Needs<'a> {
    pub wanted: BTreeSet<TaintKey>,
    pub emptied_life: Duration,
    /// Whether a node has no use for the taint that keeps it empty.
    pub needs_no_taint: &'a dyn Fn(&Name) -> bool,
    /// Whether a move in the history, which may be another run's, has a replacement that is still to be scheduled.
    pub has_unscheduled_replacement: &'a dyn Fn() -> bool,
    /// Whether a pod is pending that may be the replacement in a move of which the history knows nothing.
    pub has_new_pending_pod: &'a dyn Fn() -> bool,
}

#[derive(Default)]
pub(super) struct Taints {
    entries: BTreeMap<TaintKey, Entry>,
    /// In this cycle. One that comes back belongs to a run that is alive.
    removed: BTreeSet<TaintKey>,
}

impl Taints {
    /// Returns the edits to send. Each reply goes to [`Self::take_reply`].
    pub(super) fn reconcile(&mut self, needs: &Needs<'_>, objects: &Objects, now: Time) -> Vec<(TaintKey, Edit)> {
        let shown: BTreeMap<TaintKey, &Taint> = own_taints(objects)
            .map(|(node, taint)| (TaintKey { node: node.name.clone(), key: taint.key.clone() }, taint))
            .collect();
        self.entries.retain(|key, entry| entry.observe(shown.get(key).copied()));
        let mut edits: Vec<_> = needs.wanted.iter().filter_map(|key| self.add_or_renew(key, needs, now)).collect();

        let is_needless = |key: &TaintKey| key.steers() || (needs.needs_no_taint)(&key.node);
        for (key, taint) in shown.iter().filter(|(key, taint)| has_expired(taint, now) || is_needless(key)) {
            self.entries
                .entry(key.clone())
                .or_insert_with(|| Entry::new(Phase::OfAnotherRun, taint.value().to_owned()));
        }
        for (key, entry) in self.entries.iter_mut().filter(|(key, _)| !needs.wanted.contains(*key)) {
            let is_expired = shown.get(key).is_some_and(|taint| has_expired(taint, now));
            let goes = match entry.phase {
                _ if entry.is_being_renewed() => false,
                Phase::Added | Phase::Shown | Phase::Refused(Reply::Lost(_)) => is_expired || is_needless(key),
                // Its run has ended or died, and could not renew it.
                Phase::OfAnotherRun if key.steers() && (needs.has_unscheduled_replacement)() => false,
                Phase::OfAnotherRun if is_expired => true,
                Phase::OfAnotherRun if key.steers() && (needs.has_new_pending_pod)() => false,
                Phase::OfAnotherRun => is_needless(key) && entry.since.elapsed() >= GRACE_FOR_OTHER_RUNS,
                _ => false,
            };
            if goes {
                entry.enter(Phase::Removing);
                self.removed.insert(key.clone());
                let edit = Edit::Untaint { node: key.node.clone(), key: key.key.clone(), value: entry.value.clone() };
                edits.push((key.clone(), edit));
            }
        }
        edits
    }

    fn add_or_renew(&mut self, key: &TaintKey, needs: &Needs<'_>, now: Time) -> Option<(TaintKey, Edit)> {
        let life = if key.steers() { STEERING_LIFE } else { needs.emptied_life.max(SHORTEST_EMPTIED_LIFE) };
        let until = duration::after(now, life);
        match self.entries.get_mut(key) {
            Some(entry @ Entry { phase: Phase::Shown, .. }) => {
                let is_half_over =
                    entry.value.parse().is_ok_and(|expiry: Time| expiry < duration::after(now, life / 2));
                let may_ask = entry.renewal.as_ref().is_none_or(|renewal| renewal.asked_at.elapsed() >= WATCH_PATIENCE);
                if !(is_half_over && may_ask) {
                    return None;
                }
                entry.renewal = Some(Renewal { value: until.to_string(), asked_at: Instant::now(), is_refused: false });
            }
            None | Some(Entry { phase: Phase::OfAnotherRun | Phase::Stuck, .. }) => {
                self.entries.insert(key.clone(), Entry::new(Phase::Adding, until.to_string()));
            }
            Some(_) => return None,
        }
        Some((key.clone(), Edit::Taint { node: key.node.clone(), key: key.key.clone(), until }))
    }

    pub(super) fn take_reply(&mut self, taint: &TaintKey, reply: Reply) {
        let Some(entry) = self.entries.get_mut(taint) else { return };
        match (&entry.phase, reply) {
            (Phase::Adding, Reply::Accepted) => entry.enter(Phase::Added),
            (Phase::Adding, reply) => entry.enter(Phase::Refused(reply)),
            (Phase::Removing, Reply::Accepted | Reply::Gone) => entry.enter(Phase::Removed),
            (Phase::Removing, reply) => {
                let TaintKey { node, key } = taint;
                tracing::warn!("{}", printable(&format_args!("the taint {key} stays on node {node}: {reply}")));
                entry.enter(Phase::Stuck);
            }
            (_, Reply::Accepted | Reply::Lost(_)) => {}
            (_, _) => entry.renewal.iter_mut().for_each(|renewal| renewal.is_refused = true),
        }
    }

    /// So that a new cycle tries again.
    pub(super) fn forget_failures(&mut self) {
        self.entries.retain(|_, entry| !matches!(entry.phase, Phase::Refused(_) | Phase::Stuck));
        self.removed.clear();
    }

    /// Whether the scheduler has had time to see all that the move needs.
    pub(super) fn are_ready_for(&self, planned: &Move) -> bool {
        let is_ready = |entry: &Entry| entry.phase == Phase::Shown && entry.since.elapsed() >= SCHEDULER_LAG;
        TaintKey::needed_by(planned).all(|taint| self.entries.get(&taint).is_some_and(is_ready))
    }

    pub(super) fn is_on(&self, taint: &TaintKey) -> bool {
        self.entries.get(taint).is_some_and(|entry| entry.phase == Phase::Shown)
    }

    /// A node that could not be tainted for the move.
    pub(super) fn refusal(&self, planned: &Move) -> Option<(Name, Reply)> {
        TaintKey::needed_by(planned).find_map(|taint| match &self.entries.get(&taint)?.phase {
            Phase::Refused(reply) => Some((taint.node, reply.clone())),
            _ => None,
        })
    }

    /// Whether the scheduler may see other taints than the watch shows, or soon will.
    pub(super) fn are_changing(&self) -> bool {
        self.entries.values().any(|entry| match entry.phase {
            Phase::Shown => entry.since.elapsed() < SCHEDULER_LAG,
            _ => matches!(entry.phase, Phase::Adding | Phase::Added | Phase::Removing | Phase::Removed),
        })
    }

    pub(super) fn await_the_server(&self) -> bool {
        self.are_changing() || self.entries.values().any(Entry::is_being_renewed)
    }

    /// Whether another run's taint is about to be removed. A steering taint that appears after the cycle `began` is that
    /// run's to remove.
    pub(super) fn has_others_to_remove(&self, began: Instant) -> bool {
        self.entries.iter().any(|(taint, entry)| {
            let was_there = !taint.steers() || entry.since < began + GRACE_FOR_OTHER_RUNS;
            entry.is_recently_found() && was_there && !self.removed.contains(taint)
        })
    }

    pub(super) fn is_another_run_steering(&self) -> bool {
        self.entries.iter().any(|(taint, entry)| taint.steers() && entry.is_recently_found())
    }

    /// Ours, as far as the watch shows them.
    pub(super) fn steering_taints_beside(&self, nodes: &[Name]) -> impl Iterator<Item = &TaintKey> {
        let shown = self.entries.iter().filter(|(_, entry)| entry.phase == Phase::Shown).map(|(taint, _)| taint);
        shown.filter(|taint| taint.steers() && !nodes.contains(&taint.node))
    }

    pub(super) fn has_steering_taints(&self) -> bool {
        self.has_steering_taints_beside(&[])
    }

    pub(super) fn has_steering_taints_beside(&self, nodes: &[Name]) -> bool {
        self.steering_taints_beside(nodes).next().is_some()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn has_others(&self) -> bool {
        self.entries.values().any(|entry| entry.phase == Phase::OfAnotherRun)
    }
}
