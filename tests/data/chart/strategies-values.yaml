# Values from before profiles: no API version, and a strategy whose parameters the chart of that time supplied.
deschedulerPolicy:
  ignorePvcPods: true
  strategies:
    RemovePodsViolatingNodeTaints:
      enabled: true
    RemovePodsViolatingNodeAffinity:
      enabled: true
    RemoveDuplicates:
      enabled: false
