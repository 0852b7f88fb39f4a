{{- if eq .Values.jobs.mode "schedule" }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "hearank.metadata" (list . "-jobs") | nindent 2 }}
spec:
  replicas: 1
  strategy: {type: Recreate}  # a second one would find the store locked
  selector:
    matchLabels:
      {{- include "hearank.selector" . | nindent 6 }}
      app.kubernetes.io/component: jobs
  template:
    {{- include "hearank.jobPod" (list . "schedule") | nindent 4 }}
{{- end }}
