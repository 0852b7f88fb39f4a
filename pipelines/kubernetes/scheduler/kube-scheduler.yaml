# A file for `kube-scheduler --config`, not for kubectl.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
clientConnection:
  kubeconfig: /etc/kubernetes/scheduler.conf
# By default the scheduler samples a large cluster, and the best node may never be scored.
percentageOfNodesToScore: 100
extenders:
  # A scheduler on the host's network has no cluster DNS. There, put the Service's cluster IP here.
  - urlPrefix: https://hearank.hearank.svc:8080/kubernetes
    prioritizeVerb: prioritize
    # Rejects nothing until serve.extender.filter is on. Remove it to save a call for each pod.
    filterVerb: filter
    # At 1, a preferred affinity or a soft taint outweighs the whole range of scores.
    weight: 5
    nodeCacheCapable: true
    # Pods still schedule while hearank is down.
    ignorable: true
    httpTimeout: 1s
    # No managedResources: they match exact names, and so would hide pods with DRA claims or MIG slices.
    enableHTTPS: true
    tlsConfig:
      serverName: hearank.hearank.svc
      caFile: /etc/kubernetes/hearank/ca.crt
      certFile: /etc/kubernetes/hearank/client.crt
      keyFile: /etc/kubernetes/hearank/client.key
