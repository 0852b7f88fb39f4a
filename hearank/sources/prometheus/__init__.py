"""GPU exporters' metrics, read from Prometheus or from a server that speaks its query API."""

from hearank.sources.prometheus.client import query_range

__all__ = ["query_range"]
