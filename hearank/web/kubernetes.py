"""kube-scheduler's extender protocol, with node names or with whole Node objects."""

from itertools import compress
from typing import Annotated

import numpy as np
from fastapi import APIRouter, Request, Response
from msgspec import Raw, Struct, json

from hearank.schedulers.scoring import BEST, Levels
from hearank.web.bodies import decode, documented, read_body
from hearank.web.context import problems, watcher_of
from hearank.web.pods import FEW_ENOUGH, REJECTION, Advice, NodeName, Pod

router = APIRouter(prefix="/kubernetes", tags=["extender"], responses=problems(413, 422))
_ENTRY_START = '{"Host":"'
_BETWEEN_NAMES = np.array([f'","Score":{level}}},{_ENTRY_START}' for level in range(BEST + 1)], dtype=object)


class NodeMetadata(Struct):
    name: NodeName


class Node(Struct):
    metadata: NodeMetadata


class NodeList(Struct):
    items: Annotated[list[Raw], FEW_ENOUGH] | None = None  # left as they came, since the filter sends them back


class ExtenderArgs(Struct, rename="pascal"):
    pod: Pod
    nodes: NodeList | None = None
    node_names: Annotated[list[NodeName], FEW_ENOUGH] | None = None

    def items(self) -> list[Raw]:
        return (self.nodes.items if self.nodes else None) or []

    def names(self) -> list[str]:
        if self.nodes is None:
            return self.node_names or []
        return [decode(item, Node).metadata.name for item in self.items()]


class HostPriority(Struct, rename="pascal"):
    host: str
    score: int


class FilterResult(Struct, rename="pascal"):
    nodes: NodeList | None
    node_names: list[str]
    failed_nodes: dict[str, str]


@router.post("/prioritize", openapi_extra=documented(ExtenderArgs, list[HostPriority]))
async def prioritize(request: Request) -> Response:
    """Score nodes from 0 to 10 for a pod. 5 is neutral."""
    args, advice = await _read(request)
    names = args.names()
    return advice.reply(_priority_list(names, advice.scores(names)))


@router.post("/filter", openapi_extra=documented(ExtenderArgs, FilterResult))
async def filter_nodes(request: Request) -> Response:
    """If filtering is on, keep a pod that prefers safe hosts off risky ones. It never rejects every node."""
    args, advice = await _read(request)
    names = args.names()
    rejected = advice.rejects(names)
    if all(rejected):
        rejected = [False] * len(names)
    passed = [not flag for flag in rejected]
    nodes = NodeList(list(compress(args.items(), passed))) if args.nodes else None
    failed = dict.fromkeys(compress(names, rejected), REJECTION)
    return advice.reply(FilterResult(nodes, list(compress(names, passed)), failed))


async def _read(request: Request) -> tuple[ExtenderArgs, Advice]:
    args = await read_body(request, ExtenderArgs, watcher_of(request).settings.serve.max_body_mib)
    return args, Advice.on(request, args.pod, args.pod.spec.priority)


def _priority_list(names: list[str], scores: Levels) -> bytes:
    """The JSON of a `list[HostPriority]`. Joining text is several times faster than making an object for each node."""
    joined = "".join(names)
    if not names or len(json.encode(joined)) != len(joined) + 2:  # some name is not plain, and needs escaping
        return json.encode(list(map(HostPriority, names, scores.tolist())))
    pieces = [""] * (2 * len(names))
    pieces[::2], pieces[1::2] = names, _BETWEEN_NAMES[scores].tolist()
    pieces[0], pieces[-1] = f"[{_ENTRY_START}{pieces[0]}", pieces[-1].removesuffix(f",{_ENTRY_START}") + "]"
    return "".join(pieces).encode()
