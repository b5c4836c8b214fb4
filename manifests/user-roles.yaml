# These add to the built-in roles. Only cluster-admin may write a SchedulingProfile or a TeamQueue.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [scheduling.muster.dev]
    resources: [backlogs, podgroups, schedulingprofiles, teamqueues]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-edit
  labels:
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [scheduling.muster.dev, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [create, update, patch, delete, deletecollection]
