# hearank as Volcano's extender. This was written from Volcano's source, and never run against it.
#
# 1. Add the plugin to volcano-scheduler.conf:
#
#      - name: extender
#        arguments:
#          extender.urlPrefix: http://hearank.hearank.svc:8080/volcano
#          extender.prioritizeVerb: prioritize
#          extender.ignorable: true
#          # With serve.extender.filter, and only from Volcano 1.10: earlier ones cannot read a rejection.
#          # extender.predicateVerb: predicate
#
#    Tasks are classed as pods are. Volcano calls every task preemptable, so that is ignored: a pod prefers risky hosts
#    if it has the label or annotation `volcano.sh/preemptable: "true"`, unless its priority is high.
#
# 2. Volcano can present neither a token nor a certificate. So install the chart with server.tokenSecret="" and
#    config.serve.allow_unauthenticated=true, and apply this policy to keep others from the list. Add Prometheus's
#    namespace if it scrapes the server. A network plugin that enforces no policies leaves the server open to every pod.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: hearank, namespace: hearank}
spec:
  podSelector: {}
  ingress:
    - from:
        - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: volcano-system}}
