# Generated from the models in operator/muster/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.muster.dev
spec:
  group: scheduling.muster.dev
  scope: Namespaced
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    singular: podgroup
    shortNames:
    - gang
    - gangs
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
    - name: Members
      type: integer
      jsonPath: .status.members
    - name: Scheduled
      type: integer
      jsonPath: .status.scheduled
    - name: Running
      type: integer
      jsonPath: .status.running
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Scheduled")].message
      priority: 1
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
            required:
            - minMember
            x-kubernetes-validations:
            - message: the minimums of the roles add up to more than minMember
              rule: '!has(self.roles) || self.roles.map(role, role.minMember).sum() <= self.minMember'
            properties:
              minMember:
                description: How many members must fit before any is bound.
                type: integer
                maximum: 100000
                minimum: 1
              minResources:
                description: What must be free, on the nodes that the members could use, for the gang to start.
                type: object
                maxProperties: 64
                additionalProperties:
                  maxLength: 64
                  minimum: 0
                  pattern: ^\+?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][-+]?[0-9]{1,3})?$
                  x-kubernetes-int-or-string: true
              scheduleTimeoutSeconds:
                description: The longest that members wait in Permit. Absent or 0 means the profile's permitWaitingTimeSeconds.
                type: integer
                maximum: 2147483647
                minimum: 0
              roles:
                description: Kinds of member that must each reach a minimum of their own.
                type: array
                items:
                  description: A kind of member that has a minimum of its own.
                  type: object
                  required:
                  - name
                  - minMember
                  - selector
                  properties:
                    name:
                      description: The role's name, for messages.
                      type: string
                      maxLength: 63
                      minLength: 1
                    minMember:
                      description: How many members of this role the gang needs to start.
                      type: integer
                      maximum: 100000
                      minimum: 1
                    selector:
                      description: Which members have this role. No member may match two roles.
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
                              rule: (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values)
                                > 0)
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
                maxItems: 64
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              topology:
                description: How close together the members must be.
                type: object
                properties:
                  required:
                    description: A node label. All members go to one of its domains, the tightest that fits.
                    type: string
                    maxLength: 317
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                  preferred:
                    description: Node labels, narrowest first. Each is tried in turn; then the gang spans as few
                      domains as it can.
                    type: array
                    items:
                      type: string
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    maxItems: 16
          status:
            description: How far the gang has come, and what it waits for.
            type: object
            properties:
              phase:
                description: Where the gang is in its life.
                type: string
                enum:
                - Pending
                - Scheduling
                - Scheduled
                - Running
                - Finished
                - Failed
              reason:
                description: The reason of the Scheduled condition, for `kubectl get`.
                type: string
              members:
                description: How many pods belong to the gang.
                type: integer
              scheduled:
                description: How many members are bound to a node.
                type: integer
              running:
                description: How many members are running.
                type: integer
              succeeded:
                description: How many members have succeeded.
                type: integer
              failed:
                description: How many members have failed.
                type: integer
              reservation:
                description: Present while room is kept for the gang.
                type: object
                properties:
                  since:
                    description: When the reservation began.
                    type: string
                    format: date-time
                  nodes:
                    description: On how many nodes room is kept.
                    type: integer
                  expectedStart:
                    description: When the last pod in the way ends, if they all declare how long they run.
                    type: string
                    format: date-time
              observedGeneration:
                description: The last generation that muster has read.
                type: integer
              conditions:
                description: Scheduled says whether the quorum is bound, and if not, what is short and by how much.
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
        required:
        - spec
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 63
          message: the name must be at most 63 characters, since pods carry it as a label value
