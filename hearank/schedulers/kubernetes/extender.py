"""kube-scheduler's extender protocol, with node names or with whole Node objects."""

from itertools import compress
from typing import Annotated

from msgspec import Meta, Raw, Struct

from hearank.core.decoding import decode
from hearank.schedulers.pods import NODE_LIMIT, REJECTION, Adviser, NodeName, Pod


class NodeMetadata(Struct):
    name: NodeName


class Node(Struct):
    metadata: NodeMetadata


class NodeList(Struct):
    # Left as they came, since the filter sends them back.
    items: Annotated[Annotated[list[Raw], NODE_LIMIT] | None, Meta(description="Node objects.")] = None


class ExtenderArgs(Struct, rename="pascal"):
    pod: Pod
    nodes: NodeList | None = None
    node_names: Annotated[list[NodeName], NODE_LIMIT] | None = None

    def items(self) -> list[Raw]:
        return (self.nodes.items if self.nodes else None) or []

    def names(self) -> list[str]:
        if self.nodes is None:
            return self.node_names or []
        return [decode(item, Node).metadata.name for item in self.items()]


class HostPriority(Struct, rename="pascal", gc=False):  # thousands are made for each request
    host: Annotated[str, Meta(description="The node's name.")]
    score: Annotated[int, Meta(description="From 0 to 10. Higher suits the pod better.")]


class FilterResult(Struct, rename="pascal"):
    nodes: Annotated[NodeList | None, Meta(description="Those that pass, if whole Node objects were sent.")]
    node_names: Annotated[list[str], Meta(description="The names of those that pass.")]
    failed_nodes: Annotated[dict[str, str], Meta(description="The others, each with the reason.")]


def prioritize(args: ExtenderArgs, adviser: Adviser) -> list[HostPriority]:
    """Score nodes from 0 to 10 for a pod. 5 is neutral."""
    names = args.names()
    return list(map(HostPriority, names, adviser.scores(names, adviser.preference(args.pod))))


def filter_nodes(args: ExtenderArgs, adviser: Adviser) -> FilterResult:
    """If filtering is on, keep a pod that prefers safe hosts off risky ones. It never rejects every node."""
    names = args.names()
    rejected = adviser.rejects(names, adviser.preference(args.pod))
    if rejected.issuperset(names):
        rejected = set()
    passed = [name not in rejected for name in names]
    nodes = NodeList(list(compress(args.items(), passed))) if args.nodes else None
    return FilterResult(nodes, list(compress(names, passed)), {name: REJECTION for name in names if name in rejected})
