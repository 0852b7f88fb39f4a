"""One span's degraded cards and links, read alike by a poll and by an ingest."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

import msgspec
import polars as pl

from hearank.core import HOUR, Diagnostic, SourceError, Span, Subject, unread_spans
from hearank.core.spans import cut_span
from hearank.domain.degradation import PART, READINGS, STEP
from hearank.domain.liveness import Memory
from hearank.domain.monitoring import Batch
from hearank.sources.prometheus.degradation import rule
from hearank.sources.prometheus.degradation.links import read_links
from hearank.sources.prometheus.degradation.queries import SCREEN, SUSPECTS, can_judge, read_cards, read_suspects
from hearank.sources.prometheus.liveness.pulse import floor_to
from hearank.sources.prometheus.liveness.roster import Roster
from hearank.sources.prometheus.scope import Scope

_UNDER_WAY = timedelta(seconds=20)  # a scrape's samples bear the time at which it began
_HOST_HOURS_A_READ = 2000
_TIME = pl.col("time")

Part = tuple[str, ...]


class Watch(msgspec.Struct, frozen=True):
    """The span that polls have judged without a break, and the suspects of its last screen."""

    span: Span
    suspects: list[str] | None = None


def with_degradation(batch: Batch, scope: Scope, roster: Roster, memory: Memory, watch: Watch | None) -> Batch:
    """An ingest's part. It leaves out what polls have judged, which would cost the server as much again."""
    spans = filter(_has_step, unread_spans(batch.span, [watch.span] if watch else []))
    found = [READINGS.to_frame(), *(_read(scope, roster, span, memory)[0] for span in spans)]
    return replace(batch, degradation=pl.concat(found), judges_cards=can_judge(scope))


def watch_over(
    batch: Batch, scope: Scope, roster: Roster, memory: Memory, watch: Watch | None
) -> tuple[Batch, Watch | None]:
    """A poll's part. It goes on from the last poll's, and asks nothing until another step has come."""
    start, end = batch.span
    last = watch if watch and start <= watch.span[1] <= end + STEP else Watch((start, start))
    if not _has_step((last.span[1], end)):
        return batch, watch
    try:
        found, suspects = _read(scope, roster, (last.span[1], end), memory, last.suspects)
    except SourceError as error:
        # These are a poll's heaviest queries, and must not cost it its failures.
        message = f"This refresh could not look for slow cards and links, so that is left to the ingest. {error}"
        said = Diagnostic("slow.not-polled", "warning", Subject("source", scope.server.key), message)
        return replace(batch, diagnostics=(*batch.diagnostics, said)), Watch((end, end))
    return replace(batch, degradation=found), Watch((last.span[0], end), suspects)


def _read(
    scope: Scope, roster: Roster, span: Span, memory: Memory, suspects: list[str] | None = None
) -> tuple[pl.DataFrame, list[str]]:
    """The `READINGS`, and the suspects of the last screen. Given those of the span before, it repeats no screen."""
    first, last = _steps(span)
    screened = _screened(scope, roster, first, last, suspects)
    known = memory.degraded(first)
    own = known.filter(pl.col("link").is_in(["", rule.PCIE]))
    degraded = {tuple(row[key] for key in PART): row for row in own.iter_rows(named=True)}
    scope.naming.prefer(own["host"])
    hours = max(1, _HOST_HOURS_A_READ // (1 + screened["host"].n_unique() + len(degraded)))
    found: list[dict[str, Any]] = []
    for start, end in cut_span((first, last + STEP), hours * HOUR):
        watched = screened.filter(_TIME.is_between(start - SCREEN, end, "none"))
        if hosts := {*watched["host"], *(row["host"] for row in degraded.values())}:
            cards = read_cards(scope, roster.labels, hosts, (start - rule.CONTEXT, end - STEP))
            verdicts = rule.judge(cards, pl.DataFrame(list(degraded.values()), READINGS)).filter(start <= _TIME)
            found += _news(verdicts, set(watched.rows()), degraded)
    latest = screened.filter(time=floor_to(last, SCREEN))["host"].unique().sort().to_list()
    return pl.concat([pl.DataFrame(found, READINGS), read_links(scope, (first, last), known, roster)]), latest


def _steps(span: Span) -> Span:
    """The first and the last. Spans that touch share none."""
    return floor_to(span[0] - _UNDER_WAY, STEP) + STEP, floor_to(span[1] - _UNDER_WAY, STEP)


def _has_step(span: Span) -> bool:
    first, last = _steps(span)
    return first <= last


def _screened(
    scope: Scope, roster: Roster, first: datetime, last: datetime, suspects: list[str] | None
) -> pl.DataFrame:
    start, known = floor_to(first, SCREEN), SUSPECTS.to_frame()
    if suspects is not None and start < first:
        known, start = pl.DataFrame([(host, start) for host in suspects], SUSPECTS, orient="row"), start + SCREEN
    return (
        pl.concat([known, read_suspects(scope, (start, floor_to(last, SCREEN)), roster.slot)])
        if start <= last
        else known
    )


def _news(
    verdicts: pl.DataFrame, watched: set[tuple[Any, ...]], degraded: dict[Part, dict[str, Any]]
) -> Iterator[dict[str, Any]]:
    """The verdicts that are kept. This keeps `degraded` up to date."""
    of_interest = pl.col("cause").is_not_null().any().over(PART) | pl.col("host").is_in([key[0] for key in degraded])
    for row in verdicts.filter(of_interest).sort("time", *PART).iter_rows(named=True):
        part = tuple(row[key] for key in PART)
        if row["cause"] and (part in degraded or (row["host"], floor_to(row["time"], SCREEN)) in watched):
            degraded[part] = row
            yield row
        elif not row["cause"] and part in degraded and rule.has_recovered(row, degraded[part]):
            del degraded[part]
            yield row
