//! The pod that this process runs in, which no policy or annotation can make a victim.

use crate::model::Pod;

#[derive(Clone)]
pub(crate) struct OwnPod {
    pub name: String,
    /// If it is not known, a pod of this name is spared in every namespace.
    pub namespace: Option<String>,
}

impl OwnPod {
    pub(super) fn is(&self, pod: &Pod) -> bool {
        *pod.name == *self.name && self.namespace.as_ref().is_none_or(|namespace| namespace == pod.namespace.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{TAINTS, World, policy};

    #[test]
    fn only_the_own_pod_stays_even_with_the_evict_annotation() {
        let willing = "metadata: {annotations: {descheduler.alpha.kubernetes.io/evict: 'true'}}";
        let snapshot = World::new("a1 b1").taint("a1").app("web", "a1 a1", willing).snapshot();
        let held = |namespace: Option<&str>| {
            let mut config = policy(&[(TAINTS, "")], "").config;
            config.own_pod = Some(OwnPod { name: "web-0".to_owned(), namespace: namespace.map(String::from) });
            let plan = crate::plan::plan(&snapshot, &config);
            plan.held.iter().map(|held| format!("{} {}", held.subject.pod, held.cause)).collect::<String>()
        };
        assert_eq!([held(Some("shop")), held(None), held(Some("other"))], ["web-0 OwnPod", "web-0 OwnPod", ""]);
    }
}
