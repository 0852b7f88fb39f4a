"""Whether Kubernetes still lists a silent host, or has deleted it. Only the silent ones are asked about."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import cache, partial

import polars as pl

from hearank.core import DAY, HOUR, Span
from hearank.domain.liveness import DELETED, ENDS, FACTS, HEARD, LISTED, NODE, SILENT, as_changes, spells
from hearank.sources.prometheus.liveness.catalogue import CONDITIONS, CORDONS
from hearank.sources.prometheus.liveness.marks import minutes_heard, standing_before, times_in
from hearank.sources.prometheus.liveness.pulse import MINUTE, floor_to
from hearank.sources.prometheus.liveness.roster import KUBE_LABELS, Roster, grouping, machines, own_name
from hearank.sources.prometheus.scope import FILTER, Scope

_HOST, _KNOWN, _END = pl.col("host"), pl.col("known"), pl.col("end")


def read_nodes(scope: Scope, roster: Roster, span: Span, stored: pl.DataFrame, news: pl.DataFrame) -> pl.DataFrame:
    """What began and ended in a span, given the `stored` spells and the `news` of silences."""
    if not ((stored.height or news.height) and (metrics := scope.having_beside([CORDONS, CONDITIONS]))):
        return FACTS.to_frame()
    first, last = floor_to(span[0], MINUTE), floor_to(span[1], MINUTE)
    words = standing_before(stored, first).filter(signal=NODE)
    silences = _silences(stored, news).filter((first - HOUR < _END).fill_null(True))
    # An autoscaler leaves thousands. One that was deleted a day ago stays so until it is heard.
    settled = words.filter(first - DAY > _KNOWN, detail=DELETED).join(silences.drop_nulls("end"), "host", "anti")
    stretches: dict[str, list[Span]] = defaultdict(list)
    for host, known, end in silences.join(settled, "host", "anti").select("host", "known", "end").iter_rows():
        stretches[host].append((known, end or last + MINUTE))
    said = dict(words.join(settled, "host", "anti").select("host", "detail").iter_rows())
    hosts = {*stretches, *said}
    listed = _listed(scope, roster, metrics[0], hosts, (first - HOUR, last))
    heard = cache(partial(minutes_heard, scope, first, last))

    def answered(host: str) -> set[datetime]:
        return heard().get(roster.cluster(host, own_name(scope, host)), heard().get("", set()))

    facts = []
    for host in hosts.intersection([*listed, *said]):
        word = said.get(host)
        for time, new in _words(word, (first, last), stretches[host], listed[host], cache(partial(answered, host))):
            edges = (ENDS[NODE], word), (NODE, word := new)
            facts += [{"signal": signal, "host": host, "time": time, "detail": one} for signal, one in edges if one]
    return pl.DataFrame(facts, FACTS)


def _silences(stored: pl.DataFrame, news: pl.DataFrame) -> pl.DataFrame:
    silences = stored.filter(signal=SILENT)
    if news.is_empty():
        return silences
    ends = silences.drop_nulls("end").select("host", signal=pl.lit(HEARD), time="end")
    return spells(
        as_changes(pl.concat([silences.select("host", "signal", time="known"), ends, news], how="diagonal"), "")
    )


def _listed(scope: Scope, roster: Roster, metric: str, hosts: set[str], span: Span) -> dict[str, set[datetime]]:
    """The minutes in which each had a node."""
    query = f"count by {grouping(scope, KUBE_LABELS)} ({metric}{FILTER})"
    listed: dict[str, set[datetime]] = defaultdict(set)
    for among in scope.labelled(KUBE_LABELS, roster.names(hosts) if hosts else [], 1):
        series = scope.client.steps(" or ".join(scope.beside(query, [one]) for one in among), *span, MINUTE)
        for one, (cluster, names) in zip(series, machines(scope, series, KUBE_LABELS), strict=True):
            if host := roster.host(cluster, names[:1]):
                listed[host].update(times_in([one]))
    return listed


def _words(
    word: str | None, span: Span, silences: Sequence[Span], listed: set[datetime], answered: Callable[[], set[datetime]]
) -> Iterator[tuple[datetime, str | None]]:
    """Each change from the `word` that stood. A node is missed only while kube-state-metrics has `answered`."""
    seen = None
    for step in range(-HOUR // MINUTE, (span[1] - span[0]) // MINUTE + 1):
        minute, new = span[0] + step * MINUTE, word
        seen = minute if minute in listed else seen
        if step < 0:
            continue
        if not (began := next((start for start, end in silences if start <= minute < end), None)):
            new = None
        elif seen == minute:
            new = LISTED if minute >= began + HOUR else None
        elif word != DELETED and (word or (seen and seen >= began - HOUR)) and minute in answered():
            new = DELETED
        if new != word:
            yield minute, (word := new)
