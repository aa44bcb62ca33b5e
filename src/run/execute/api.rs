//! The real cluster as the executor sees it, and the request for an eviction.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use http::StatusCode;
use itertools::Itertools;
use serde_json::{Value, json};

use super::cluster::{Cluster, Reply};
use super::edit::Edit;
use super::editor;
use super::events::{self, Events, Notice, REPORTER};
use super::json::items;
use super::news::News;
use super::ownership::is_released_by;
use crate::cluster::history::Period;
use crate::cluster::model::{AnnotationKeys, Time};
use crate::cluster::snapshot::{Key, Kind, Objects};
use crate::planning::plan::{Method, Move, Plan, Subject};
use crate::planning::policy::UsagePlan;
use crate::source::api::confirm::{self, Query};
use crate::source::api::history_store::Memory;
use crate::source::api::{Cache, Client, Response, path_segment};

/// On our Evictions, with the value [`REPORTER`]. The eviction guard knows them by it.
pub(crate) const REQUESTED_BY: &str = "requested-by";
const EVICTION_RULE: &str = r#"{apiGroups: [""], resources: [pods/eviction], verbs: [create]}"#;

pub(crate) struct Api {
    /// It is replaced when a new policy reads other annotations.
    client: RefCell<Client>,
    cache: Cache,
    events: Events,
}

impl Api {
    pub(crate) fn new(client: Client, cache: Cache) -> Self {
        Self { client: client.into(), cache, events: Events::default() }
    }

    fn client(&self) -> Client {
        self.client.borrow().clone()
    }

    /// Keeps these annotations in place of any others.
    pub(crate) async fn keep(&self, annotations: AnnotationKeys) {
        self.client.replace(self.client().keeping(annotations.clone()));
        self.cache.keep(annotations).await;
    }

    /// Reads usage, which then goes with the objects until it is read again, and adds it to the history's samples.
    pub(crate) async fn measure(&self, plan: &UsagePlan, history: &Memory) {
        if plan.sources.is_empty() {
            return;
        }
        self.cache.measure(crate::source::usage::read(&self.client(), plan).await);
        if let Some(Objects { usage, .. }) = self.cache.objects() {
            let period = Period::ending(usage.measured_at, plan.sustained_for);
            history.send_modify(|history| Arc::make_mut(history).observe(&usage.loads, period));
        }
    }

    pub(crate) fn announce(&self, planned: &Move, news: &News, with_failures: bool) {
        let on_workload = events::on_workload(planned, news, self.cache.objects().as_ref());
        for event in events::on_pod(planned, news, with_failures).into_iter().chain(on_workload) {
            self.events.send(&self.client(), &planned.subject.namespace, event);
        }
    }

    pub(crate) fn announce_hold(&self, notice: &Notice, objects: &Objects) {
        self.events.send(&self.client(), &notice.namespace, events::on_hold(notice, objects));
    }

    /// The rules that the role lacks for a whole drain.
    pub(crate) async fn missing_rules(&self, plan: &Plan, cordons: bool) -> Vec<String> {
        let mut missing = Vec::new();
        let taints = plan.moves().any(|planned| planned.tainted_nodes().next().is_some());
        if (cordons || taints) && editor::is_forbidden(&self.client(), "patch", "nodes", "").await {
            missing.push(editor::rule(Kind::Node));
        }
        let moved = plan.moves().map(|planned| (&planned.subject.namespace, planned.method == Method::Surge));
        let held = plan.held.iter().map(|held| (&held.subject.namespace, false));
        for (namespace, is_surged) in moved.chain(held).unique() {
            if editor::is_forbidden(&self.client(), "create", "pods/eviction", namespace).await {
                missing.push(EVICTION_RULE.to_owned());
            }
            if is_surged && editor::is_forbidden(&self.client(), "patch", "pods", namespace).await {
                missing.push(editor::rule(Kind::Pod));
            }
        }
        missing.into_iter().unique().collect()
    }

    pub(crate) async fn flush_events(&self) {
        self.events.flush().await;
    }

