# `hearank serve`. It needs the Secret hearank-tls, with tls.crt, tls.key and ca.crt: see docs/schedulers.md.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hearank
  namespace: hearank
spec:
  replicas: 1
  selector:
    matchLabels: &labels
      app.kubernetes.io/name: hearank
      app.kubernetes.io/component: server
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: serve
          image: hearank:0.1.0
          args: [serve, --store, /var/lib/hearank, --config, /etc/hearank/hearank.toml]
          ports:
            - {name: https, containerPort: 8080}
          # The kubelet has no client certificate, so it cannot ask /healthz or /readyz.
          readinessProbe:
            tcpSocket: {port: https}
          livenessProbe:
            tcpSocket: {port: https}
            initialDelaySeconds: 30
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /var/lib/hearank, readOnly: true}
            - {name: config, mountPath: /etc/hearank, readOnly: true}
            - {name: tls, mountPath: /etc/hearank-tls, readOnly: true}
      volumes:
        - name: store
          persistentVolumeClaim: {claimName: hearank-store}
        - name: config
          configMap: {name: hearank-config}
        - name: tls
          secret: {secretName: hearank-tls}
---
apiVersion: v1
kind: Service
metadata:
  name: hearank
  namespace: hearank
spec:
  selector:
    app.kubernetes.io/name: hearank
    app.kubernetes.io/component: server
  ports:
    - {name: https, port: 8080, targetPort: https}
