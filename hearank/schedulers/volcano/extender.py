"""Volcano's extender protocol."""

from datetime import UTC
from typing import Annotated

from msgspec import Meta, Struct

from hearank.schedulers.pods import NODE_LIMIT, REJECTION, Adviser, NodeName, Pod
from hearank.schedulers.scoring import Preference

_TO_PERCENT = 10  # Volcano's own plugins score from 0 to 100
_UNSCHEDULABLE = 2
_PREEMPTABLE = "volcano.sh/preemptable"
_TRUE = ("1", "t", "T", "true", "True", "TRUE")  # as Go reads a boolean


class Task(Struct, rename="pascal"):
    priority: int | None = None
    preemptable: bool = False  # Volcano's default is true, so only the pod's own word counts
    pod: Pod | None = None

    def preference(self, adviser: Adviser) -> Preference:
        pod = self.pod or Pod()
        stated = ((pod.metadata.labels or {}) | (pod.metadata.annotations or {})).get(_PREEMPTABLE)
        return adviser.preference(pod, self.priority, preemptible=stated in _TRUE)


class NodeInfo(Struct, rename="pascal"):
    name: NodeName


class PrioritizeRequest(Struct):
    task: Task
    nodes: Annotated[list[NodeInfo], NODE_LIMIT] | None = None


class PrioritizeResponse(Struct, rename="camel"):
    node_score: Annotated[dict[str, float], Meta(description="By node. Higher suits the task better.")]
    error_message: Annotated[str, Meta(description="Always empty.")] = ""


class PredicateRequest(Struct):
    task: Task
    node: NodeInfo


class PredicateResponse(Struct):
    # Volcano 1.8 and 1.9 expect a list here, and later ones a text. Both read null as a pass.
    status: Annotated[str | None, Meta(description="Why the node is rejected. Null if it passes.")] = None
    code: Annotated[int, Meta(description="0 if it passes, and 2 if not.")] = 0


def prioritize_for_volcano(args: PrioritizeRequest, adviser: Adviser) -> PrioritizeResponse:
    """Score nodes for a task, from 0 to 100 times `volcano_weight`."""
    names = [node.name for node in args.nodes or []]
    levels, scale = adviser.scores(names, args.task.preference(adviser)), _TO_PERCENT * adviser.settings.volcano_weight
    return PrioritizeResponse({name: float(level * scale) for name, level in zip(names, levels, strict=True)})


def predicate(args: PredicateRequest, adviser: Adviser) -> PredicateResponse:
    """If filtering is on, keep a new task that prefers safe hosts off a risky one."""
    # Volcano asks about one node at a time, so only the pod's wait can show that every node is being rejected.
    created = args.task.pod.metadata.creation_timestamp if args.task.pod else None
    waited = abs(adviser.now - created.replace(tzinfo=created.tzinfo or UTC)) if created else None
    if waited is None or waited >= adviser.settings.volcano_patience:
        return PredicateResponse()
    rejected = adviser.rejects([args.node.name], args.task.preference(adviser))
    return PredicateResponse(REJECTION, _UNSCHEDULABLE) if rejected else PredicateResponse()
