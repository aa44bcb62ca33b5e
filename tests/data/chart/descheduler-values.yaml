# Values as a team would have written them for the descheduler's chart, with only the image changed.
image: {repository: registry.example/rebalancer, tag: v0.1.0, pullPolicy: Always}
imagePullSecrets:
command: [/bin/descheduler]
cmdOptions:
  v: 2
  logging-format: text
  disable-metrics:
  client-connection-burst: 1000000

schedule: "*/10 3 29 2 *"
timeZone: Europe/Lisbon
suspend: false
activeDeadlineSeconds: 300
startingDeadlineSeconds: 45
ttlSecondsAfterFinished: 1209600
successfulJobsHistoryLimit: 0
deschedulingInterval: 10m
replicas: 1
leaderElection: {}
podDisruptionBudget: {enabled: false, minAvailable: 1, maxUnavailable: ""}

commonLabels: {team: platform}
cronJobLabels: {example.com/on: cron-job}
cronJobAnnotations: {example.com/on: cron-job}
jobLabels: {example.com/on: job}
jobAnnotations: {example.com/on: job}
podLabels: {example.com/on: pod}
podAnnotations: {sidecar.istio.io/inject: "false"}
deploymentAnnotations: {example.com/on: deployment}

serviceAccount:
  create: true
  name: descheduler-sa
  annotations: {example.com/on: account}
  automountServiceAccountToken: false
extraServiceAccountVolumes:
  - name: token
    projected:
      sources: [{serviceAccountToken: {path: token}}]
extraServiceAccountVolumeMounts:
  - {name: token, mountPath: /var/run/secrets/kubernetes.io/serviceaccount}

resources:
  requests: {cpu: 200m, memory: 200Mi}
securityContext: {runAsUser: 65534}
podSecurityContext: {fsGroup: 65534}
tolerations: [{key: dedicated, operator: Exists}]
dnsConfig:
  options: [{name: ndots, value: "2"}]
livenessProbe: {initialDelaySeconds: 30}
service: {enabled: false}
serviceMonitor: {enabled: false, serverName: null}
someKeyOfAnUmbrellaChart: {anything: 1}

deschedulerPolicyAPIVersion: descheduler/v1alpha2
deschedulerPolicy:
  maxNoOfPodsToEvictPerNamespace: 4
  profiles:
    - name: "{{ .Release.Name }}-drain"
      pluginConfig:
        - name: DefaultEvictor
          args: {nodeFit: true, ignorePvcPods: true}
        - name: RemovePodsViolatingNodeTaints
      plugins:
        deschedule:
          enabled: [RemovePodsViolatingNodeTaints]
