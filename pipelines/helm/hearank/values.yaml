# The chart needs Helm 3.17 or later.
# docs/how-to/running-unattended.md installs it. A key that is not known, here or under `config`, is refused, but a
# value out of range shows only in the pods' logs. `--set` makes text of a decimal: use a file, or `--set-json`.
#
# A change of settings restarts the pods. A changed Secret does not, so restart the server after renewing one.
# Releases can share a namespace, but let only one of them mark nodes. One named `east` calls its objects `hearank-east`.
# The chart links to three files outside its folder, and Helm says so each time. To move it, use `helm package`.

image:
  repository: hearank  # build pipelines/Dockerfile, and push it where your nodes can pull it
  tag: ""              # by default, the chart's appVersion
  pullSecrets: []      # names of existing Secrets

# hearank's own settings, as in docs/reference/settings.md. Name at least one source:
#   config:
#     prometheus:
#       url: http://prometheus.monitoring.svc:9090
#       bearer_token_file: /etc/hearank-secrets/prometheus-reader/token
config: {}

# More settings as TOML, added as it stands: --set-file configText=hearank.toml takes what `hearank init` wrote.
# It is checked only as TOML, and may not repeat a table of `config`.
# Helm forgets the order of keys, so incidents.ticket_rules and impact.jobs go here once they have two entries.
configText: ""

# Files to put beside the settings, each name with its text, such as the policy.toml that incidents.policy names.
files: {}

# The store. It needs locks that work, or two writers can corrupt it: on NFS, use version 4, without `nolock` or
# `local_lock`. Object stores that are mounted as folders have none.
# `helm uninstall` leaves the claim, and a new release of the same name takes it up. Deleting the namespace takes it,
# and so does `kubectl delete -f` on what `helm template` wrote, unless it is an existingClaim.
storage:
  existingClaim: ""          # if empty, one is made of this size and class
  size: 20Gi
  className: ""              # by default, the cluster's
  accessMode: ReadWriteOnce  # which keeps the release's pods on one node; ReadWriteMany lets them spread, but see podSecurityContext

# What ingests, trains and ranks.
jobs:
  # schedule: one pod that stays. It makes the first list at once, and then refreshes it. config.schedule has its times.
  # cron: the two CronJobs below, and no refreshes. A missed night is made up within 22 hours.
  mode: schedule
  cron:
    nightly: "30 2 * * *"  # UTC
    ingest: "5 * * * *"    # "" if no source is pulled
  secrets: []  # existing Secrets with credentials, each mounted at /etc/hearank-secrets/NAME
  volumes: []  # more of them, such as a syslog folder or a place for backups
  volumeMounts: []
  serviceAccountAnnotations: {}  # for a cloud's workload identity
  resources:
    requests: {cpu: "2", memory: 2Gi}
    limits: {memory: 8Gi}

# `hearank serve`: the API, the report, the extenders and the metrics. It needs a token or client certificates.
# Name an ingress or a sign-on proxy in config.serve.proxy.
server:
  replicas: 1                 # on several nodes, they need a ReadWriteMany store
  tokenSecret: hearank-token  # an existing Secret with the key `token`; "" for none
  writeTokenSecret: ""        # another, whose `token` may make changes. The server then mounts the store for writing
  tlsSecret: ""               # an existing Secret with tls.crt, tls.key and ca.crt, which turns on HTTPS
  clientCertificates: false   # every caller needs one that ca.crt signed, which is kube-scheduler's way in
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 4Gi}

# Marking nodes with their tier. Beyond `none` it needs Kubernetes 1.30, for the policy that refuses any other change.
#   none: hearank only advises, and has no rights in the cluster.
#   manual: it has the rights, so that you can run `hearank sync kubernetes` in the jobs' pod.
#   automatic: every run and refresh applies a sync.
nodeSync: none

monitoring:
  prometheusOperator: false  # a ServiceMonitor, and a PrometheusRule with the alerts. Their links go to
                             # config.report.url: set it to where people open the page
  labels: {}                 # on both. kube-prometheus-stack passes over them without {release: ITS_RELEASE_NAME}
  clientSecret: ""           # with server.clientCertificates: an existing Secret with Prometheus's tls.crt and tls.key
  grafanaDashboard: false    # a ConfigMap for Grafana's sidecar

# For every pod. Each meets the `restricted` Pod Security Standard, and has a read-only root.
nodeSelector: {}
tolerations: []
# In place of {runAsUser: 10001, fsGroup: 10001}. Many drivers apply no fsGroup to a ReadWriteMany volume, so name a user
# or a group that may write to it: {runAsUser: 2000, runAsGroup: 2000}. Where the cluster picks the user, as OpenShift
# does, give {runAsNonRoot: true}.
podSecurityContext: {}
