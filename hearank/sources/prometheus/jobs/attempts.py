"""A gang's pods made into attempts. One lasts from the start of the last of its pods to the end of the first.

So all that an attempt needs is near its end, however long it ran. Times are in epoch seconds.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from hearank.sources.prometheus.jobs.nodes import Node, minutes_between
from hearank.sources.prometheus.jobs.pods import Pod

SETTLING = 15 * 60  # after its end, in which an attempt's cause may still show
TEARDOWN = 30 * 60  # for which the rest of a gang may wait for a dead peer
_GONE_AFTER = 3 * 60  # without a sample, while other pods have some
_NODE_LAG = 3 * 60  # between a node's death and Kubernetes' verdict, or its return and its pods' failure
_SCRAPE, _UNSEEN = 30, 90  # how late a deletion may be seen, and how long a pod may outlive its `seen`

_SHUTDOWN = {"shutdown", "terminationbykubelet"}
_PUT_OUT = {"evicted", "preemptionbyscheduler", "evictionbyevictionapi", "deletionbytaintmanager", "deletionbypodgc"}
_DEATHS = ("OUT_OF_MEMORY", "FAILED")


@dataclass(frozen=True, eq=False)
class Run:
    """Of a pod's container, which may be started again in place."""

    pod: Pod
    node: Node
    start: float
    end: float = math.inf
    state: str = "RUNNING"
    known_by: float = math.inf  # a deletion had happened by then
    is_last: bool = True


class Attempt(NamedTuple):
    pods: list[Pod]  # that have GPUs
    start: float
    end: float | None
    state: str
    lost: Sequence[Pod] = ()  # those whose nodes died


def runs_of(pod: Pod, node: Node, heard: float, *, by_container: bool) -> Iterator[Run]:
    """`heard` is the last sample of any pod. Unless the server has starts `by_container`, the pod's own has to do."""
    own = sorted(name for name in pod.starts if name in pod.gpus or not pod.gpus)
    container = max(own, key=lambda name: len(pod.starts[name]), default=min(pod.gpus, default=""))
    starts = sorted(filter((0.0).__lt__, pod.starts.get(container, ()) if by_container else [pod.started or 0.0]))
    for start, following in pairwise(starts):
        state = "OUT_OF_MEMORY" if pod.restarted_for_memory else "FAILED"
        yield Run(pod, node, start, following - 1, state, is_last=False)
    if starts and ("unexpectedadmissionerror" not in pod.reasons or by_container):
        yield Run(pod, node, starts[-1], *_ending(pod, container, starts[-1], heard))


def _ending(pod: Pod, container: str, start: float, heard: float) -> tuple[float, str, float]:
    completed = pod.completed if pod.completed and pod.completed >= start else None
    seen = max(start, pod.seen or start)
    said = {word: count for (of, word), count in pod.endings.items() if not of or (of == container and completed)}
    # A deleted pod is killed, and so fails too. Only an ending that showed in an earlier scrape is its own, or one
    # that no deletion causes.
    own = {word for word, count in said.items() if count > pod.samples_deleted or word == "oomkilled"}
    if own:
        end, known_by = completed or seen, completed or seen + _UNSEEN
    elif pod.deleted:
        end = known_by = max(start, min(pod.deleted, completed or math.inf))
    elif seen < heard - _GONE_AFTER:
        end, known_by = seen, seen + _UNSEEN
    else:
        return math.inf, "RUNNING", math.inf
    if pod.reasons & (_SHUTDOWN | _PUT_OUT):
        return end, "PREEMPTED", known_by
    if "succeeded" in own or own == {"completed"}:
        return end, "COMPLETED", known_by
    return end, "OUT_OF_MEMORY" if "oomkilled" in own else "FAILED" if own else "CANCELLED", known_by


def attempts_of(runs: Sequence[Run], since: float) -> Iterator[Attempt]:
    """Those that ended after `since`, and last the one that runs, if any."""
    last = -math.inf
    for first in sorted(runs, key=lambda run: run.end):
        end = first.end
        if end == last or (first.start <= last and end <= last + TEARDOWN):
            continue  # it went down with the attempt before
        members = [run for run in runs if run.start <= end <= run.end]
        start, last = max(run.start for run in members), end
        if end <= since:
            continue
        # A pod stays on a dead node for a while, as the rest of its gang goes on to the next attempt.
        members = [run for run in members if not (start > since and _was_dead(run.node, start, end))] or members
        if pods := [run.pod for run in members if run.pod.gpus]:
            if end == math.inf:
                yield Attempt(pods, start, None, "RUNNING")
            else:
                yield Attempt(pods, start, end, *_verdict(members, end, runs))


def _verdict(members: list[Run], end: float, runs: Sequence[Run]) -> tuple[str, list[Pod]]:
    ended = [run for run in members if run.end <= end + SETTLING]
    deaths = [run for run in ended if run.state in _DEATHS]
    first = {run.state for run in ended if run.end <= end + _UNSEEN}
    if "COMPLETED" in first and not deaths:
        return "COMPLETED", []
    if lost := [run.pod for run in members if run.pod.gpus and _died_with_node(run, end)]:
        return "NODE_FAIL", lost
    died = min((run.end for run in deaths), default=end + _UNSEEN)
    around = minutes_between(end - 60, end + 60)
    for run in ended:
        is_drained = deaths and run.state == "CANCELLED" and run.node.cordoned.intersection(around)
        if run.end <= died + _SCRAPE and (
            run.state == "PREEMPTED" or is_drained or run.node.leaving.intersection(around)
        ):
            return "PREEMPTED", []
    # The rest of a gang fails when one pod is deleted, and is deleted when one fails.
    if deaths and not any(run.state == "CANCELLED" and run.known_by <= died for run in ended):
        earliest = {run.state for run in deaths if run.end <= died + _UNSEEN}
        return min(earliest, key=_DEATHS.index), []
    return "REQUEUED" if any(end < run.start <= end + SETTLING for run in runs) else "CANCELLED", []


def _died_with_node(run: Run, end: float) -> bool:
    """Its node stopped answering while the pod was on it, and no one had been taking that node away."""
    if run.is_last and "nodelost" in run.pod.reasons and run.end <= end + SETTLING:
        return True
    there = (run.pod.seen or run.start) if run.is_last else run.end
    minutes = [one for one in minutes_between(end - _NODE_LAG, min(there, end + _NODE_LAG)) if one in run.node.lost]
    if not minutes or run.pod.reasons & _SHUTDOWN:
        return False
    before = minutes[0]
    while before in run.node.lost and before > end - TEARDOWN:
        before -= 60
    return before not in run.node.cordoned and before not in run.node.leaving


def _was_dead(node: Node, start: float, end: float) -> bool:
    return end < math.inf and start // 60 * 60 in node.lost and end // 60 * 60 in node.lost
