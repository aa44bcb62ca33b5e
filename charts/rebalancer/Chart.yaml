apiVersion: v2
name: rebalancer
description: Keeps a Kubernetes cluster balanced by evicting only the pods that will land somewhere better
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.25.0-0"
keywords: [descheduler, scheduler, eviction]
annotations:
  artifacthub.io/license: Apache-2.0
