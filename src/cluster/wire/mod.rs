//! The fields of Kubernetes objects that the model uses, and their conversion to it.
//!
//! These types also make up the snapshot file. What they do not name cannot reach that file, which
//! is how environment values, arguments and secrets stay out of it.

/// Declares structs in which every field may be absent or null, and is not written if it is empty.
macro_rules! wire {
    ($($vis:vis struct $name:ident { $($(#[$attribute:meta])* $field_vis:vis $field:ident: $type:ty,)* })*) => {$(
        #[derive(Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
        #[serde(default, rename_all = "camelCase")]
        $vis struct $name {$(
            $(#[$attribute])*
            #[serde(
                deserialize_with = "crate::cluster::wire::null_as_default",
                skip_serializing_if = "crate::cluster::wire::is_default"
            )]
            $field_vis $field: $type,
        )*}
    )*};
}
pub(super) use wire;

mod affinity;
mod demand;
mod meta;
mod node;
mod others;
mod pod;

pub(super) use affinity::{NodeAffinity, SpreadConstraint};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use self::meta::Metadata;
use crate::model::{Labels, Name};
use crate::snapshot::{Key, Kind, Object, Unreadable};

pub(super) fn null_as_default<'de, D: Deserializer<'de>, T: Default + Deserialize<'de>>(
    from: D,
) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Why an object is not usable.
pub(super) type Invalid = String;

fn parse<T: std::str::FromStr>(what: &str, text: &str) -> Result<T, Invalid> {
    text.parse().map_err(|_| format!("unknown {what} `{text}`"))
}

trait Wire: DeserializeOwned + Serialize {
    fn metadata(&self) -> &Metadata;
    fn convert(&self, kind: Kind) -> Result<Object, Invalid>;
}

/// What is done with an object once its type is known.
trait Use {
    type Output;
    fn apply<W: Wire>(kind: Kind, wire: W) -> Result<Self::Output, Invalid>;
}

fn dispatch<U: Use>(kind: Kind, json: &str) -> Result<U::Output, Invalid> {
    fn with<U: Use, W: Wire>(kind: Kind, json: &str) -> Result<U::Output, Invalid> {
        // Tracking the path is slow, so it is done only to explain a failure.
        let wire = serde_json::from_str::<W>(json).or_else(|_| {
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
                let message = error.to_string();
                message.split(" at line ").next().unwrap_or(&message).to_owned()
            })
        })?;
        if wire.metadata().name.is_empty() {
            return Err("it has no name".to_owned());
        }
        U::apply(kind, wire)
    }
    match kind {
        Kind::Node => with::<U, node::Node>(kind, json),
        Kind::Pod => with::<U, pod::Pod>(kind, json),
        Kind::Namespace => with::<U, others::Namespace>(kind, json),
        Kind::PodDisruptionBudget => with::<U, others::Budget>(kind, json),
        Kind::Service => with::<U, others::Service>(kind, json),
        Kind::Deployment | Kind::ReplicaSet | Kind::StatefulSet | Kind::DaemonSet | Kind::ReplicationController => {
            with::<U, others::Controller>(kind, json)
        }
        Kind::PersistentVolumeClaim => with::<U, others::Claim>(kind, json),
        Kind::PersistentVolume => with::<U, others::Volume>(kind, json),
        Kind::CsiNode => with::<U, node::CsiNode>(kind, json),
        Kind::PriorityClass => with::<U, others::PriorityClass>(kind, json),
    }
}

struct ToModel;

impl Use for ToModel {
    type Output = (Key, Object);

    fn apply<W: Wire>(kind: Kind, wire: W) -> Result<Self::Output, Invalid> {
        let metadata = wire.metadata();
        Ok((Key::new(&Name::new(&metadata.namespace), &metadata.name), wire.convert(kind)?))
    }
}

struct ToSlim;

impl Use for ToSlim {
    type Output = Value;

    fn apply<W: Wire>(kind: Kind, wire: W) -> Result<Value, Invalid> {
        wire.convert(kind)?;
        serde_json::to_value(wire).map_err(|error| error.to_string())
    }
}

/// An object that does not decode becomes [`Object::Unreadable`], and does not fail its list.
pub(crate) fn decode(kind: Kind, json: &str) -> (Key, Object) {
    dispatch::<ToModel>(kind, json).unwrap_or_else(|cause| Remains::salvage(json, cause).into_model())
}

/// The object as a snapshot file holds it.
pub(super) fn slim(kind: Kind, json: &str) -> Value {
    let mut slim = dispatch::<ToSlim>(kind, json)
        .unwrap_or_else(|cause| serde_json::json!({ "unreadable": Remains::salvage(json, cause) }));
    slim["kind"] = kind.to_string().into();
    slim
}

wire! {
    pub(super) struct Remains {
        namespace: String,
        name: String,
        labels: meta::StringMap,
        node: String,
        cause: String,
    }
}

impl Remains {
    fn salvage(json: &str, cause: Invalid) -> Self {
        let object: Value = serde_json::from_str(json).unwrap_or_default();
        let text = |pointer: &str| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default().to_owned();
        let labels = object.pointer("/metadata/labels").and_then(Value::as_object).into_iter().flatten();
        Self {
            namespace: text("/metadata/namespace"),
            name: text("/metadata/name"),
            labels: labels.filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned()))).collect(),
            node: text("/spec/nodeName"),
            cause,
        }
    }

    pub(super) fn into_model(self) -> (Key, Object) {
        let labels: Labels = meta::labels(&self.labels);
        let remains = Unreadable { cause: self.cause, labels, node: Name::unless_empty(&self.node) };
        (Key::new(&Name::new(&self.namespace), &self.name), Object::Unreadable(remains.into()))
    }
}
