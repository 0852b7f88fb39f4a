# A hard rule, which Kueue and KAI honour too. With NotIn, nodes that have no label stay usable.
apiVersion: v1
kind: Pod
metadata:
  name: never-risky
spec:
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: hearank/tier, operator: NotIn, values: [risky]}]
  containers:
    - name: train
      image: your-training-image
      resources:
        limits: {nvidia.com/gpu: 8}
