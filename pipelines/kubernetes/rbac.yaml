# All that `hearank sync kubernetes` needs. The server needs nothing, and gets no token.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hearank
  namespace: hearank
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hearank-mark-nodes
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hearank-mark-nodes
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: hearank-mark-nodes
subjects:
  - kind: ServiceAccount
    name: hearank
    namespace: hearank
