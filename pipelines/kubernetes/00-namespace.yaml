# `kubectl apply -f pipelines/kubernetes` goes by file name, so this one comes first.
apiVersion: v1
kind: Namespace
metadata:
  name: hearank
