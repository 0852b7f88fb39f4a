"""Kubernetes: labels and taints on nodes, and kube-scheduler's extender."""
