{{- $server := .Values.server -}}
{{- $probe := dict "httpGet" (dict "path" "/healthz" "port" "api" "scheme" (empty $server.tlsSecret | ternary "HTTP" "HTTPS")) -}}
{{- if $server.clientCertificates -}}
  {{- /* The kubelet has none. */ -}}
  {{- $probe = dict "tcpSocket" (dict "port" "api") -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "hearank.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ int $server.replicas }}
  selector:
    matchLabels:
      {{- include "hearank.selector" . | nindent 6 }}
      app.kubernetes.io/component: server
  template:
    {{- include "hearank.pod" (list . "server") | nindent 4 }}
      automountServiceAccountToken: false
      containers:
        - name: serve
          args: [serve, --host, 0.0.0.0, --port, "8080"]
          {{- include "hearank.container" . | nindent 10 }}
          ports:
            - {name: api, containerPort: 8080}
          # Not /readyz: a first ingest can take hours, and the server has answers and metrics meanwhile.
          startupProbe: {{ merge (dict "periodSeconds" 2 "failureThreshold" 90) $probe | toJson }}
          readinessProbe: {{ merge (dict "timeoutSeconds" 10) $probe | toJson }}
          livenessProbe: {{ merge (dict "timeoutSeconds" 10 "failureThreshold" 6) $probe | toJson }}
          resources: {{- toYaml $server.resources | nindent 12 }}
          volumeMounts:
            - {name: store, mountPath: /var/lib/hearank, readOnly: {{ empty $server.writeTokenSecret }}}
            - {name: config, mountPath: /etc/hearank, readOnly: true}
            - {name: scratch, mountPath: /tmp}
            {{- if $server.tokenSecret }}
            - {name: token, mountPath: /etc/hearank-token, readOnly: true}
            {{- end }}
            {{- if $server.writeTokenSecret }}
            - {name: write-token, mountPath: /etc/hearank-write-token, readOnly: true}
            {{- else if $server.tokenSecret }}
            # All that the server may write: the file by which an alert prompts a refresh.
            - {name: store, mountPath: /var/lib/hearank/prompts, subPath: prompts}
            {{- end }}
            {{- if $server.tlsSecret }}
            - {name: tls, mountPath: /etc/hearank-tls, readOnly: true}
            {{- end }}
      volumes:
        {{- include "hearank.volumes" . | nindent 8 }}
        {{- with $server.tokenSecret }}
        - name: token
          secret: {secretName: {{ quote . }}, items: [{key: token, path: token}]}
        {{- end }}
        {{- with $server.writeTokenSecret }}
        - name: write-token
          secret: {secretName: {{ quote . }}, items: [{key: token, path: token}]}
        {{- end }}
        {{- with $server.tlsSecret }}
        - name: tls
          secret: {secretName: {{ quote . }}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "hearank.metadata" (list . "") | nindent 2 }}
spec:
  selector:
    {{- include "hearank.selector" . | nindent 4 }}
    app.kubernetes.io/component: server
  ports:
    - {name: api, port: 8080, targetPort: api}
