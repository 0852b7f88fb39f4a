# A hard rule, which Kueue and KAI honour too. With NotIn, nodes that have no label stay usable.
# `unknown` keeps the pod off hosts that are down, silent or unobserved.
# Kueue's topology-aware scheduling needs 0.13.10, 0.14.5, or 0.15 or later. An older one ignores the rule, and may
# tie the pod to a node on which it then cannot start. A preferred affinity needs Kueue 0.18, and its alpha gate
# TASRespectNodeAffinityPreferred. A ResourceFlavor for each tier works too, if its quotas follow the tiers' sizes.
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
