# Refreshes the current list every minute. Until the nightly job has made the store, it exits and is started again.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hearank-refresh
  namespace: hearank
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: hearank
      app.kubernetes.io/component: refresh
  template:
    metadata:
      labels: *labels
    spec:
      serviceAccountName: hearank  # used only if sync.kubernetes.after_refresh is on
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: refresh
          image: hearank:0.1.0
          args: [refresh, --every, 1m, --quiet, --store, /var/lib/hearank, --config, /etc/hearank/hearank.toml]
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
