{{/* hearank.toml: `config`, what the chart's own values imply, and `configText`. */}}
{{- define "hearank.settings" -}}
{{- $config := deepCopy .Values.config -}}
{{- $server := .Values.server -}}
{{- $own := dict -}}
{{- if $server.tokenSecret -}}
  {{- $own = merge $own (dict "serve" (dict "token_file" "/etc/hearank-token/token")) -}}
{{- end -}}
{{- if $server.writeTokenSecret -}}
  {{- $own = merge $own (dict "serve" (dict "write_token_file" "/etc/hearank-write-token/token")) -}}
{{- end -}}
{{- if $server.tlsSecret -}}
  {{- $files := dict "tls_cert_file" "/etc/hearank-tls/tls.crt" "tls_key_file" "/etc/hearank-tls/tls.key" -}}
  {{- $own = merge $own (dict "serve" $files) -}}
{{- end -}}
{{- if $server.clientCertificates -}}
  {{- $own = merge $own (dict "serve" (dict "client_ca_file" "/etc/hearank-tls/ca.crt")) -}}
{{- end -}}
{{- if eq .Values.nodeSync "automatic" -}}
  {{- $own = merge $own (dict "sync" (dict "kubernetes" (dict "after_run" true "after_refresh" true))) -}}
{{- end -}}
{{- include "hearank.toml.table" (list (list) (mergeOverwrite $config $own)) -}}
{{- .Values.configText -}}
{{- end }}

{{/* TOML as JSON. `tpl` hides the function from an older Helm, which would else stop without saying what it needs. */}}
{{- define "hearank.readToml" -}}
{{- $helm := (first .).Capabilities.HelmVersion.Version -}}
{{- if semverCompare "<3.17.0-0" $helm -}}
  {{- fail (printf "This chart needs Helm 3.17 or later, and this is %s." $helm) -}}
{{- end -}}
{{- tpl "{{ fromToml .text | toJson }}" (dict "text" (last .)) -}}
{{- end }}

{{/* Refuses at once what would only show as a pod that cannot start, or that does something else. */}}
{{- define "hearank.check" -}}
{{- $server := .Values.server -}}
{{- $settings := include "hearank.readToml" (list . (include "hearank.settings" .)) | fromJson -}}
{{- $text := include "hearank.readToml" (list . .Values.configText) | fromJson -}}
{{- with $text.Error -}}
  {{- fail (printf "configText is not valid TOML: %s" .) -}}
{{- end -}}
{{- with $settings.Error -}}
  {{- fail (printf "configText repeats a table that `config` or the chart sets. Move it under `config`: %s" .) -}}
{{- end -}}
{{- if and $text (not (regexMatch `^(\s*#.*\n)*\s*\[` .Values.configText)) -}}
  {{- fail "configText must begin with a heading, such as [prometheus]." -}}
{{- end -}}
{{- range $section, $key := dict "incidents" "ticket_rules" "impact" "jobs" -}}
  {{- if gt (len (dig $section $key (dict) $.Values.config | default (dict))) 1 -}}
    {{- fail (printf "The order of config.%s.%s matters, and Helm forgets it. Move it to configText." $section $key) -}}
  {{- end -}}
{{- end -}}
{{- $sync := dig "sync" "kubernetes" (dict) $settings -}}
{{- if and (ne .Values.nodeSync "automatic") (or $sync.after_run $sync.after_refresh) -}}
  {{- fail "Set nodeSync to automatic, in place of sync.kubernetes.after_run and after_refresh." -}}
{{- end -}}
{{- if and $server.writeTokenSecret (eq $server.writeTokenSecret $server.tokenSecret) -}}
  {{- fail "server.writeTokenSecret must be another Secret than server.tokenSecret, or every reader could make changes." -}}
{{- end -}}
{{- if and $server.clientCertificates (not $server.tlsSecret) -}}
  {{- fail "server.clientCertificates needs server.tlsSecret." -}}
{{- end -}}
{{- if not (or $server.tokenSecret $server.clientCertificates (dig "serve" "allow_unauthenticated" false $settings)) -}}
  {{- fail "Set server.tokenSecret or server.clientCertificates, or else config.serve.allow_unauthenticated." -}}
{{- end -}}
{{- if and .Values.monitoring.prometheusOperator $server.clientCertificates (not .Values.monitoring.clientSecret) -}}
  {{- fail "With server.clientCertificates, Prometheus needs one too. Set monitoring.clientSecret." -}}
{{- end -}}
{{- end }}

{{/* The ConfigMap's data. Its hash is on every pod, so that a change restarts them. */}}
{{- define "hearank.files" -}}
{{ merge (dict "hearank.toml" (include "hearank.settings" .)) .Values.files | toYaml }}
{{- end }}