    /// The version that the pod must still have, if the eviction rests on more than which pod it is.
    async fn version_to_evict(&self, eviction: &Move) -> Result<Option<Value>, Reply> {
        let Move { victim, method, .. } = eviction;
        if *method != Method::Surge && !may_become_ready(eviction) {
            return Ok(None);
        }
        let current = confirm::whole(&self.client(), Kind::Pod, &Key::new(&victim.namespace, &victim.name)).await;
        let current = current.map_err(|error| Reply::Lost(error.to_string()))?.ok_or(Reply::Gone)?;
        let annotation = victim.marks.release.as_deref().unwrap_or_default();
        match method {
            // If another run puts the pod back meanwhile, its ReplicaSet may delete the replacement.
            Method::Surge if !is_released_by(&current["metadata"], annotation) => Err(Reply::Gone),
            Method::Evict if is_ready(&current) => Err(Reply::Changed),
            _ => Ok(Some(current["metadata"]["resourceVersion"].clone())),
        }
    }
}

impl Cluster for Api {
    fn objects(&self) -> Option<Objects> {
        self.cache.objects()
    }

    fn now(&self) -> Time {
        crate::source::clock::now()
    }

    fn spare_requests(&self) -> usize {
        self.client().spare_requests()
    }

    async fn confirm(&self, query: &Query) -> Result<Objects, String> {
        confirm::read(&self.client(), query).await.map_err(|error| error.to_string())
    }

    async fn missing_permission(&self, kind: Kind, namespace: &str) -> Option<String> {
        editor::missing_permission(&self.client(), kind, namespace).await
    }

    async fn creation_failure(&self, replica_set: &Key) -> Option<String> {
        editor::creation_failure(&self.client(), replica_set).await
    }

    async fn edit(&self, edit: &Edit) -> Reply {
        editor::edit(&self.client(), edit).await
    }

    async fn evict(&self, eviction: &Move, grace_seconds: Option<u32>) -> Reply {
        let Subject { namespace, pod, profile, strategy, reason, .. } = &eviction.subject;
        let annotations =
            json!({ "reason": format!("triggered by {profile}/{strategy}: {reason}"), REQUESTED_BY: REPORTER });
        let mut body = json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": { "namespace": namespace, "name": pod, "annotations": annotations },
            "deleteOptions": { "preconditions": { "uid": eviction.victim.uid }, "gracePeriodSeconds": grace_seconds },
        });
        match self.version_to_evict(eviction).await {
            Ok(Some(version)) => body["deleteOptions"]["preconditions"]["resourceVersion"] = version,
            Ok(None) => {}
            Err(reply) => return reply,
        }
        let path = format!("/api/v1/namespaces/{}/pods/{}/eviction", path_segment(namespace), path_segment(pod));
        match self.client().post_at_once(&path, &body).await {
            Ok(response) if eviction.method == Method::Migrate && starts_migration(&response) => Reply::Migrating,
            Ok(response) => match classify(&response) {
                Some(Reply::Gone) if response.status == StatusCode::CONFLICT && may_become_ready(eviction) => {
                    Reply::Changed
                }
                Some(reply) => reply,
                None => {
                    let action = format!("evict pods in {namespace}");
                    Reply::Forbidden(self.client().refusal(&response, &action, EVICTION_RULE.to_owned()).to_string())
                }
            },
            Err(error) => Reply::Lost(error.to_string()),
        }
    }
}

/// Whether the eviction was taken to cost no ready replica, which can change at any moment.
fn may_become_ready(Move { victim, method, .. }: &Move) -> bool {
    *method == Method::Evict && victim.node.is_some() && victim.is_live() && !victim.is_ready()
}

fn is_ready(pod: &Value) -> bool {
    items(&pod["status"]["conditions"]).any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}

/// KubeVirt's webhook refuses the eviction in order to carry it out itself. It has other refusals, and puts more text
/// before this one when it is asked again.
fn starts_migration(response: &Response) -> bool {
    response.status == StatusCode::TOO_MANY_REQUESTS && response.message().contains("Eviction triggered evacuation")
}

