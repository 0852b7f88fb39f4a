"""A network's layout, as Slurm or Kubernetes gives it."""

from hearank.sources.topology.network import Network
from hearank.sources.topology.reading import read_topology

__all__ = ["Network", "read_topology"]
