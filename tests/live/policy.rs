//! Policies that several tests share.

pub const TAINTS: &str = "
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: drain
    plugins:
      deschedule:
        enabled: [RemovePodsViolatingNodeTaints]
";
