"""Volcano: its extender. It reads the marks that Kubernetes's nodes have."""
