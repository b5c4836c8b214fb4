apiVersion: v2
name: muster
description: A Kubernetes scheduler with live profiles and gangs that start whole
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [scheduler, gang-scheduling, gpu, batch]