/// `None` if the credential or a missing rule is to blame.
fn classify(response: &Response) -> Option<Reply> {
    let (status, message) = (response.details(), response.message());
    let causes = status["details"]["causes"].as_array().map_or(&[][..], Vec::as_slice);
    let has_cause = |reason: &str| causes.iter().any(|cause| cause["reason"] == reason);
    // Only the cause tells a budget's 429 from throttling: either may come with Retry-After.
    // The server also passes on its own failure to update the budget, and that 404 or 409 is not about the pod.
    let by_budget = has_cause("DisruptionBudget")
        || matches!(status["details"]["kind"].as_str(), Some("poddisruptionbudget" | "poddisruptionbudgets"));
    let by_admission = message.contains("denied the request") || message.contains("denied request");
    Some(match response.status {
        code if code.is_success() => Reply::Accepted,
        _ if by_budget => {
            let detail = causes.iter().find_map(|cause| cause["message"].as_str()).map_or(message, String::from);
            Reply::Budget { detail, retry_after: response.retry_after }
        }
        _ if by_admission || message.contains("more than one PodDisruptionBudget") => Reply::Denied(message),
        StatusCode::NOT_FOUND | StatusCode::CONFLICT => Reply::Gone,
        StatusCode::FORBIDDEN if has_cause("NamespaceTerminating") => Reply::Gone,
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => return None,
        StatusCode::TOO_MANY_REQUESTS => Reply::Throttled(response.retry_after.unwrap_or(Duration::from_secs(1))),
        code if code.is_server_error() => Reply::Lost(format!("{code}: {message}")),
        code => Reply::Denied(format!("{code}: {message}")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reply(code: u16, retry_after: Option<u64>, body: &str) -> Option<Reply> {
        let status = StatusCode::from_u16(code).unwrap();
        classify(&Response { status, retry_after: retry_after.map(Duration::from_secs), body: body.into() })
    }

    #[test]
    fn tells_the_three_kinds_of_429_apart() {
        let budget = r#"{"message":"no","details":{"causes":[{"reason":"DisruptionBudget","message":"web needs 2"}]}}"#;
        for retry_after in [None, Some(10)] {
            let expected =
                Reply::Budget { detail: "web needs 2".into(), retry_after: retry_after.map(Duration::from_secs) };
            assert_eq!(reply(429, retry_after, budget), Some(expected));
        }
        assert_eq!(reply(429, Some(4), "Too many requests"), Some(Reply::Throttled(Duration::from_secs(4))));
        let webhook = r#"{"message":"admission webhook \"vm\" denied the request: migrating"}"#;
        assert!(matches!(reply(429, None, webhook), Some(Reply::Denied(_))));
    }

    #[test]
    fn only_kubevirts_own_refusal_is_a_migration() {
        let starts = |status, text: &str| {
            let message =
                format!(r#"admission webhook "virt-launcher-eviction-interceptor" denied the request: {text}"#);
            starts_migration(&Response {
                status,
                retry_after: None,
                body: json!({"message": message}).to_string().into(),
            })
        };
        assert!(starts(StatusCode::TOO_MANY_REQUESTS, r#"Eviction triggered evacuation of VMI "shop/vm""#));
        assert!(!starts(StatusCode::TOO_MANY_REQUESTS, "VMI vm is not live-migratable"));
        assert!(!starts(StatusCode::INTERNAL_SERVER_ERROR, "Eviction triggered evacuation"));
    }

    #[test]
    fn blames_a_403_on_the_role_only_when_nothing_else_explains_it() {
        assert_eq!(reply(403, None, r#"{"message":"cannot create resource \"pods/eviction\""}"#), None);
        assert_eq!(
            reply(403, None, r#"{"details":{"causes":[{"reason":"NamespaceTerminating"}]}}"#),
            Some(Reply::Gone)
        );
        assert!(matches!(
            reply(403, None, r#"{"details":{"kind":"poddisruptionbudget"}}"#),
            Some(Reply::Budget { .. })
        ));
        assert!(matches!(reply(403, None, r#"{"message":"policy 'p' denied request: no"}"#), Some(Reply::Denied(_))));
    }

    #[test]
    fn a_budget_that_is_contended_or_deleted_does_not_mean_that_the_pod_is_gone() {
        for code in [404, 409] {
            let about = |kind: &str| reply(code, None, &json!({"details": {"kind": kind}}).to_string());
            assert!(matches!(about("poddisruptionbudgets"), Some(Reply::Budget { .. })));
            assert_eq!(about("pods"), Some(Reply::Gone));
        }
    }

    #[test]
    fn a_server_error_leaves_the_outcome_open_unless_budgets_overlap() {
        assert!(matches!(reply(504, None, "timeout"), Some(Reply::Lost(_))));
        let overlap = r#"{"message":"This pod has more than one PodDisruptionBudget, which is not supported"}"#;
        assert!(matches!(reply(500, None, overlap), Some(Reply::Denied(_))));
    }
}
