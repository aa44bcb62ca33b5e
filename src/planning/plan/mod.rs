//! Planning: a plain function from a snapshot and a configuration to a plan.
//!
//! From the bottom up: the data (`goal`, `cost`, `hold`, `note`, `command`); what the policy sets (`settings`,
//! `protection`, `step`); the planner's four parts (`context`, `state`, `admission`, `recorder`); the
//! facade that strategies see (`planner`, and for commands `together` and `packing`); `run`, which gives each
//! strategy its turns; `revalidation`, the last check before a move; and `approval`, for a plan that is saved.

mod admission;
mod approval;
mod assumption;
mod command;
mod config;
mod consolidation;
mod context;
mod controls;
mod cost;
mod deletion_cost;
mod due;
mod goal;
mod hold;
mod job;
mod mistakes;
mod nodes;
mod note;
mod packing;
mod planner;
mod proposal;
mod protection;
mod recorder;
mod resilience;
mod retraction;
mod revalidation;
mod rule;
mod run;
mod settings;
mod state;
mod step;
mod strategy;
mod team;
#[cfg(test)]
mod tests;
mod tie;
mod together;
mod victims;
mod wording;

pub(crate) use admission::{check_surgeable, is_surge_only_off};
pub(crate) use approval::{Cluster, PlanFile, Restored};
pub(crate) use assumption::{Assumptions, Labelled, Missing, Mistake, Named, Reference, Rivals, Target};
pub(crate) use command::{Landing, Method, Move, Outcome, PackingRules, Subject};
pub(crate) use config::{COMMAND_LINE, Config, Step};
pub use consolidation::Pin;
pub(crate) use consolidation::{Consolidation, KeptNode, Size, Survival};
pub(crate) use context::Earlier;
pub(crate) use controls::{Narrowing, Pause};
pub use cost::Cost;
pub use goal::{Goal, Precedence};
pub(crate) use hold::{Harm, Hold, JobFailure, Limit, NodeCounts, Odds, Opponent, Unsteerable, WayOut};
pub(crate) use note::Note;
pub(crate) use packing::{Packing, Scale, share_among};
pub use planner::{Planner, Verdict};
pub use proposal::Proposal;
pub(crate) use protection::{PriorityThreshold, Protections};
pub(crate) use recorder::{Balance, CostChange, Domain, Feasibility, Fine, Held, NodeNames, Plan, Ruling, Unblocked};
pub(crate) use resilience::{Floor, Floors, Resilience, SoftRule, replicas};
pub(crate) use retraction::Mark;
pub(crate) use revalidation::{Revalidation, revalidate};
pub use rule::PlacementRule;
pub(crate) use run::{TracedPlan, find_mistakes, is_no_better, observed_plan, plan, traced_plan, with_planner};
pub(crate) use settings::{Limits, OwnPod, Settings};
pub(crate) use step::EVICTION_GUARD;
pub use strategy::{InvalidArgs, Strategy};
pub(crate) use tie::Tie;
pub(crate) use together::RefusedMove;
pub(crate) use victims::Victims;
pub(crate) use wording::Obstacle;
