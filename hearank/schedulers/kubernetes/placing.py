"""Which nodes are free for a job, and how a pod asks for the chosen ones."""

from collections.abc import Sequence
from typing import Any

import msgspec

from hearank.schedulers.kubernetes.api import Node, NodeApi
from hearank.schedulers.pods import PodSpec


def free_nodes(api: NodeApi) -> list[str]:
    """Those that are ready and not cordoned, and on which no pod holds a GPU. A site's own taints are not weighed."""
    specs = (pod["spec"] for pod in api.live_pods())
    busy = {spec["nodeName"] for spec in specs if msgspec.convert(spec, PodSpec).has_gpus}
    return sorted({node["metadata"]["name"] for node in api.nodes() if _is_open(node)} - busy)


def pod_affinity(nodes: Sequence[str]) -> dict[str, Any]:
    """For a pod's spec. A node's name may differ from its hostname label, and a field can match only one value."""
    terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]} for node in sorted(nodes)]
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
    return {"affinity": {"nodeAffinity": required}}


def _is_open(node: Node) -> bool:
    conditions = node.get("status", {}).get("conditions", [])
    is_ready = any(one["type"] == "Ready" and one["status"] == "True" for one in conditions)
    return is_ready and not node.get("spec", {}).get("unschedulable")
