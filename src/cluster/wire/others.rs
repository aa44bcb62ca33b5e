//! The kinds that a pod refers to, or that refer to it.

use serde::Deserialize;

use super::affinity::NodeSelector;
use super::meta::{self, Condition, LabelSelector, Metadata, StringMap, ToSelector};
use super::{Invalid, Wire};
use crate::model::{self, Name};
use crate::snapshot::{Kind, Object};

wire! {
    pub(super) struct Namespace {
        metadata: Metadata,
    }

    pub(super) struct PriorityClass {
        metadata: Metadata,
        value: i32,
    }

    pub(super) struct Service {
        metadata: Metadata,
        spec: ServiceSpec,
    }

    struct ServiceSpec {
        selector: StringMap,
    }

    pub(super) struct Budget {
        metadata: Metadata,
        spec: BudgetSpec,
        status: BudgetStatus,
    }

    struct BudgetSpec {
        selector: Option<LabelSelector>,
    }

    struct BudgetStatus {
        disruptions_allowed: i32,
        current_healthy: u32,
        expected_pods: u32,
    }

    pub(super) struct Controller {
        metadata: Metadata,
        spec: ControllerSpec,
        status: ControllerStatus,
    }

    struct ControllerSpec {
        replicas: Option<u32>,
        // A ReplicationController's is a plain map, and the others' a label selector.
        selector: serde_json::Value,
        pod_management_policy: String,
        template: Template,
    }

    struct Template {
        spec: TemplateSpec,
    }

    struct TemplateSpec {
        node_name: String,
    }

    struct ControllerStatus {
        observed_generation: i64,
        conditions: Vec<Condition>,
    }

    pub(super) struct Claim {
        metadata: Metadata,
        spec: ClaimSpec,
    }

    struct ClaimSpec {
        volume_name: String,
        storage_class_name: String,
        access_modes: Vec<String>,
    }

    pub(super) struct Volume {
        metadata: Metadata,
        spec: VolumeSpec,
    }

    struct VolumeSpec {
        node_affinity: VolumeAffinity,
        csi: CsiSource,
    }

    struct VolumeAffinity {
        required: Option<NodeSelector>,
    }

    struct CsiSource {
        driver: String,
    }
}

impl Wire for Namespace {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn convert(&self, _: Kind) -> Result<Object, Invalid> {
        Ok(Object::Namespace(meta::labels(&self.metadata.labels)))
    }
}

impl Wire for PriorityClass {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn convert(&self, _: Kind) -> Result<Object, Invalid> {
        Ok(Object::Priority(self.value))
    }
}

impl Wire for Service {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn convert(&self, _: Kind) -> Result<Object, Invalid> {
        self.spec.selector.to_selector().map(Object::Service)
    }
}

impl Wire for Budget {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn convert(&self, _: Kind) -> Result<Object, Invalid> {
        let budget = model::Budget {
            namespace: Name::new(&self.metadata.namespace),
            name: Name::new(&self.metadata.name),
            selector: self.spec.selector.to_selector()?,
            allowed: u32::try_from(self.status.disruptions_allowed).unwrap_or(0),
            healthy: self.status.current_healthy,
            expected: self.status.expected_pods,
        };
        Ok(Object::Budget(budget.into()))
    }
}

impl Wire for Controller {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn convert(&self, kind: Kind) -> Result<Object, Invalid> {
        let Self { metadata, spec, status } = self;
        let selector = match kind {
            Kind::ReplicationController => {
                Option::<StringMap>::deserialize(&spec.selector).map(|own| own.unwrap_or_default().to_selector())
            }
            _ => Option::<LabelSelector>::deserialize(&spec.selector).map(|own| own.to_selector()),
        };
        let failure = Condition::find(&status.conditions, "ReplicaFailure").filter(|failure| failure.is_true());
        let controller = model::Controller {
            owner: metadata.controller(),
            created: metadata.created(),
            selector: selector.map_err(|error| format!("spec.selector: {error}"))??,
            replicas: spec.replicas,
            behind: status.observed_generation < metadata.generation,
            failing_since: failure.and_then(|failure| meta::seconds(failure.last_transition_time)),
            ordered: kind == Kind::StatefulSet && spec.pod_management_policy != "Parallel",
            pinned: !spec.template.spec.node_name.is_empty(),
        };
        Ok(Object::Controller(controller.into()))
    }
}

impl Wire for Claim {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn convert(&self, _: Kind) -> Result<Object, Invalid> {
        let has = |mode: &str| self.spec.access_modes.iter().any(|own| own == mode);
        let claim = model::Claim {
            volume: Name::unless_empty(&self.spec.volume_name),
            storage_class: Name::unless_empty(&self.spec.storage_class_name),
            single_pod: has("ReadWriteOncePod"),
            single_node: has("ReadWriteOnce") && !has("ReadWriteMany") && !has("ReadOnlyMany"),
            deleting: self.metadata.deletion_timestamp.is_some(),
        };
        Ok(Object::Claim(claim.into()))
    }
}

impl Wire for Volume {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn convert(&self, _: Kind) -> Result<Object, Invalid> {
        let volume = model::Volume {
            labels: meta::labels(&self.metadata.labels),
            node_affinity: self.spec.node_affinity.required.as_ref().map(NodeSelector::convert).transpose()?,
            csi_driver: Name::unless_empty(&self.spec.csi.driver),
        };
        Ok(Object::Volume(volume.into()))
    }
}
