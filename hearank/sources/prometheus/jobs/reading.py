"""Attempts for an ingest, and one job's for a person who asks.

Each hour of the clock is judged alone, from a look at the same stretch of samples whichever window holds it. So pulls
that overlap, in any order, give the same attempts.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial

import polars as pl

from hearank.core import HOUR, Diagnostic, Span, Subject, floor_hour, some_of
from hearank.domain.attempts import ATTEMPTS, POD_GONE
from hearank.domain.hostlist import fold_hostlist
from hearank.domain.liveness import Memory
from hearank.domain.monitoring import Batch
from hearank.settings.prometheus import ServerSettings
from hearank.sources.connection import TooLargeError
from hearank.sources.prometheus.client import Client, point_frame
from hearank.sources.prometheus.jobs.attempts import SETTLING, TEARDOWN, Attempt, attempts_of, runs_of
from hearank.sources.prometheus.jobs.deletions import DELETED, News, read_news, with_cause
from hearank.sources.prometheus.jobs.gangs import Gang
from hearank.sources.prometheus.jobs.nodes import Nodes, read_nodes
from hearank.sources.prometheus.jobs.pods import Look, Pod, Queries, read_held_nodes, read_looks
from hearank.sources.prometheus.liveness.roster import Roster, read_roster
from hearank.sources.prometheus.refusals import unless_refused
from hearank.sources.prometheus.scope import Names, Scope
from hearank.sources.prometheus.windows import Window

_BEFORE = timedelta(seconds=TEARDOWN, minutes=5)  # the first end that a look judges
_LOOK = _BEFORE + HOUR + timedelta(seconds=SETTLING)
_LATELY = 3 * HOUR  # which reaches back to what an hourly ingest has stored
_PODS_A_READ = 50_000  # summed over its hours

Found = tuple[Gang, Attempt]


def with_jobs(batch: Batch, window: Window, memory: Memory) -> Batch:
    """Add the attempts that were settled by each whole hour of the window."""
    hours = window.span[0] + HOUR, floor_hour(window.span[1])
    if hours[0] > hours[1]:
        return batch
    missed = Diagnostic("jobs.unread", "warning", Subject("source", window.server.key), "The pods of {} were not read.")
    with Client(window.server) as client:
        return unless_refused(partial(_with_attempts, batch, client, window, hours, memory), batch, client, missed)


def _with_attempts(batch: Batch, client: Client, window: Window, hours: Span, memory: Memory) -> Batch:
    scope = Scope(client, window.span, names=Names([], []))
    if not (found := [one for piece in _pieces(scope, hours) for one in _settled(scope, *piece)]):
        return batch
    roster = roster_of(client, (window.span[0] - _LOOK, window.span[1]), memory)
    diagnostics = batch.diagnostics
    if strangers := {
        attempt.pods[0].labels["node"] for _, attempt in found if not is_on_gpu_hosts(roster, attempt.pods)
    }:
        diagnostics += (unmatched(window.server, strangers),)
    return replace(batch, attempts=_as_rows(found, roster, window.server), diagnostics=diagnostics)


def find_job(server: ServerSettings, job: str, at: datetime) -> pl.DataFrame:
    """The attempts of `NAMESPACE/NAME`, or of a name in any namespace, that ended lately. One that runs has no end."""
    (namespace, _, name), at = job.rpartition("/"), at.replace(microsecond=0)
    span = at - (length := _BEFORE + _LATELY), at
    choices = [[f"{label}={json.dumps(namespace)}"] for label in ("exported_namespace", "namespace")]
    with Client(server) as client:
        scope = Scope(client, span, names=Names([], []))

        def read(matchers: list[str]) -> list[Found] | None:
            if not (pods := point_frame(client.instant(Queries(scope, length, matchers).count(), at))["value"].sum()):
                return None
            look = read_looks(scope, (at, at), length, float(pods), matchers)[at.timestamp()]
            attempts = _attempts(look, read_nodes(scope, span), read_news(scope, span), (at - _LATELY).timestamp())
            return [(gang, one) for gang, one in attempts if gang.name == name and namespace in ("", gang.namespace)]

        found = next((some for some in map(read, choices if namespace else [[]]) if some is not None), None)
        if namespace and any(attempt.state == POD_GONE for _, attempt in found or ()):
            found = read([])  # another namespace's pod may have taken its node
        if not found:
            return ATTEMPTS.to_frame()
        return _as_rows(_without_leftovers(found), roster_of(client, span, Memory()), server)


def busy_hosts(server: ServerSettings, at: datetime) -> list[str] | None:
    """Those on which a pod holds GPUs. None if the server knows no pods."""
    at = at.replace(microsecond=0)
    with Client(server) as client:
        if not (nodes := read_held_nodes(Scope(client, (at - HOUR, at), names=Names([], [])), at)):
            return None if nodes is None else []
        roster = roster_of(client, (at - HOUR, at), Memory())
    return [roster.host(cluster.lower(), [node]) or node for cluster, node in nodes]


def roster_of(client: Client, span: Span, memory: Memory) -> Roster:
    return read_roster(Scope(client, span), span, memory.spells(span)["host"], for_pods=True)


def is_on_gpu_hosts(roster: Roster, pods: list[Pod]) -> bool:
    """One is enough. The others may have lost their exporters."""
    return any(_host(roster, pod) for pod in pods)


def unmatched(server: ServerSettings, nodes: set[str]) -> Diagnostic:
    message = f"Pods ask for GPUs on nodes that are no known GPU host ({some_of(sorted(nodes), 3)}), and are left out."
    remedy = "If they should count, give the GPU exporter's series a `node` label with the node's name."
    return Diagnostic(
        "jobs.hosts-unmatched", "info" if server.match else "warning", Subject("source", server.key), message, remedy
    )


def _pieces(scope: Scope, hours: Span) -> Iterator[tuple[Span, float]]:
    """The hours that have jobs, a few at a time, and the most pods in one. A server with none is asked no more."""
    try:
        counts = point_frame(scope.client.steps(Queries(scope, _LOOK).count(), *hours, HOUR))
    except TooLargeError:
        counts = pl.select(time=pl.datetime_range(*hours, HOUR), value=_PODS_A_READ)
    pieces = counts.group_by(pl.col("value").cum_sum() // _PODS_A_READ, maintain_order=True)
    for _, piece in pieces:
        yield (piece["time"][0], piece["time"][-1]), max(piece["value"])


def _settled(scope: Scope, hours: Span, pods: float) -> Iterator[Found]:
    span = hours[0] - _LOOK, hours[1]
    nodes, news = read_nodes(scope, span), read_news(scope, span)
    for time, look in read_looks(scope, hours, _LOOK, pods).items():
        last = time - SETTLING
        yield from (one for one in _attempts(look, nodes, news, last - 3600) if one[1].end and one[1].end <= last)


def _attempts(look: Look, nodes: Nodes, news: News, since: float) -> Iterator[Found]:
    pods_on = defaultdict[str, dict[str, list[Pod]]](dict)
    for pod in look.pods.values():
        pods_on[pod.labels.get("cluster", "")].setdefault(pod.labels.get("node", ""), []).append(pod)
    for gang, pods in look.gangs().items():
        heard, has_starts = look.heard.get(gang.cluster, 0), gang.cluster in look.dating_containers
        runs = [
            run
            for pod in pods
            for run in runs_of(pod, nodes[gang.cluster, pod.labels["node"]], heard, by_container=has_starts)
        ]
        for one in attempts_of(runs, since):
            yield gang, with_cause(one, gang, runs, news, pods_on[gang.cluster]) if one.state in DELETED else one


def _without_leftovers(found: list[Found]) -> list[Found]:
    """Pods that hang on after their gang has stopped are no new attempt. The store does this for an ingest."""
    return [
        (gang, one)
        for number, (gang, one) in enumerate(found)
        if not any(own == gang and one.start < (earlier.end or 0) for own, earlier in found[:number])
    ]


def _as_rows(found: list[Found], roster: Roster, server: ServerSettings) -> pl.DataFrame:
    def hosts(gang: Gang, pods: list[Pod]) -> set[str]:
        cluster = gang.cluster or server.cluster
        prefix = f"{cluster}/" if server.qualify_hosts and cluster else ""
        return {_host(roster, pod) or prefix + pod.labels["node"] for pod in pods}

    rows = [
        {
            "cluster": gang.cluster or server.cluster,
            "job": gang.job,
            "hosts": fold_hostlist(hosts(gang, attempt.pods)),
            "start": _time(attempt.start),
            "end": attempt.end and _time(attempt.end),
            "state": attempt.state,
            "failed_host": min(lost) if len(lost := hosts(gang, list(attempt.lost))) == 1 else None,
            "gpus": round(sum(sum(pod.gpus.values()) for pod in attempt.pods)),
            "user": gang.namespace,
            "name": gang.base_name,
        }
        for gang, attempt in found
        if is_on_gpu_hosts(roster, attempt.pods)
    ]
    return pl.DataFrame(rows, ATTEMPTS)


def _host(roster: Roster, pod: Pod) -> str | None:
    return roster.host(pod.labels["cluster"].lower(), [pod.labels["node"]])


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(int(seconds), UTC)
