"""Kubernetes jobs, from what kube-state-metrics publishes of their pods."""
