# A hard rule, which Kueue and KAI honour too. With NotIn, nodes that have no label stay usable.
# `unknown` keeps the pod off hosts that are down, silent or unobserved.
apiVersion: v1
kind: Pod
metadata:
  name: never-risky
spec:
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: hearank/tier, operator: NotIn, values: [risky, unknown]}]
  containers:
    - name: train
      image: your-training-image
      resources:
        limits: {nvidia.com/gpu: 8}
