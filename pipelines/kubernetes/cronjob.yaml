# The nightly job, which begins with an ingest. For a first list at once:
#   kubectl -n hearank create job first --from=cronjob/hearank-run
apiVersion: batch/v1
kind: CronJob
metadata:
  name: hearank-run
  namespace: hearank
spec:
  schedule: "30 2 * * *"
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 79200  # a missed night is made up until shortly before the next
  jobTemplate:
    spec:
      backoffLimit: 2  # a run is safe to repeat
      activeDeadlineSeconds: 43200
      template:
        metadata:
          labels:
            app.kubernetes.io/name: hearank
            app.kubernetes.io/component: nightly
        spec:
          restartPolicy: Never
          serviceAccountName: hearank  # used only if sync.kubernetes.after_run is on
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: run
              image: hearank:0.1.0
              args: [run, --verbose, --store, /var/lib/hearank, --config, /etc/hearank/hearank.toml]
              resources:
                requests: {cpu: "2", memory: 2Gi}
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
