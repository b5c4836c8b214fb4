# Generated from the models in operator/muster/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    singular: podgroup
    shortNames:
    - pg
    - pgs
    categories:
    - muster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Min
      type: integer
      jsonPath: .spec.minMember
    - name: Running
      type: integer
      jsonPath: .status.running
    - name: Succeeded
      type: integer
      jsonPath: .status.succeeded
    - name: Failed
      type: integer
      jsonPath: .status.failed
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: 'A gang: pods that start together or not at all. A pod of the same namespace joins it with
          the label scheduling.x-k8s.io/pod-group.'
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What the gang needs in order to start.
            type: object
            properties:
              minMember:
                description: How many members must fit before any is bound.
                type: integer
                maximum: 2147483647
                minimum: 0
              minResources:
                description: What must be free for the gang to start.
                type: object
                additionalProperties:
                  maxLength: 64
                  minimum: 0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,3})?$
                  x-kubernetes-int-or-string: true
              scheduleTimeoutSeconds:
                description: The longest that members wait in Permit. Absent or 0 means the scheduler's default.
                type: integer
                maximum: 2147483647
                minimum: 0
          status:
            description: How far the gang has come.
            type: object
            properties:
              phase:
                description: Pending, Scheduling, Running, Finished or Failed.
                type: string
              running:
                description: How many members are running.
                type: integer
              succeeded:
                description: How many members have succeeded.
                type: integer
              failed:
                description: How many members have failed.
                type: integer
              occupiedBy:
                description: The owners of the members.
                type: string
              scheduleStartTime:
                description: When scheduling began.
                type: string
                format: date-time
