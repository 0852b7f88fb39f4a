{{/*
Values as TOML. Helm holds every number as a float, and its own toToml writes 8 as 8.0 and ten million as 1e+07.
JSON writes both as integers, and its text is TOML's but for two characters that TOML or YAML need escaped.
*/}}
{{- define "hearank.toml.value" -}}
{{- if kindIs "map" . -}}
  {{- $pairs := list -}}
  {{- range $key, $value := . -}}
    {{- if not (kindIs "invalid" $value) -}}
      {{- $pairs = append $pairs (include "hearank.toml.pair" (list $key $value)) -}}
    {{- end -}}
  {{- end -}}
  {{- printf "{%s}" (join ", " $pairs) -}}
{{- else if kindIs "slice" . -}}
  {{- $items := list -}}
  {{- range . }}{{ $items = append $items (include "hearank.toml.value" .) }}{{ end -}}
  {{- printf "[%s]" (join ", " $items) -}}
{{- else -}}
  {{- toRawJson . | replace "\u007f" `\u007f` | replace "\u0085" `\u0085` -}}
{{- end -}}
{{- end }}

{{- define "hearank.toml.key" -}}
{{ if regexMatch "^[A-Za-z0-9_-]+$" . }}{{ . }}{{ else }}{{ include "hearank.toml.value" . }}{{ end }}
{{- end }}

{{- define "hearank.toml.pair" -}}
{{ include "hearank.toml.key" (first .) }} = {{ include "hearank.toml.value" (last .) }}
{{- end }}

{{/* Takes the keys that lead to a table, and the table. One that only holds others gets no heading, so that
configText can still give it one. A null leaves its key out. */}}
{{- define "hearank.toml.table" -}}
{{- $path := first . -}}
{{- $pairs := list -}}
{{- $inner := list -}}
{{- range $key, $value := last . -}}
  {{- if kindIs "map" $value -}}
    {{- $below := append $path (include "hearank.toml.key" $key) -}}
    {{- $inner = append $inner (include "hearank.toml.table" (list $below $value)) -}}
  {{- else if not (kindIs "invalid" $value) -}}
    {{- $pairs = append $pairs (include "hearank.toml.pair" (list $key $value)) -}}
  {{- end -}}
{{- end -}}
{{- if and $path (or $pairs (not $inner)) -}}
  {{- printf "%s\n\n" (prepend $pairs (printf "[%s]" (join "." $path)) | join "\n") -}}
{{- end -}}
{{- join "" $inner -}}
{{- end }}
