"""Cordons, conditions and taints of nodes, from kube-state-metrics, to the minute."""

from collections.abc import Iterator
from datetime import UTC, datetime

import polars as pl

from hearank.core import Span
from hearank.domain.liveness import CONDITION, CORDON, ENDS, FACTS, TAINT
from hearank.sources.prometheus.client import Series
from hearank.sources.prometheus.liveness.catalogue import CONDITIONS, CORDONS, NODE_MARKS, TAINTS
from hearank.sources.prometheus.liveness.pulse import MINUTE, floor_to
from hearank.sources.prometheus.liveness.roster import KUBE_LABELS, Roster, grouping, machines, own_name
from hearank.sources.prometheus.scope import FILTER, Scope

_GOOD = ".*(Ready|Healthy)"  # conditions that are true while all is well. Any other is true of a problem
# Most taints only reserve a pool, and are on all of its nodes for good.
_TELLING = (
    "(?i).*(node.kubernetes.io/|nvsentinel|error|fault|fail|unhealthy|xid|quarantine|repair|mainten|drain|cordon"
    "|reboot|upgrad|delet|disrupt|terminat|shutdown|preempt|rebalanc|spot-itn).*"
)
_SELECTED: tuple[tuple[str, list[str]], ...] = (
    (CORDONS, []),
    (CONDITIONS, [f'condition=~"{_GOOD}"', 'status!="true"']),
    (CONDITIONS, [f'condition!~"{_GOOD}"', 'status="true"']),
    (TAINTS, [f'key=~"{_TELLING}"', 'key!~"(?i).*default.*"']),
)
_Mark = tuple[str, str, str | None]  # its signal, host and detail


def read_marks(scope: Scope, roster: Roster, span: Span, stored: pl.DataFrame) -> pl.DataFrame:
    """What began and ended in a span, given the `stored` spells."""
    first, last = floor_to(span[0], MINUTE), floor_to(span[1], MINUTE)
    by = grouping(scope, [*KUBE_LABELS, "condition", "status", "key"])
    selectors = [
        scope.beside(name + FILTER, more) for metric, more in _SELECTED for name in scope.having_beside([metric])
    ]
    if not selectors:
        return FACTS.to_frame()
    series = scope.client.steps(" or ".join(f"max by {by} ({one} == 1)" for one in selectors), first, last, MINUTE)
    minutes: dict[_Mark, set[datetime]] = {}
    clusters: dict[str, str] = {}
    for one, (cluster, names) in zip(series, machines(scope, series, KUBE_LABELS), strict=True):
        if host := roster.host(cluster, names[:1]):
            signal, detail = _kind(one["metric"])
            minutes.setdefault((signal, host, detail), set()).update(times_in([one]))
            clusters[host] = cluster
    stood = standing_before(stored, first).filter(pl.col("signal").is_in([CORDON, CONDITION, TAINT]))
    standing = set(stood.select("signal", "host", "detail").iter_rows())
    whole = (last - first) // MINUTE + 1
    changed = [mark for mark in {*minutes, *standing} if mark not in standing or len(minutes.get(mark, ())) < whole]
    if not changed:
        return FACTS.to_frame()
    heard = minutes_heard(scope, first, last)
    facts = [
        fact
        for mark in changed
        for cluster in [clusters.get(mark[1], roster.cluster(mark[1], own_name(scope, mark[1])))]
        for fact in _edges(mark, mark in standing, minutes.get(mark, set()), heard.get(cluster, heard.get("", set())))
    ]
    return pl.DataFrame(facts, FACTS)


def standing_before(spells: pl.DataFrame, time: datetime) -> pl.DataFrame:
    return spells.filter(pl.col("known") < time, (pl.col("end") >= time).fill_null(True))


def _kind(labels: dict[str, str]) -> tuple[str, str | None]:
    labels = {name.lower(): value for name, value in labels.items()}
    if "condition" in labels:
        return CONDITION, f"{labels['condition']}={labels['status'].capitalize()}"
    return (TAINT, labels["key"]) if "key" in labels else (CORDON, None)


def minutes_heard(scope: Scope, first: datetime, last: datetime) -> dict[str, set[datetime]]:
    """For each cluster, the minutes in which kube-state-metrics answered. In any other, no mark ends."""
    query = f"count by {grouping(scope, [])} ({scope.having_beside(NODE_MARKS)[0]}{FILTER})"
    series = scope.client.steps(scope.beside(query), first, last, MINUTE)
    heard: dict[str, set[datetime]] = {}
    for one, (cluster, _) in zip(series, machines(scope, series, KUBE_LABELS), strict=True):
        heard.setdefault(cluster, set()).update(times_in([one]))
    return heard


def _edges(mark: _Mark, stands: bool, minutes: set[datetime], heard: set[datetime]) -> Iterator[dict[str, object]]:
    signal, host, detail = mark
    for minute in sorted(minutes | heard):
        if stands != (minute in minutes):
            stands = not stands
            edge = {"signal": signal, "since": minute - MINUTE} if stands else {"signal": ENDS[signal]}
            yield {"host": host, "detail": detail, "time": minute, **edge}


def times_in(series: Series) -> Iterator[datetime]:
    return (datetime.fromtimestamp(float(time), UTC) for one in series for time, _ in one["values"])
