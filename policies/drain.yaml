# Empties a node after `kubectl taint node NAME retired:NoSchedule`.
apiVersion: descheduler/v1alpha2
kind: DeschedulerPolicy
profiles:
  - name: drain
    pluginConfig:
      - name: RemovePodsViolatingNodeTaints
        args:
          # Without this list, every NoSchedule taint counts, and so does a cordon.
          includedTaints: [retired]
    plugins:
      deschedule:
        enabled: [RemovePodsViolatingNodeTaints]
