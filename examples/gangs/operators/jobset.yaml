# A driver and two Jobs of four workers, as one gang of nine. Each Job of workers is a segment, in one rack.
# A cluster needs the JobSet operator; `muster simulate` does not.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata:
  name: slices
spec:
  replicatedJobs:
    - name: driver
      template:
        spec:
          template:
            metadata:
              annotations: # With no segment-size, the driver is in no segment.
                scheduling.muster.dev/min-member: "9"
                # When the JobSet restarts, its new pods are a new gang.
                scheduling.muster.dev/group-by: jobset.sigs.k8s.io/jobset-name,jobset.sigs.k8s.io/restart-attempt
            spec:
              schedulerName: muster
              containers:
                - name: driver
                  image: busybox:1.37
                  command: [sleep, "30"]
                  resources:
                    requests: {cpu: 500m, memory: 256Mi}
    - name: workers
      replicas: 2
      template:
        spec:
          completions: 4
          parallelism: 4
          template:
            metadata:
              annotations:
                scheduling.muster.dev/min-member: "9"
                scheduling.muster.dev/group-by: jobset.sigs.k8s.io/jobset-name,jobset.sigs.k8s.io/restart-attempt
                scheduling.muster.dev/segment-size: "4"
                scheduling.muster.dev/segment-topology: example.com/rack
            spec:
              schedulerName: muster
              containers:
                - name: worker
                  image: busybox:1.37
                  command: [sleep, "30"]
                  resources:
                    requests: {cpu: 500m, memory: 256Mi}
                    limits: {nvidia.com/gpu: 2}
