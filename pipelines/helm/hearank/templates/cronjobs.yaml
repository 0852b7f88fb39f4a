{{- if eq .Values.jobs.mode "cron" }}
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "hearank.metadata" (list . "-run") | nindent 2 }}
spec:
  schedule: {{ quote .Values.jobs.cron.nightly }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 79200  # a missed night is made up until shortly before the next
  jobTemplate:
    spec:
      backoffLimit: 2  # a run is safe to repeat
      activeDeadlineSeconds: 43200
      template:
        {{- include "hearank.jobPod" (list . "run" "--verbose") | nindent 8 }}
{{- if .Values.jobs.cron.ingest }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  {{- include "hearank.metadata" (list . "-ingest") | nindent 2 }}
spec:
  schedule: {{ quote .Values.jobs.cron.ingest }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 1800
  jobTemplate:
    spec:
      backoffLimit: 0  # the next one goes on from where this stopped
      activeDeadlineSeconds: 43200
      template:
        {{- include "hearank.jobPod" (list . "ingest") | nindent 8 }}
{{- end }}
{{- end }}
