//! Pods.

use itertools::Itertools;
use jiff::Timestamp;

use super::affinity::{Affinity, SpreadConstraint, Toleration};
use super::meta::{self, Condition, Metadata, ResourceList, StringMap, seconds};
use super::{Invalid, Wire, demand, parse};
use crate::model::{self, ContainerClass, Disk, DoNotDisrupt, HostPort, Labels, Marks, Name, Phase, Shared, duration};
use crate::scheduler::DEFAULT_SCHEDULER;
use crate::snapshot::{Kind, Object};

wire! {
    pub(super) struct Pod {
        metadata: Metadata,
        spec: PodSpec,
        status: PodStatus,
    }

    pub(super) struct PodSpec {
        node_name: String,
        scheduler_name: String,
        priority: i32,
        preemption_policy: String,
        restart_policy: String,
        termination_grace_period_seconds: Option<i64>,
        scheduling_gates: Vec<Named>,
        node_selector: StringMap,
        affinity: Affinity,
        tolerations: Vec<Toleration>,
        topology_spread_constraints: Vec<SpreadConstraint>,
        pub containers: Vec<Container>,
        pub init_containers: Vec<Container>,
        pub resources: Requirements,
        pub overhead: ResourceList,
        resource_claims: Vec<Named>,
        volumes: Vec<Volume>,
    }

    struct Named {
        name: String,
    }

    pub(super) struct Container {
        pub name: String,
        image: String,
        restart_policy: String,
        ports: Vec<Port>,
        pub resources: Requirements,
    }

    pub(super) struct Requirements {
        pub requests: ResourceList,
        pub limits: ResourceList,
    }

    struct Port {
        host_port: u16,
        #[serde(rename = "hostIP")]
        host_ip: String,
        protocol: String,
    }

    struct Volume {
        name: String,
        empty_dir: Option<Present>,
        host_path: Option<Present>,
        ephemeral: Option<Present>,
        persistent_volume_claim: Option<ClaimSource>,
        gce_persistent_disk: Option<DiskSource>,
        aws_elastic_block_store: Option<DiskSource>,
        iscsi: Option<DiskSource>,
        rbd: Option<DiskSource>,
    }

    struct Present {}

    struct ClaimSource {
        claim_name: String,
    }

    // Each kind of disk uses its own few of these.
    struct DiskSource {
        pd_name: String,
        #[serde(rename = "volumeID")]
        volume_id: String,
        iqn: String,
        pool: String,
        image: String,
        read_only: bool,
    }

    pub(super) struct PodStatus {
        phase: String,
        reason: String,
        qos_class: String,
        start_time: Option<Timestamp>,
        nominated_node_name: String,
        pub conditions: Vec<Condition>,
        pub container_statuses: Vec<ContainerStatus>,
        pub init_container_statuses: Vec<ContainerStatus>,
        ephemeral_container_statuses: Vec<ContainerStatus>,
    }

    pub(super) struct ContainerStatus {
        pub name: String,
        pub resources: Option<Requirements>,
        pub allocated_resources: ResourceList,
        restart_count: u32,
        state: ContainerState,
    }

    struct ContainerState {
        waiting: Option<StateDetail>,
        terminated: Option<StateDetail>,
    }

    struct StateDetail {
        reason: String,
        exit_code: i32,
    }
}

impl Wire for Pod {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn convert(&self, _: Kind) -> Result<Object, Invalid> {
        let Self { metadata, spec, status } = self;
        if spec.containers.is_empty() {
            return Err("it has no containers".to_owned());
        }
        let (namespace, labels) = (Name::new(&metadata.namespace), meta::labels(&metadata.labels));
        let ready = Condition::find(&status.conditions, "Ready");
        let pod = model::Pod {
            name: metadata.name.as_str().into(),
            uid: metadata.uid.as_str().into(),
            owner: metadata.controller().map(Shared::new),
            marks: Shared::new(marks(metadata)),
            spec: Shared::new(spec.convert(&namespace, &labels)?),
            claims: spec.volumes.iter().filter_map(Volume::claim).collect(),
            node: Name::unless_empty(&spec.node_name),
            nominated: Name::unless_empty(&status.nominated_node_name),
            footprint: Shared::new(demand::of(spec, Some(status))?),
            phase: if status.phase.is_empty() { Phase::Pending } else { parse("phase", &status.phase)? },
            qos: status.qos_class.parse().unwrap_or_else(|_| demand::qos(spec)),
            status: status.convert(),
            ready: ready.is_some_and(Condition::is_true),
            ready_changed: ready.and_then(|ready| seconds(ready.last_transition_time)),
            created: metadata.created(),
            started: seconds(status.start_time),
            deleted: seconds(metadata.deletion_timestamp),
            namespace,
            labels,
        };
        Ok(Object::Pod(pod.into()))
    }
}

