# The hourly ingest, without which refreshed lists would show hosts as unobserved for most of the day.
apiVersion: batch/v1
kind: CronJob
metadata:
  name: hearank-ingest
  namespace: hearank
spec:
  schedule: "5 * * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0  # the next hour makes up for it
      activeDeadlineSeconds: 43200
      template:
        metadata:
          labels:
            app.kubernetes.io/name: hearank
            app.kubernetes.io/component: ingest
        spec:
          restartPolicy: Never
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: ingest
              image: hearank:0.1.0
              args: [ingest, --store, /var/lib/hearank, --config, /etc/hearank/hearank.toml]
              resources:
                requests: {cpu: 250m, memory: 1Gi}
                limits: {memory: 8Gi}
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: store, mountPath: /var/lib/hearank}
                - {name: config, mountPath: /etc/hearank, readOnly: true}
                - {name: scratch, mountPath: /tmp}
          volumes:
            - name: store
              persistentVolumeClaim: {claimName: hearank-store}
            - name: config
              configMap: {name: hearank-config}
            - name: scratch
              emptyDir: {}
