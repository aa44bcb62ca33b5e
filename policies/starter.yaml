# A first policy. Check it with `rebalancer policy validate FILE`, and see what it would do with
# `rebalancer plan --policy-config-file FILE`. `rebalancer policy schema` prints a schema for editors.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy

# Evictions in one cycle. Start low.
maxNoOfPodsToEvictPerNode: 5
maxNoOfPodsToEvictTotal: 20

# A pod with an emptyDir stays where it is, unless the volume is listed here.
# disposableVolumes: [istio-*, tmp]

# Evict only at these times.
# evictionWindows:
#   - {days: [Mon, Tue, Wed, Thu], start: "09:00", end: "16:00", timeZone: Europe/Berlin}

profiles:
  - name: default
    # Arguments go here, and nothing runs until it is enabled under `plugins`.
    pluginConfig:
      - name: DefaultEvictor
        args:
          # Evicting a workload's only replica is an outage.
          minReplicas: 2
      - name: RemovePodsViolatingTopologySpreadConstraint
        args:
          # Hard and soft constraints.
          constraints: [DoNotSchedule, ScheduleAnyway]
          namespaces:
            exclude: [kube-system]
      - name: RemoveDuplicates
        args:
          namespaces:
            exclude: [kube-system]
    plugins:
      balance:
        enabled:
          - RemovePodsViolatingTopologySpreadConstraint
          - RemoveDuplicates
