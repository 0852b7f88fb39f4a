"""Degraded cards and links. The server names the hosts that are suspect, and only those are read and judged."""
