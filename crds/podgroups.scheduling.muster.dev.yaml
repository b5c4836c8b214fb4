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
              rule: '!has(self.roles) || (size(self.roles) > 0 ? self.roles[0].minMember : 0) + (size(self.roles)
                > 1 ? self.roles[1].minMember : 0) + (size(self.roles) > 2 ? self.roles[2].minMember : 0) + (size(self.roles)
                > 3 ? self.roles[3].minMember : 0) + (size(self.roles) > 4 ? self.roles[4].minMember : 0) + (size(self.roles)
                > 5 ? self.roles[5].minMember : 0) + (size(self.roles) > 6 ? self.roles[6].minMember : 0) + (size(self.roles)
                > 7 ? self.roles[7].minMember : 0) + (size(self.roles) > 8 ? self.roles[8].minMember : 0) + (size(self.roles)
                > 9 ? self.roles[9].minMember : 0) + (size(self.roles) > 10 ? self.roles[10].minMember : 0) + (size(self.roles)
                > 11 ? self.roles[11].minMember : 0) + (size(self.roles) > 12 ? self.roles[12].minMember : 0) +
                (size(self.roles) > 13 ? self.roles[13].minMember : 0) + (size(self.roles) > 14 ? self.roles[14].minMember
                : 0) + (size(self.roles) > 15 ? self.roles[15].minMember : 0) + (size(self.roles) > 16 ? self.roles[16].minMember
                : 0) + (size(self.roles) > 17 ? self.roles[17].minMember : 0) + (size(self.roles) > 18 ? self.roles[18].minMember
                : 0) + (size(self.roles) > 19 ? self.roles[19].minMember : 0) + (size(self.roles) > 20 ? self.roles[20].minMember
                : 0) + (size(self.roles) > 21 ? self.roles[21].minMember : 0) + (size(self.roles) > 22 ? self.roles[22].minMember
                : 0) + (size(self.roles) > 23 ? self.roles[23].minMember : 0) + (size(self.roles) > 24 ? self.roles[24].minMember
                : 0) + (size(self.roles) > 25 ? self.roles[25].minMember : 0) + (size(self.roles) > 26 ? self.roles[26].minMember
                : 0) + (size(self.roles) > 27 ? self.roles[27].minMember : 0) + (size(self.roles) > 28 ? self.roles[28].minMember
                : 0) + (size(self.roles) > 29 ? self.roles[29].minMember : 0) + (size(self.roles) > 30 ? self.roles[30].minMember
                : 0) + (size(self.roles) > 31 ? self.roles[31].minMember : 0) + (size(self.roles) > 32 ? self.roles[32].minMember
                : 0) + (size(self.roles) > 33 ? self.roles[33].minMember : 0) + (size(self.roles) > 34 ? self.roles[34].minMember
                : 0) + (size(self.roles) > 35 ? self.roles[35].minMember : 0) + (size(self.roles) > 36 ? self.roles[36].minMember
                : 0) + (size(self.roles) > 37 ? self.roles[37].minMember : 0) + (size(self.roles) > 38 ? self.roles[38].minMember
                : 0) + (size(self.roles) > 39 ? self.roles[39].minMember : 0) + (size(self.roles) > 40 ? self.roles[40].minMember
                : 0) + (size(self.roles) > 41 ? self.roles[41].minMember : 0) + (size(self.roles) > 42 ? self.roles[42].minMember
                : 0) + (size(self.roles) > 43 ? self.roles[43].minMember : 0) + (size(self.roles) > 44 ? self.roles[44].minMember
                : 0) + (size(self.roles) > 45 ? self.roles[45].minMember : 0) + (size(self.roles) > 46 ? self.roles[46].minMember
                : 0) + (size(self.roles) > 47 ? self.roles[47].minMember : 0) + (size(self.roles) > 48 ? self.roles[48].minMember
                : 0) + (size(self.roles) > 49 ? self.roles[49].minMember : 0) + (size(self.roles) > 50 ? self.roles[50].minMember
                : 0) + (size(self.roles) > 51 ? self.roles[51].minMember : 0) + (size(self.roles) > 52 ? self.roles[52].minMember
                : 0) + (size(self.roles) > 53 ? self.roles[53].minMember : 0) + (size(self.roles) > 54 ? self.roles[54].minMember
                : 0) + (size(self.roles) > 55 ? self.roles[55].minMember : 0) + (size(self.roles) > 56 ? self.roles[56].minMember
                : 0) + (size(self.roles) > 57 ? self.roles[57].minMember : 0) + (size(self.roles) > 58 ? self.roles[58].minMember
                : 0) + (size(self.roles) > 59 ? self.roles[59].minMember : 0) + (size(self.roles) > 60 ? self.roles[60].minMember
                : 0) + (size(self.roles) > 61 ? self.roles[61].minMember : 0) + (size(self.roles) > 62 ? self.roles[62].minMember
                : 0) + (size(self.roles) > 63 ? self.roles[63].minMember : 0) <= self.minMember'
            - message: minMember must be a multiple of segments.size, since only whole segments count
              rule: '!has(self.segments) || self.minMember % self.segments.size == 0'
            - message: segments may be set here or in roles, but not in both
              rule: '!has(self.segments) || !has(self.roles) || self.roles.all(each, !has(each.segments))'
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
                  x-kubernetes-validations:
                  - message: minMember must be a multiple of segments.size, since only whole segments count
                    rule: '!has(self.segments) || self.minMember % self.segments.size == 0'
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
                    segments:
                      description: How the members of this role divide into segments.
                      type: object
                      required:
                      - size
                      properties:
                        size:
                          description: How many members a segment has.
                          type: integer
                          maximum: 100000
                          minimum: 1
                        groupBy:
                          description: Pod labels, on which a segment's members agree. Absent means that a segment
                            is consecutive ranks.
                          type: array
                          items:
                            type: string
                            maxLength: 317
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          maxItems: 16
                        requiredTopology:
                          description: A node label. Each segment goes to one of its domains.
                          type: string
                          maxLength: 317
                          pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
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
              segments:
                description: How all the members divide into segments. Roles may have segments instead.
                type: object
                required:
                - size
                properties:
                  size:
                    description: How many members a segment has.
                    type: integer
                    maximum: 100000
                    minimum: 1
                  groupBy:
                    description: Pod labels, on which a segment's members agree. Absent means that a segment is
                      consecutive ranks.
                    type: array
                    items:
                      type: string
                      maxLength: 317
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    maxItems: 16
                  requiredTopology:
                    description: A node label. Each segment goes to one of its domains.
                    type: string
                    maxLength: 317
                    pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
              rankLabel:
                description: The pod label that holds a member's rank. Absent means the index label that its controller
                  sets.
                type: string
                maxLength: 317
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
              restartBrokenAfterSeconds:
                description: 'After how long below its quorum the gang may be evicted whole, to start anew. Absent:
                  the profile''s.'
                type: integer
                maximum: 2147483647
                minimum: 0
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
                    description: An estimate, if all the pods in the way, or ahead in the queue, declare how long
                      they run.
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
