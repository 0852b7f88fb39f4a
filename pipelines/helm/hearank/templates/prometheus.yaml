{{- if .Values.monitoring.prometheusOperator }}
{{- $server := .Values.server }}
{{- $job := include "hearank.uniqueName" . }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "hearank.metadata" (list . "") | nindent 2 }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "hearank.selector" . | nindent 6 }}
  endpoints:
    - port: api
      interval: 30s
      relabelings:
        - {action: replace, targetLabel: job, replacement: {{ $job }}}
      {{- with $server.tokenSecret }}
      authorization:
        credentials: {name: {{ quote . }}, key: token}
      {{- end }}
      {{- with $server.tlsSecret }}
      scheme: https
      tlsConfig:
        serverName: {{ $job }}.svc
        ca:
          secret: {name: {{ quote . }}, key: ca.crt}
        {{- with $.Values.monitoring.clientSecret }}
        cert:
          secret: {name: {{ quote . }}, key: tls.crt}
        keySecret: {name: {{ quote . }}, key: tls.key}
        {{- end }}
      {{- end }}
---
# The shipped rules, each metric narrowed to this release: another must neither raise them nor hide an absence.
{{- $rules := .Files.Get "shared/alerts.yaml" | fromYaml }}
{{- range $rules.groups }}
  {{- range .rules }}
    {{- $narrowed := regexReplaceAll `(hearank_\w+)(?:\{([^}]*)\})?` .expr (printf `${1}{job="%s",${2}}` $job) }}
    {{- $_ := set . "expr" (replace ",}" "}" $narrowed) }}
  {{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "hearank.metadata" (list . "") | nindent 2 }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- toYaml $rules | nindent 2 }}
{{- end }}
