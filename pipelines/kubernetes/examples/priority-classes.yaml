# With the extender, pods of the first class go to safe hosts and pods of the second to risky ones.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: important-training
value: 1000
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: preemptible
value: -10
preemptionPolicy: Never
