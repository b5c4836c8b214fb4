# Generated from the models in operator/muster/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: teamqueues.scheduling.muster.dev
spec:
  group: scheduling.muster.dev
  scope: Cluster
  names:
    kind: TeamQueue
    listKind: TeamQueueList
    plural: teamqueues
    singular: teamqueue
    shortNames:
    - tq
    categories:
    - muster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Parent
      type: string
      jsonPath: .spec.parent
    - name: Resource
      type: string
      jsonPath: .status.resources[0].name
    - name: Guaranteed
      type: string
      jsonPath: .status.resources[0].guaranteed
    - name: Used
      type: string
      jsonPath: .status.resources[0].used
    - name: Share
      type: string
      jsonPath: .status.resources[0].share
    - name: Waiting
      type: integer
      jsonPath: .status.waiting
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: One team's part of the cluster. A pod chooses a queue with the label scheduling.muster.dev/queue.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Who may use the queue, and what it is due.
            type: object
            properties:
              parent:
                description: The queue whose share this one divides with its siblings. Only queues without children
                  take work.
                type: string
                maxLength: 253
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
              namespaces:
                description: The namespaces whose pods may use the queue.
                type: array
                items:
                  type: string
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                maxItems: 1024
              namespaceSelector:
                description: Selects more such namespaces. With neither field, nobody may use the queue.
                type: object
                properties:
                  matchLabels:
                    description: Labels that must have exactly these values.
                    type: object
                    maxProperties: 64
                    additionalProperties:
                      type: string
                      maxLength: 63
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                  matchExpressions:
                    description: Further conditions on labels.
                    type: array
                    items:
                      description: A condition on one label.
                      type: object
                      required:
                      - key
                      - operator
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)
                      properties:
                        key:
                          description: The label's key.
                          type: string
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                        operator:
                          description: How the label relates to the values.
                          type: string
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                        values:
                          description: The values, for In and NotIn.
                          type: array
                          items:
                            type: string
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                          maxItems: 1024
                    maxItems: 64
              weight:
                description: Its part of what is not guaranteed, beside the weights of its siblings.
                type: integer
                maximum: 2147483647
                minimum: 1
              minRuntimeSeconds:
                description: For how long after its start a pod is safe from other queues.
                type: integer
                maximum: 2147483647
                minimum: 0
              resources:
                description: Its guarantees and limits. A resource that any queue names is shared fairly between
                  all.
                type: array
                items:
                  description: What the queue is promised of one resource, and the most that it may use.
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: A resource that pods request, or CLASS.deviceclass.resource.k8s.io/devices for
                        a class of devices.
                      type: string
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    nodeSelector:
                      description: Labels of the nodes on which it counts, such as those with one type of GPU. Absent
                        means all.
                      type: object
                      maxProperties: 16
                      additionalProperties:
                        type: string
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?$
                    guaranteed:
                      description: What the queue can take back from others whenever it wants it.
                      maxLength: 64
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,3})?$
                      x-kubernetes-int-or-string: true
                    limit:
                      description: The most that it may use, even if more is free.
                      maxLength: 64
                      minimum: 0
                      pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,3})?$
                      x-kubernetes-int-or-string: true
                maxItems: 64
          status:
            description: What the queue uses and is due, and whether its spec is in force.
            type: object
            properties:
              resources:
                description: 'Each counted resource: first those that the spec names, in its order.'
                type: array
                items:
                  description: How the queue stands in one counted resource.
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: The resource.
                      type: string
                    nodeSelector:
                      description: The nodes on which it counts.
                      type: object
                      additionalProperties:
                        type: string
                    guaranteed:
                      description: What the spec in force guarantees.
                      type: string
                    used:
                      description: What its pods that are bound, and have not finished, request.
                      type: string
                    share:
                      description: What it is due just now, given what all queues want.
                      type: string
                    pending:
                      description: What its waiting pods request.
                      type: string
              waiting:
                description: How many pods and gangs wait in it, or in the queues beneath it.
                type: integer
              pastUsage:
                description: What it has used lately.
                type: object
                properties:
                  hours:
                    description: In hours of the whole cluster. It halves in a day.
                    type: string
                  time:
                    description: When it was that much.
                    type: string
                    format: date-time
              observedGeneration:
                description: The last generation that muster has read.
                type: integer
              activeGeneration:
                description: The generation that is in force.
                type: integer
              active:
                description: The spec that is in force, which a restart falls back on if the latest is bad.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              conditions:
                description: Ready says whether the latest spec is in force. GuaranteesFit says whether all promises
                  can be kept.
                type: array
                items:
                  description: One aspect of an object's state.
                  type: object
                  required:
                  - type
                  - status
                  properties:
                    type:
                      description: The aspect.
                      type: string
                    status:
                      description: Whether it holds.
                      type: string
                      enum:
                      - 'True'
                      - 'False'
                      - Unknown
                    reason:
                      description: Why, in one CamelCase word.
                      type: string
                    message:
                      description: Why, in full.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this speaks of.
                      type: integer
                    lastTransitionTime:
                      description: When `status` last changed.
                      type: string
                      format: date-time
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            default:
              observedGeneration: -1
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name must be at most 63 characters, since pods carry it as a label value
