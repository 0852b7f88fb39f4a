{{- if .Values.monitoring.grafanaDashboard }}
{{- $name := include "hearank.uniqueName" . }}
{{- /* Grafana refuses two dashboards with one uid, and its sidecar two files with one name. */}}
{{- $own := dict "uid" (printf "hearank-%s" (sha256sum $name | trunc 8)) "title" $name }}
{{- $dashboard := mergeOverwrite (.Files.Get "shared/dashboard.json" | fromJson) $own }}
{{- range $dashboard.templating.list }}
  {{- if eq .name "job" }}{{ $_ := set . "current" (dict "text" $name "value" $name) }}{{ end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "hearank.metadata" (list . "-dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  {{ $name }}.json: {{ toRawJson $dashboard | quote }}
{{- end }}
