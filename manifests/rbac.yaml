apiVersion: v1
kind: ServiceAccount
metadata:
  name: muster
  namespace: muster-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster
rules:
  # What a decision reads.
  - apiGroups: [""]
    resources: [namespaces, replicationcontrollers, services]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceslices]
    verbs: [list, watch]

  # Binding, preempting and reporting.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [pods/binding]
    verbs: [create]
  - apiGroups: [""]
    # Only for Defragmentation in Move mode.
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]

  # PreBind: binding volumes, and allocating devices under the claim's finalizer.
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch, update]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    # create and delete are for the claims of pods that request devices as extended resources.
    verbs: [get, list, watch, update, create, delete]
  - apiGroups: [resource.k8s.io]
    # From Kubernetes 1.36, changing a claim's allocation or consumers takes both.
    resources: [resourceclaims/status, resourceclaims/binding]
    verbs: [update]

  # Profiles, gangs and queues. muster writes only their status.
  - apiGroups: [scheduling.muster.dev]
    resources: [podgroups, schedulingprofiles, teamqueues]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.muster.dev]
    resources: [podgroups/status, schedulingprofiles/status, teamqueues/status]
    verbs: [patch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.x-k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    # Its CRD has no status subresource, so the status is patched on the object itself.
    verbs: [get, list, watch, patch]

  # What waits in each namespace. These objects are muster's own.
  - apiGroups: [scheduling.muster.dev]
    resources: [backlogs]
    verbs: [get, list, create, update, delete]

  # Checking who asks for /metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: muster
subjects:
  - kind: ServiceAccount
    name: muster
    namespace: muster-system
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: muster-leader-election
  namespace: muster-system
rules:
  # RBAC cannot limit `create` to one name.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [muster]
    verbs: [get, update]
  # The Lease is in this namespace if it exists.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [muster-system]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: muster-leader-election
  namespace: muster-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: muster-leader-election
subjects:
  - kind: ServiceAccount
    name: muster
    namespace: muster-system
