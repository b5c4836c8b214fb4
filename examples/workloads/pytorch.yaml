# Input for `muster simulate` and `muster explain`, which need no operator to expand it.
apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: finetune
spec:
  pytorchReplicaSpecs:
    Master:
      replicas: 1
      template: &trainer
        spec:
          containers:
            - name: pytorch
              image: busybox:1.37
              resources:
                limits: {cpu: 8, nvidia.com/gpu: 8}
    Worker:
      replicas: 3
      template: *trainer
