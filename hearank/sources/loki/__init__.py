"""Kernel logs from Grafana Loki."""
