# Older charts merged these into `strategies`, so values of that time enable a strategy without what it requires.
RemovePodsHavingTooManyRestarts:
  required: [podRestartThreshold]
  params:
    podsHavingTooManyRestarts: {podRestartThreshold: 100, includingInitContainers: true}
RemovePodsViolatingNodeAffinity:
  required: [nodeAffinityType]
  params:
    nodeAffinityType: [requiredDuringSchedulingIgnoredDuringExecution]
LowNodeUtilization:
  required: [thresholds, targetThresholds]
  params:
    nodeResourceUtilizationThresholds:
      thresholds: {cpu: 20, memory: 20, pods: 20}
      targetThresholds: {cpu: 50, memory: 50, pods: 50}
