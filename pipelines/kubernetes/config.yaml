apiVersion: v1
kind: ConfigMap
metadata:
  name: hearank-config
  namespace: hearank
data:
  hearank.toml: |
    [prometheus]
    url = "http://prometheus.monitoring.svc:9090"  # put your own here

    [serve]
    host = "0.0.0.0"
    # From the Secret hearank-tls. kube-scheduler can present a certificate, but no token.
    tls_cert_file = "/etc/hearank-tls/tls.crt"
    tls_key_file = "/etc/hearank-tls/tls.key"
    client_ca_file = "/etc/hearank-tls/ca.crt"

    [sync.kubernetes]
    # Read what `hearank sync kubernetes` would change, then turn this on.
    after_run = false
    after_refresh = false
