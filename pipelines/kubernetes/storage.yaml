# The nightly job and the refreshes write the store and the server reads it, perhaps from another node.
# The file system must support locks. If only ReadWriteOnce is on offer, keep all on one node.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: hearank-store
  namespace: hearank
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 20Gi
