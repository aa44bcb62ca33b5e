//! The top-level keys of a policy.

use std::num::NonZeroU32;

use serde::de::{self, IgnoredAny};
use serde::{Deserialize, Deserializer};
use wildmatch::WildMatch;

use super::Policy;
use crate::model::Selector;
use crate::plan::{Config, Limits, Pace, Step};
use crate::scheduler::Profiles;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Settings {
    // These are read elsewhere, and are here to be known keys.
    #[serde(rename = "apiVersion")]
    _api_version: IgnoredAny,
    #[serde(rename = "kind")]
    _kind: IgnoredAny,
    #[serde(rename = "profiles")]
    _profiles: Vec<IgnoredAny>,
    #[serde(rename = "metricsCollector")]
    _metrics_collector: IgnoredAny,
    #[serde(rename = "metricsProviders")]
    _metrics_providers: IgnoredAny,

    node_selector: SelectorText,
    max_no_of_pods_to_evict_per_node: Option<u32>,
    max_no_of_pods_to_evict_per_namespace: Option<u32>,
    max_no_of_pods_to_evict_total: Option<u32>,
    grace_period_seconds: Option<u32>,
    eviction_failure_event_notification: bool,

    disposable_volumes: Vec<String>,
    honor_autoscaler_annotations: Option<bool>,
    allow_pending_replacements: bool,
    allow_unknown_landings: bool,
    min_landing_odds: Option<Odds>,
    evictions_per_second: Option<Rate>,
    eviction_burst: Option<NonZeroU32>,
    max_unavailable_per_workload: Option<WrittenPace>,
}

impl Settings {
    pub(super) fn compile(self, steps: Vec<Step>) -> Policy {
        let config = Config {
            steps,
            node_selector: self.node_selector.0,
            limits: Limits {
                per_node: self.max_no_of_pods_to_evict_per_node,
                per_namespace: self.max_no_of_pods_to_evict_per_namespace,
                total: self.max_no_of_pods_to_evict_total,
            },
            pace: self.max_unavailable_per_workload.map_or(Pace::Percent(10), |pace| pace.0),
            grace_period_seconds: self.grace_period_seconds,
            disposable_volumes: self.disposable_volumes.iter().map(|glob| WildMatch::new(glob)).collect(),
            honor_autoscaler_annotations: self.honor_autoscaler_annotations.unwrap_or(true),
            allow_pending_replacements: self.allow_pending_replacements,
            allow_unknown_landings: self.allow_unknown_landings,
            min_landing_odds: self.min_landing_odds.map_or(0.9, |odds| odds.0),
            schedulers: Profiles::default(),
        };
        Policy {
            config,
            evictions_per_second: self.evictions_per_second.map_or(5.0, |rate| rate.0),
            eviction_burst: self.eviction_burst.map_or(5, NonZeroU32::get),
            failure_events: self.eviction_failure_event_notification,
        }
    }
}

/// A selector as `kubectl -l` takes it.
#[derive(Default, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct SelectorText(pub Selector);

impl TryFrom<String> for SelectorText {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse().map(Self).map_err(|cause| format!("{cause}; write it like `pool=web,zone in (a,b),!spot`"))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "f64")]
struct Odds(f64);

impl TryFrom<f64> for Odds {
    type Error = String;

    fn try_from(odds: f64) -> Result<Self, String> {
        let is_share = (0.0..=1.0).contains(&odds);
        is_share.then_some(Self(odds)).ok_or_else(|| format!("{odds} is not a probability; write 0 to 1, such as 0.9"))
    }
}

#[derive(Deserialize)]
#[serde(try_from = "f64")]
struct Rate(f64);

impl TryFrom<f64> for Rate {
    type Error = String;

    fn try_from(rate: f64) -> Result<Self, String> {
        let is_usable = (0.001..=10_000.0).contains(&rate);
        is_usable.then_some(Self(rate)).ok_or_else(|| format!("{rate} is out of range; write 0.001 to 10000"))
    }
}

struct WrittenPace(Pace);

impl<'de> Deserialize<'de> for WrittenPace {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = serde_json::Value::deserialize(deserializer)?;
        let replicas = written.as_u64().and_then(|count| u32::try_from(count).ok()).filter(|&count| count > 0);
        let percent = written.as_str().and_then(|text| text.strip_suffix('%')?.parse().ok());
        let pace =
            replicas.map(Pace::Replicas).or(percent.filter(|percent| (1..=100).contains(percent)).map(Pace::Percent));
        pace.map(Self).ok_or_else(|| {
            de::Error::custom(format!("{written} is no pace; write a number of replicas, 1 or more, or 1% to 100%"))
        })
    }
}
