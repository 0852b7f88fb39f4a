{{- include "hearank.check" . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "hearank.metadata" (list . "-config") | nindent 2 }}
data:
  {{- include "hearank.files" . | nindent 2 }}