fn marks(metadata: &Metadata) -> Marks {
    let annotations = &metadata.annotations;
    let says_no = |value: &str| ["false", "f", "no", "n", "off", "0"].contains(&value.trim().to_lowercase().as_str());
    Marks {
        mirror: annotations.mirror.is_some() || annotations.source.as_ref().is_some_and(|source| source != "api"),
        evict: annotations.evict.as_ref().is_some_and(|value| !says_no(value)),
        prefer_no_eviction: annotations.prefer_no_eviction.is_some(),
        not_safe_to_evict: matches!(annotations.safe_to_evict.as_str(), "false" | "on-completion"),
        do_not_disrupt: match annotations.do_not_disrupt.as_str() {
            "" => None,
            "true" => Some(DoNotDisrupt::Ever),
            other => duration::parse(other).ok().map(|time| DoNotDisrupt::For(time.as_secs() as i64)),
        },
        evict_in_background: annotations.evict_in_background.is_some(),
        eviction_in_progress: annotations.eviction_in_progress.is_some(),
        deletion_cost: annotations.deletion_cost.parse().unwrap_or(0),
    }
}

impl PodSpec {
    fn convert(&self, namespace: &Name, labels: &Labels) -> Result<model::Spec, Invalid> {
        let volumes_where = |test: fn(&Volume) -> bool| -> Vec<Name> {
            self.volumes.iter().filter(|volume| test(volume)).map(|volume| Name::new(&volume.name)).collect()
        };
        let lasting = self.init_containers.iter().filter(|container| container.is_sidecar()).chain(&self.containers);
        let node_affinity = self.affinity.node_affinity.convert(meta::equalities(&self.node_selector).collect())?;
        Ok(model::Spec {
            scheduler: Name::new(if self.scheduler_name.is_empty() { DEFAULT_SCHEDULER } else { &self.scheduler_name }),
            priority: self.priority,
            preempts: self.preemption_policy != "Never",
            gated: !self.scheduling_gates.is_empty(),
            demand: Shared::new(demand::of(self, None)?),
            tolerations: Shared::new(self.tolerations.iter().map(Toleration::convert).try_collect()?),
            node_affinity: Shared::new(node_affinity),
            affinity: self.affinity.rules(namespace)?,
            spread: Shared::new(
                self.topology_spread_constraints.iter().map(|each| each.convert(labels)).try_collect()?,
            ),
            ports: lasting.flat_map(|container| &container.ports).filter_map(Port::on_host).collect(),
            images: self.init_containers.iter().chain(&self.containers).map(Container::image_name).collect(),
            local_volumes: volumes_where(|volume| volume.empty_dir.is_some() || volume.host_path.is_some()),
            ephemeral_volumes: volumes_where(|volume| volume.ephemeral.is_some()),
            disks: self.volumes.iter().filter_map(Volume::disk).collect(),
            has_resource_claims: !self.resource_claims.is_empty(),
            runs_to_completion: !matches!(self.restart_policy.as_str(), "Always" | ""),
            ends_at_once: self.termination_grace_period_seconds == Some(0),
        })
    }
}

impl PodStatus {
    fn convert(&self) -> model::Status {
        let classes = [
            (ContainerClass::App, &self.container_statuses),
            (ContainerClass::Init, &self.init_container_statuses),
            (ContainerClass::Ephemeral, &self.ephemeral_container_statuses),
        ];
        let containers = classes.into_iter().flat_map(|(class, statuses)| {
            statuses.iter().map(move |ContainerStatus { restart_count, state, .. }| model::ContainerState {
                class,
                restarts: *restart_count,
                reason: state
                    .waiting
                    .as_ref()
                    .or(state.terminated.as_ref())
                    .and_then(|detail| Name::unless_empty(&detail.reason)),
                exit_code: state.terminated.as_ref().map(|detail| detail.exit_code),
            })
        });
        let summary = model::Summary {
            reason: Name::unless_empty(&self.reason),
            conditions: self.conditions.iter().map(Condition::convert).collect(),
            containers: containers.collect(),
        };
        let transitions = self.conditions.iter().map(|condition| seconds(condition.last_transition_time).unwrap_or(0));
        model::Status { summary: Shared::new(summary), transitions: transitions.collect() }
    }
}

impl Container {
    pub(super) fn is_sidecar(&self) -> bool {
        self.restart_policy == "Always"
    }

    fn image_name(&self) -> Name {
        let has_tag = self.image.rfind(':') > self.image.rfind('/');
        if has_tag { Name::new(&self.image) } else { Name::new(&format!("{}:latest", self.image)) }
    }
}

impl Port {
    fn on_host(&self) -> Option<HostPort> {
        (self.host_port > 0).then(|| HostPort {
            port: self.host_port,
            protocol: Name::new(if self.protocol.is_empty() { "TCP" } else { &self.protocol }),
            address: Name::unless_empty(&self.host_ip).filter(|address| address.as_str() != "0.0.0.0"),
        })
    }
}

impl Volume {
    fn claim(&self) -> Option<Name> {
        self.persistent_volume_claim.as_ref().map(|source| Name::new(&source.claim_name))
    }

    fn disk(&self) -> Option<Disk> {
        let sources = [
            ("gce", &self.gce_persistent_disk),
            ("ebs", &self.aws_elastic_block_store),
            ("iscsi", &self.iscsi),
            ("rbd", &self.rbd),
        ];
        let (kind, source) = sources.into_iter().find_map(|(kind, source)| Some((kind, source.as_ref()?)))?;
        let DiskSource { pd_name, volume_id, iqn, pool, image, read_only } = source;
        // An EBS volume cannot be shared even for reading.
        Some(Disk {
            id: format!("{kind}/{pd_name}{volume_id}{iqn}{pool}/{image}"),
            read_only: *read_only && kind != "ebs",
        })
    }
}
