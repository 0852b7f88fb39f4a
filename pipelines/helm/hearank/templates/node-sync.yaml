{{- if ne .Values.nodeSync "none" }}
{{- $name := include "hearank.uniqueName" . }}
{{- $account := include "hearank.name" . }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
  labels: {{- include "hearank.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
  labels: {{- include "hearank.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote .Release.Namespace }}}
---
# RBAC cannot narrow `patch` to some fields. This policy does, for this release's account.
{{- $policy := (.Files.Get "shared/admission-policy.yaml" | splitList "\n---\n" | first | fromYaml).spec }}
{{- $user := printf "request.userInfo.username == 'system:serviceaccount:%s:%s'" .Release.Namespace $account }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels: {{- include "hearank.labels" . | nindent 4 }}
spec:
  {{- set $policy "matchConditions" (list (dict "name" "by-hearank" "expression" $user)) | toYaml | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels: {{- include "hearank.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
