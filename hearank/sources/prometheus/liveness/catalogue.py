"""What node-exporter and kube-state-metrics publish of a host."""

BOOT_TIME, UNAME = "node_boot_time_seconds", "node_uname_info"
CORDONS, CONDITIONS, TAINTS = "kube_node_spec_unschedulable", "kube_node_status_condition", "kube_node_spec_taint"
NODE_MARKS = (CORDONS, CONDITIONS, TAINTS)
NODE_INFO = "kube_node_info"
NODE_METRICS = (BOOT_TIME, UNAME, *NODE_MARKS, NODE_INFO)
