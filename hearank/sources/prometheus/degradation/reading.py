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
from hearank.sources.prometheus.degradation.links import watch_links
from hearank.sources.prometheus.degradation.queries import (
    SUSPECTS,
    can_judge,
    read_cards,
    read_fleet,
    read_suspects,
    read_unjudged,
    screen_length,
)
from hearank.sources.prometheus.degradation.rule import SCREEN
from hearank.sources.prometheus.liveness.pulse import floor_to
from hearank.sources.prometheus.liveness.roster import Roster
from hearank.sources.prometheus.refusals import unless_refused
from hearank.sources.prometheus.scope import Scope

_UNDER_WAY = timedelta(seconds=20)  # a scrape's samples bear the time at which it began
_HOST_HOURS_A_READ = 2000
_TIME = pl.col("time")

Part = tuple[str, ...]
Usual = float | None


class Watch(msgspec.Struct, frozen=True):
    """The span that polls have judged without a break, and what the next one need not ask again."""

    span: Span
    suspects: list[str] | None = None  # of its last screen
    fleet: list[tuple[datetime, str, Usual, Usual, Usual, Usual]] = []  # its last rows of `rule.FLEET`
    links: list[Part] | None = None  # suspected at its last look, and not yet found


def with_degradation(batch: Batch, scope: Scope, roster: Roster, memory: Memory, watch: Watch | None) -> Batch:
    """An ingest's part. It leaves out what polls have judged, which would cost the server as much again."""

    def judged() -> Batch:
        spans = filter(_has_step, unread_spans(batch.span, [watch.span] if watch else []))
        found = [READINGS.to_frame(), *(_read(scope, roster, span, memory, Watch(span))[0] for span in spans)]
        unjudged = read_unjudged(scope, _steps(batch.span)[1], screen_length(roster.slot))
        return replace(batch, degradation=pl.concat(found), judges_cards=can_judge(scope), unjudged_hosts=unjudged)

    subject = Subject("source", scope.server.key)
    missed = Diagnostic("slow.unjudged", "warning", subject, "The cards and links of {} were not judged.")
    return unless_refused(judged, batch, scope.client, missed)


def watch_over(
    batch: Batch, scope: Scope, roster: Roster, memory: Memory, watch: Watch | None
) -> tuple[Batch, Watch | None]:
    """A poll's part. It goes on from the last poll's, and asks nothing until another step has come."""
    start, end = batch.span
    last = watch if watch and start <= watch.span[1] <= end + STEP else Watch((start, start))
    if not _has_step((last.span[1], end)):
        return batch, watch
    try:
        found, carried_on = _read(scope, roster, (last.span[1], end), memory, last)
    except SourceError as error:
        # These are a poll's heaviest queries, and must not cost it its failures.
        message = f"This refresh could not look for slow cards and links, so that is left to the ingest. {error}"
        said = Diagnostic("slow.not-polled", "warning", Subject("source", scope.server.key), message)
        return replace(batch, diagnostics=(*batch.diagnostics, said)), Watch((end, end))
    return replace(batch, degradation=found), carried_on


def _read(scope: Scope, roster: Roster, span: Span, memory: Memory, before: Watch) -> tuple[pl.DataFrame, Watch]:
    """The `READINGS` of the span that follows a watch, and that watch carried on."""
    (first, last), length = _steps(span), screen_length(roster.slot)
    known = memory.degraded(first)
    own = known.filter(pl.col("link").is_in(["", rule.PCIE]))
    degraded = {tuple(row[key] for key in PART): row for row in own.iter_rows(named=True)}
    scope.naming.prefer(own["host"])

    screens, watched = (floor_to(first, SCREEN), floor_to(last, SCREEN)), set[tuple[Any, ...]]()
    if before.suspects is not None and screens[0] < first:
        screens, watched = (screens[0] + SCREEN, screens[1]), {(host, screens[0]) for host in before.suspects}
    loose = read_suspects(scope, roster.labels, screens, length) if screens[0] <= screens[1] else SUSPECTS.to_frame()
    fleet = pl.DataFrame(before.fleet, rule.FLEET, orient="row")
    if watched or degraded or loose.height:
        fleet = _fleet_until(scope, fleet, (first - rule.CONTEXT, last), length)

    found: list[dict[str, Any]] = []
    hours = max(1, _HOST_HOURS_A_READ // (1 + loose["host"].n_unique() + len(degraded)))
    for start, end in cut_span((floor_to(first, SCREEN), last + STEP), hours * HOUR):
        if (named := loose.filter(_TIME.is_between(start, end, "left"))).height:
            times = named.select(first=_TIME.min(), last=_TIME.max()).row(0)
            glances = read_cards(scope, roster.labels, set(named["host"]), times, SCREEN, length)
            watched.update(rule.look_slow(glances, fleet).join(named, on=list(SUSPECTS)).rows())
        if hosts := {host for host, time in watched if time >= start} | {host for host, *_ in degraded}:
            steps = max(start, first) - rule.CONTEXT, end - STEP
            cards = read_cards(scope, roster.labels, hosts, steps, STEP, STEP)
            verdicts = rule.judge(cards, fleet, pl.DataFrame(list(degraded.values()), READINGS))
            found += _news(verdicts.filter(max(start, first) <= _TIME), watched, degraded)

    suspects = sorted(host for host, time in watched if time == screens[1])
    links, pending = watch_links(scope, (first, last), known, roster, before.links)
    after = Watch((before.span[0], span[1]), suspects, fleet.rows(), pending)
    return pl.concat([pl.DataFrame(found, READINGS), links]), after


def _fleet_until(scope: Scope, known: pl.DataFrame, steps: Span, length: timedelta) -> pl.DataFrame:
    first, last = (floor_to(time, SCREEN) for time in steps)
    known = known.filter(first <= _TIME)
    first = max([first, *(time + SCREEN for time in known["time"])])
    return pl.concat([known, read_fleet(scope, (first, last), length)]) if first <= last else known


def _steps(span: Span) -> Span:
    """The first and the last. Spans that touch share none."""
    return floor_to(span[0] - _UNDER_WAY, STEP) + STEP, floor_to(span[1] - _UNDER_WAY, STEP)


def _has_step(span: Span) -> bool:
    first, last = _steps(span)
    return first <= last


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
