# The policy of `rebalancer plan` and `--dry-run` when none is given.
# A real run needs a policy file; this one is a safe start.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
maxNoOfPodsToEvictPerNode: 5
maxNoOfPodsToEvictTotal: 20
profiles:
  - name: default
    pluginConfig:
      - name: DefaultEvictor
        args:
          # Evicting a workload's only replica is an outage.
          minReplicas: 2
          noEvictionPolicy: Mandatory
          podProtections:
            extraEnabled: [PodsWithPVC]
      - name: RemovePodsViolatingNodeTaints
        args:
          # A cordon asks for no new pods, not for a drain.
          excludedTaints: [node.kubernetes.io/unschedulable]
      - name: RemovePodsViolatingTopologySpreadConstraint
        args:
          constraints: [DoNotSchedule, ScheduleAnyway]
      - name: RemoveDuplicates
    plugins:
      deschedule:
        enabled: [RemovePodsViolatingNodeTaints]
      balance:
        enabled: [RemovePodsViolatingTopologySpreadConstraint, RemoveDuplicates]
