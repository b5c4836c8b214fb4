# Generated from the models in operator/muster/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: backlogs.scheduling.muster.dev
spec:
  group: scheduling.muster.dev
  scope: Namespaced
  names:
    kind: Backlog
    listKind: BacklogList
    plural: backlogs
    singular: backlog
    categories:
    - muster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: Waiting
      type: integer
      jsonPath: .status.total
    - name: First
      type: string
      jsonPath: .status.waiting[0].name
    - name: Queue
      type: string
      jsonPath: .status.waiting[0].queue
    - name: Position
      type: integer
      jsonPath: .status.waiting[0].position
    - name: Reason
      type: string
      jsonPath: .status.waiting[0].reason
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        description: What waits in a namespace. muster keeps one, named muster, while anything does.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          status:
            description: What waits in the namespace, and how its queues stand.
            type: object
            properties:
              waiting:
                description: By queue, and then in order. Of a longer line, those nearest to the front.
                type: array
                items:
                  description: A pod or a gang that waits.
                  type: object
                  required:
                  - kind
                  - name
                  - queue
                  - position
                  - reason
                  - message
                  - schedulerName
                  properties:
                    kind:
                      description: Whether it is one pod, or pods that start together.
                      type: string
                      enum:
                      - Pod
                      - Gang
                    name:
                      description: The pod, the PodGroup, or the workload whose annotations declare the gang.
                      type: string
                    queue:
                      description: Its TeamQueue. It is default in a cluster without any, and empty for work that
                        is in none.
                      type: string
                    position:
                      description: Its place in that queue, from 1, counting the work of every namespace.
                      type: integer
                      minimum: 1
                    reason:
                      description: Why it waits, in one CamelCase word.
                      type: string
                    message:
                      description: Why it waits, in full.
                      type: string
                      maxLength: 1024
                    expectedStart:
                      description: When the room that is kept for it will be free, if that can be known.
                      type: string
                      format: date-time
                    schedulerName:
                      description: The scheduler that its pods name.
                      type: string
                maxItems: 200
              total:
                description: How many pods and gangs wait, listed or not.
                type: integer
              queues:
                description: The namespace's TeamQueues.
                type: array
                items:
                  description: A TeamQueue that the namespace may use.
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: The queue.
                      type: string
                    resources:
                      description: Its usage and share of each counted resource.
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
                maxItems: 32
              schedulers:
                description: The total, by scheduler name.
                type: array
                items:
                  description: One scheduler name's part of the backlog. Only an instance that serves the name changes
                    it.
                  type: object
                  required:
                  - name
                  - waiting
                  properties:
                    name:
                      description: The scheduler name.
                      type: string
                    waiting:
                      description: How many pods and gangs wait for it, listed or not.
                      type: integer
