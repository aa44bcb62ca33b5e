//! Taints and tolerations.

use std::fmt;

use super::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::EnumString)]
pub(crate) enum Effect {
    NoSchedule,
    PreferNoSchedule,
    NoExecute,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Taint {
    pub key: Name,
    pub value: Name,
    pub effect: Effect,
}

impl Taint {
    pub(crate) fn is_tolerated(&self, tolerations: &[Toleration]) -> bool {
        tolerations.iter().any(|toleration| {
            toleration.effect.is_none_or(|effect| effect == self.effect)
                && toleration.key.as_ref().is_none_or(|key| *key == self.key)
                && toleration.value.as_ref().is_none_or(|value| *value == self.value)
        })
    }

    /// Whether the scheduler refuses the node to a pod with these tolerations.
    pub(crate) fn bars(&self, tolerations: &[Toleration]) -> bool {
        self.effect != Effect::PreferNoSchedule && !self.is_tolerated(tolerations)
    }
}

impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{sign}{}:{:?}", self.key, self.value, self.effect)
    }
}

/// `None` matches any key, value or effect.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Toleration {
    pub key: Option<Name>,
    pub value: Option<Name>,
    pub effect: Option<Effect>,
}
