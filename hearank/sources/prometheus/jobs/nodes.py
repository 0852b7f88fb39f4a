"""What Kubernetes thought of a node when a job's pods ended, to the minute."""

from collections import defaultdict
from dataclasses import dataclass, field

from hearank.core import Span
from hearank.sources.prometheus.jobs.pods import own_labels
from hearank.sources.prometheus.liveness.catalogue import CONDITIONS, CORDONS
from hearank.sources.prometheus.liveness.pulse import MINUTE, floor_to
from hearank.sources.prometheus.liveness.roster import KUBE_LABELS, grouping
from hearank.sources.prometheus.scope import FILTER, Scope


@dataclass
class Node:
    """The minutes, in epoch seconds, in which it was so."""

    lost: set[float] = field(default_factory=set)  # its kubelet did not answer
    leaving: set[float] = field(default_factory=set)  # its kubelet said that it was not ready, as in a shutdown
    cordoned: set[float] = field(default_factory=set)


Nodes = defaultdict[tuple[str, str], Node]  # by cluster and name


def read_nodes(scope: Scope, span: Span) -> Nodes:
    by = grouping(scope, [*KUBE_LABELS, "status"])
    selectors = (
        scope.beside(CONDITIONS + FILTER, ['condition=~"(?i)Ready"', 'status!="true"']),
        scope.beside(CORDONS + FILTER),
    )
    query = " or ".join(f"max by {by} ({one} == 1)" for one in selectors)
    nodes: Nodes = defaultdict(Node)
    for one in scope.client.steps(query, floor_to(span[0], MINUTE), floor_to(span[1], MINUTE), MINUTE):
        labels = own_labels(scope, one["metric"])
        node = nodes[labels["cluster"], labels.get("node", "")]
        minutes = {"unknown": node.lost, "false": node.leaving}.get(labels.get("status", ""), node.cordoned)
        minutes.update(float(time) for time, _ in one["values"])
    return nodes


def minutes_between(first: float, last: float) -> range:
    return range(-int(-first // 60) * 60, int(last) + 1, 60)
