//! A plan made while a few pods are watched. A plan keeps one verdict for each pod, and its first
//! cause; an inquiry keeps every strategy's, with all the causes.

use std::collections::{BTreeMap, BTreeSet};

use fixedbitset::FixedBitSet;

use super::prospect::Prospect;
use super::{Config, Goal, Held, Hold, Plan, Planner, Subject, landing};
use crate::scheduler::Layout;
use crate::snapshot::{NodeId, PodId, Snapshot};

/// Each one costs a pass over the nodes. Few nodes hold more.
const MOST_FOLLOWED: usize = 250;

#[derive(Default)]
pub(super) struct Inquiry {
    watched: FixedBitSet,
    /// The first of the watched pods to be proposed.
    followed: BTreeSet<PodId>,
    /// By pod, step and goal.
    rulings: BTreeMap<(PodId, usize, Goal), Ruling>,
    prospects: BTreeMap<PodId, Prospect>,
    is_about_one_pod: bool,
}

/// The planner's answer to one strategy about one pod.
pub(crate) struct Ruling {
    pub reason: String,
    /// Empty if it was accepted. The first is the one that decided.
    pub holds: Vec<Held>,
}

pub(crate) struct Answers<'a> {
    pub plan: Plan,
    /// What the plan did not see, and what makes it wary of the whole cluster.
    pub caveats: Vec<String>,
    inquiry: Inquiry,
    /// By pod.
    after: Vec<Option<NodeId>>,
    /// It has made no move.
    before: Planner<'a>,
}

pub(crate) fn inquire<'a>(snapshot: &'a Snapshot, config: &'a Config, pods: &[PodId]) -> Answers<'a> {
    let mut planner = Planner::new(snapshot, config, None);
    planner.inquiry.watched = pods.iter().map(|pod| pod.index()).collect();
    planner.inquiry.is_about_one_pod = pods.len() == 1;
    let plan = super::conclude(&mut planner, &mut |_, turn| turn());
    let is_open = config.is_open_at(snapshot.now);
    let after =
        snapshot.pods().map(|(id, _)| if is_open { planner.layout().node_of(id) } else { snapshot.node_of(id) });
    let (after, mut inquiry) = (after.collect(), std::mem::take(&mut planner.inquiry));
    drop(planner);

    let mut before = Planner::new(snapshot, config, None);
    for &pod in pods {
        if inquiry.follow(pod) && !inquiry.prospects.contains_key(&pod) {
            inquiry.prospects.extend(Prospect::of(&mut before, pod, inquiry.is_about_one_pod).map(|own| (pod, own)));
        }
    }
    let caveats = [before.caution.notes(snapshot, config), super::gaps(snapshot, config)].concat();
    Answers { plan, caveats, inquiry, after, before }
}

impl<'a> Answers<'a> {
    /// The watched pods that there are answers about: those that were proposed come before the rest.
    pub(crate) fn followed(&self) -> impl ExactSizeIterator<Item = PodId> {
        self.inquiry.followed.iter().copied()
    }

    pub(crate) fn rulings(&self, pod: PodId, step: usize) -> impl Iterator<Item = &Ruling> {
        Goal::RUN_ORDER.into_iter().filter_map(move |goal| self.inquiry.rulings.get(&(pod, step, goal)))
    }

    /// As the planner saw it when it ruled on the pod, or else before any move.
    pub(crate) fn prospect(&self, pod: PodId) -> Option<&Prospect> {
        self.inquiry.prospects.get(&pod)
    }

    pub(crate) fn before(&self) -> &Layout<'a> {
        self.before.layout()
    }

    /// Where any pod, or its replacement, is once the plan is carried out.
    pub(crate) fn node_after(&self, pod: PodId) -> Option<NodeId> {
        self.after[pod.index()]
    }
}

impl Inquiry {
    fn follow(&mut self, pod: PodId) -> bool {
        if self.watched.contains(pod.index()) && self.followed.len() < MOST_FOLLOWED {
            self.followed.insert(pod);
        }
        self.followed.contains(&pod)
    }

    /// Forgets what [`Planner::reopen`] forgets.
    pub(super) fn reopen(&mut self, step: usize, goal: Goal) {
        self.rulings.retain(|&(_, own_step, own_goal), ruling| {
            (own_step, own_goal) != (step, goal)
                || !ruling.holds.first().is_some_and(|held| held.hold.depends_on_layout())
        });
    }
}

impl Planner<'_> {
    /// Notes a verdict, before the layout or the plan shows it.
    pub(super) fn record(&mut self, pod: PodId, origin: NodeId, subject: &Subject, hold: Option<&Hold>) {
        let key = (pod, self.running.0, self.goal());
        if !self.inquiry.follow(pod) || (hold.is_some() && self.inquiry.rulings.contains_key(&key)) {
            return;
        }
        let holds = hold.map(|hold| self.every_hold(pod, origin, hold)).unwrap_or_default();
        let holds = holds.into_iter().map(|hold| Held::new(subject.clone(), hold)).collect();
        self.inquiry.rulings.insert(key, Ruling { reason: subject.reason.clone(), holds });
        let goes_into_the_plan = hold.is_none() || !self.held.contains_key(&pod);
        if goes_into_the_plan && let Some(prospect) = Prospect::of(self, pod, self.inquiry.is_about_one_pod) {
            self.inquiry.prospects.insert(pod, prospect);
        }
    }

    /// The hold that decided, and those that would if it were lifted.
    fn every_hold(&mut self, pod: PodId, origin: NodeId, first: &Hold) -> Vec<Hold> {
        let mut others = self.step().protections.all(self.snapshot(), self.config, pod);
        others.extend(self.check_goal(pod, origin).err());
        others.extend(self.allowance.check_availability(pod, self.running.1).err());
        if !first.depends_on_layout() {
            let proposal = self.proposal(pod, origin);
            others.extend(landing::decide(&mut self.scheduler, proposal).err());
        }
        others.retain(|other| other != first);
        others.insert(0, first.clone());
        others
    }
}
