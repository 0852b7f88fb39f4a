{{/* The stem of every name. A CronJob's may have 52 characters, so a long one ends in a hash. */}}
{{- define "hearank.name" -}}
{{- $name := ternary .Release.Name (print "hearank-" .Release.Name) (hasPrefix "hearank" .Release.Name) -}}
{{- if or (gt (len $name) 44) (contains "." $name) -}}
{{- $name = printf "%s-%s" ($name | replace "." "-" | trunc 35) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{/* For what has no namespace, and for Prometheus's `job`: no two releases in a cluster share it. */}}
{{- define "hearank.uniqueName" -}}
{{ include "hearank.name" . }}.{{ .Release.Namespace }}
{{- end }}

{{- define "hearank.selector" -}}
app.kubernetes.io/name: hearank
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "hearank.labels" -}}
{{ include "hearank.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes the root, and what to add to the stem. */}}
{{- define "hearank.metadata" -}}
{{- $ := first . -}}
name: {{ include "hearank.name" $ }}{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "hearank.labels" $ | nindent 2 }}
{{- end }}

{{- define "hearank.claim" -}}
{{ .Values.storage.existingClaim | default (printf "%s-store" (include "hearank.name" .)) }}
{{- end }}
