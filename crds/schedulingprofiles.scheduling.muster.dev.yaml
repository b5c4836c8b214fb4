# Generated from the models in operator/muster/api by `make crds`. Do not edit.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: schedulingprofiles.scheduling.muster.dev
spec:
  group: scheduling.muster.dev
  scope: Cluster
  names:
    kind: SchedulingProfile
    listKind: SchedulingProfileList
    plural: schedulingprofiles
    singular: schedulingprofile
    shortNames:
    - sprof
    categories:
    - muster
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Generation
      type: integer
      jsonPath: .metadata.generation
    - name: Active
      type: integer
      jsonPath: .status.activeGeneration
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Scheduler
      type: string
      jsonPath: .spec.schedulerName
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        description: The plugins that schedule the pods of one scheduler name. An edit takes effect without a restart.
        type: object
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A profile of a KubeSchedulerConfiguration, with its extenders. Empty means the defaults.
            type: object
            properties:
              schedulerName:
                description: The `spec.schedulerName` of the pods that this profile schedules. Absent means the
                  object's name.
                type: string
                maxLength: 317
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
              percentageOfNodesToScore:
                description: Score only this share of the nodes. Absent means all; 0 means kube-scheduler's adaptive
                  share.
                type: integer
                maximum: 100
                minimum: 0
              plugins:
                description: Changes to the default plugins, which are kube-scheduler's and Coscheduling.
                type: object
                properties:
                  multiPoint:
                    description: Plugins for every extension point that they implement. A specific point overrides
                      this.
                    type: object
                    properties:
                      enabled:
                        description: Plugins to run besides the defaults, or defaults to run with another weight.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                      disabled:
                        description: Default plugins not to run.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                  preEnqueue:
                    description: Plugins that keep a pod out of the queue until it is ready to be scheduled.
                    type: object
                    properties:
                      enabled:
                        description: Plugins to run besides the defaults, or defaults to run with another weight.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                      disabled:
                        description: Default plugins not to run.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                  queueSort:
                    description: The one plugin that orders the queue.
                    type: object
                    properties:
                      enabled:
                        description: Plugins to run besides the defaults, or defaults to run with another weight.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                      disabled:
                        description: Default plugins not to run.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                  preFilter:
                    description: Plugins that examine a pod before any node is.
                    type: object
                    properties:
                      enabled:
                        description: Plugins to run besides the defaults, or defaults to run with another weight.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                      disabled:
                        description: Default plugins not to run.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                  filter:
                    description: Plugins that rule out the nodes on which a pod cannot run.
                    type: object
                    properties:
                      enabled:
                        description: Plugins to run besides the defaults, or defaults to run with another weight.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                      disabled:
                        description: Default plugins not to run.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                  postFilter:
                    description: Plugins that make room when no node is left, as by preemption.
                    type: object
                    properties:
                      enabled:
                        description: Plugins to run besides the defaults, or defaults to run with another weight.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                      disabled:
                        description: Default plugins not to run.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                  preScore:
                    description: Plugins that prepare for scoring.
                    type: object
                    properties:
                      enabled:
                        description: Plugins to run besides the defaults, or defaults to run with another weight.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                      disabled:
                        description: Default plugins not to run.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                  score:
                    description: Plugins that rank the nodes that are left.
                    type: object
                    properties:
                      enabled:
                        description: Plugins to run besides the defaults, or defaults to run with another weight.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                      disabled:
                        description: Default plugins not to run.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                  reserve:
                    description: Plugins that set resources aside on the chosen node.
                    type: object
                    properties:
                      enabled:
                        description: Plugins to run besides the defaults, or defaults to run with another weight.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                      disabled:
                        description: Default plugins not to run.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                  permit:
                    description: Plugins that allow, delay or refuse a binding.
                    type: object
                    properties:
                      enabled:
                        description: Plugins to run besides the defaults, or defaults to run with another weight.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                      disabled:
                        description: Default plugins not to run.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                  preBind:
                    description: Plugins that do what must precede a binding, such as binding volumes.
                    type: object
                    properties:
                      enabled:
                        description: Plugins to run besides the defaults, or defaults to run with another weight.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                      disabled:
                        description: Default plugins not to run.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                  bind:
                    description: Plugins that bind the pod. The first that takes it decides.
                    type: object
                    properties:
                      enabled:
                        description: Plugins to run besides the defaults, or defaults to run with another weight.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                      disabled:
                        description: Default plugins not to run.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                  postBind:
                    description: Plugins that are told of a successful binding.
                    type: object
                    properties:
                      enabled:
                        description: Plugins to run besides the defaults, or defaults to run with another weight.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                      disabled:
                        description: Default plugins not to run.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                  placementGenerate:
                    description: A point of kube-scheduler's own gangs, which are off by default. Nothing can be
                      enabled here.
                    type: object
                    properties:
                      enabled:
                        description: Plugins to run besides the defaults, or defaults to run with another weight.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                      disabled:
                        description: Default plugins not to run.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                  placementScore:
                    description: As placementGenerate.
                    type: object
                    properties:
                      enabled:
                        description: Plugins to run besides the defaults, or defaults to run with another weight.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                      disabled:
                        description: Default plugins not to run.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                  podGroupPostFilter:
                    description: As placementGenerate.
                    type: object
                    properties:
                      enabled:
                        description: Plugins to run besides the defaults, or defaults to run with another weight.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
                      disabled:
                        description: Default plugins not to run.
                        type: array
                        items:
                          description: A plugin, by the name under which it is installed.
                          type: object
                          required:
                          - name
                          properties:
                            name:
                              description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*"
                                means all the defaults.
                              type: string
                              maxLength: 253
                              minLength: 1
                            weight:
                              description: What the plugin's score is multiplied by. Absent or 0 means 1.
                              type: integer
                              maximum: 2147483647
                              minimum: 0
                        maxItems: 256
              pluginConfig:
                description: Arguments for plugins, at most one entry for each.
                type: array
                items:
                  description: The arguments of one plugin.
                  type: object
                  required:
                  - name
                  properties:
                    name:
                      description: The plugin's name.
                      type: string
                      maxLength: 253
                      minLength: 1
                    args:
                      description: Its arguments; `muster plugins` lists them. muster checks them, and reports in
                        the Ready condition.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                maxItems: 256
              extenders:
                description: HTTP services to consult after the plugins, in order.
                type: array
                items:
                  description: An HTTP service that takes part in scheduling. A verb that is absent is not called.
                  type: object
                  required:
                  - urlPrefix
                  x-kubernetes-validations:
                  - message: an extender with a prioritizeVerb needs a positive weight
                    rule: '!has(self.prioritizeVerb) || self.prioritizeVerb == '''' || (has(self.weight) && self.weight
                      > 0)'
                  properties:
                    urlPrefix:
                      description: The http:// or https:// URL to which each verb is appended.
                      type: string
                      maxLength: 2048
                      pattern: ^https?://[^/]
                    filterVerb:
                      description: The path that rules out nodes.
                      type: string
                    prioritizeVerb:
                      description: The path that scores nodes.
                      type: string
                    preemptVerb:
                      description: The path that reviews the victims of a preemption.
                      type: string
                    bindVerb:
                      description: The path that binds pods, in place of the bind plugins. Only one extender may
                        have it.
                      type: string
                    weight:
                      description: What the extender's scores are multiplied by.
                      type: integer
                      maximum: 2147483647
                      minimum: 0
                    enableHTTPS:
                      description: Use TLS. As in kube-scheduler, the certificate is not verified unless tlsConfig
                        gives a CA.
                      type: boolean
                    tlsConfig:
                      description: Certificates for an https:// URL.
                      type: object
                      properties:
                        insecure:
                          description: Do not verify the extender's certificate.
                          type: boolean
                        serverName:
                          description: The name to expect in the extender's certificate, if not the URL's host.
                          type: string
                        certFile:
                          description: A file with the client certificate, as PEM.
                          type: string
                        keyFile:
                          description: A file with the client certificate's key, as PEM.
                          type: string
                        caFile:
                          description: A file with the certificates to trust, as PEM.
                          type: string
                        certData:
                          description: The client certificate, as base64 of PEM. Overrides certFile.
                          type: string
                          format: byte
                        caData:
                          description: The certificates to trust, as base64 of PEM. Overrides caFile.
                          type: string
                          format: byte
                    httpTimeout:
                      description: How long a call may take, such as "30s". Absent or 0 means 5s.
                      type: string
                      maxLength: 64
                      pattern: ^[-+]?(0|(([0-9]+(?:\.[0-9]*)?|\.[0-9]+)(ns|us|µs|ms|s|m|h))+)$
                    nodeCacheCapable:
                      description: Send the names of nodes instead of whole Node objects.
                      type: boolean
                    managedResources:
                      description: Call the extender only for pods that ask for one of these. Absent means for all
                        pods.
                      type: array
                      items:
                        description: An extended resource that an extender manages.
                        type: object
                        required:
                        - name
                        properties:
                          name:
                            description: The resource's name.
                            type: string
                            maxLength: 317
                            pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                          ignoredByScheduler:
                            description: Leave it to the extender to check that a node has enough.
                            type: boolean
                      maxItems: 256
                    ignorable:
                      description: Schedule without the extender when it fails.
                      type: boolean
                maxItems: 32
          status:
            description: What muster has made of the profile.
            type: object
            properties:
              observedGeneration:
                description: The last generation that muster has read, or -1 if it has read none.
                type: integer
              activeGeneration:
                description: The generation in force. It lags behind while the latest is invalid.
                type: integer
              active:
                description: The spec in force, kept here so that it survives a restart.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              plugins:
                description: The plugins that run at each extension point, in order, with their weights.
                type: object
                additionalProperties:
                  type: array
                  items:
                    description: A plugin, by the name under which it is installed.
                    type: object
                    required:
                    - name
                    properties:
                      name:
                        description: The plugin's name; `muster plugins` lists them. Under `disabled`, "*" means
                          all the defaults.
                        type: string
                        maxLength: 253
                        minLength: 1
                      weight:
                        description: What the plugin's score is multiplied by. Absent or 0 means 1.
                        type: integer
                        maximum: 2147483647
                        minimum: 0
              conditions:
                description: Ready says whether the latest generation is in force. Stalled is True if it never will
                  be.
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
