"""Volcano's extender protocol."""

from datetime import UTC
from typing import Annotated

from fastapi import APIRouter, Request, Response
from msgspec import Struct

from hearank.core.times import now
from hearank.web.bodies import documented, read_body
from hearank.web.context import problems, watcher_of
from hearank.web.pods import FEW_ENOUGH, REJECTION, Advice, NodeName, Pod

router = APIRouter(prefix="/volcano", tags=["extender"], responses=problems(413, 422))
_TO_PERCENT = 10  # Volcano's own plugins score from 0 to 100
_UNSCHEDULABLE = 2


class Task(Struct, rename="pascal"):
    priority: int | None = None
    preemptable: bool = False
    pod: Pod | None = None

    def advice(self, request: Request) -> Advice:
        pod = self.pod or Pod()
        priority = pod.spec.priority if self.priority is None else self.priority
        return Advice.on(request, pod, priority, preemptible=self.preemptable)


class NodeInfo(Struct, rename="pascal"):
    name: NodeName


class PrioritizeRequest(Struct):
    task: Task
    nodes: Annotated[list[NodeInfo], FEW_ENOUGH] | None = None


class PrioritizeResponse(Struct, rename="camel"):
    node_score: dict[str, float]
    error_message: str = ""


class PredicateRequest(Struct):
    task: Task
    node: NodeInfo


class PredicateResponse(Struct):
    status: str = ""
    code: int = 0


@router.post("/prioritize", openapi_extra=documented(PrioritizeRequest, PrioritizeResponse))
async def prioritize_for_volcano(request: Request) -> Response:
    """Score nodes for a task, from 0 to 100 times `volcano_weight`."""
    args = await read_body(request, PrioritizeRequest, watcher_of(request).settings.serve.max_body_mib)
    names, advice = [node.name for node in args.nodes or []], args.task.advice(request)
    scale = float(_TO_PERCENT * advice.settings.volcano_weight)
    scores = dict(zip(names, (advice.scores(names) * scale).tolist(), strict=True))
    return advice.reply(PrioritizeResponse(scores))


@router.post("/predicate", openapi_extra=documented(PredicateRequest, PredicateResponse))
async def predicate(request: Request) -> Response:
    """If filtering is on, keep a new task that prefers safe hosts off a risky one."""
    args = await read_body(request, PredicateRequest, watcher_of(request).settings.serve.max_body_mib)
    advice = args.task.advice(request)
    # Volcano asks about one node at a time, so only the pod's wait can show that every node is being rejected.
    created = args.task.pod.metadata.creation_timestamp if args.task.pod else None
    patient = created and abs(now() - created.replace(tzinfo=created.tzinfo or UTC)) < advice.settings.volcano_patience
    rejected = patient and advice.rejects([args.node.name])[0]
    return advice.reply(PredicateResponse(REJECTION, _UNSCHEDULABLE) if rejected else PredicateResponse())
