# The jobs' identity. It has no rights unless nodeSync gives it some.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "hearank.metadata" (list . "") | nindent 2 }}
  {{- with .Values.jobs.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
