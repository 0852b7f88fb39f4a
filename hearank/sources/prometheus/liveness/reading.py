"""One span's liveness, read alike by a poll and by an ingest."""

from dataclasses import replace
from datetime import timedelta

import polars as pl

from hearank.core import HOUR, Span
from hearank.domain.liveness import SILENT, Memory, as_changes
from hearank.domain.monitoring import CHANGES, Batch
from hearank.sources.prometheus.liveness.boots import read_boots
from hearank.sources.prometheus.liveness.marks import read_marks
from hearank.sources.prometheus.liveness.nodes import read_nodes
from hearank.sources.prometheus.liveness.pulse import SLOTS_AROUND, Pulse
from hearank.sources.prometheus.liveness.roster import Roster, read_roster
from hearank.sources.prometheus.liveness.silences import read_silences
from hearank.sources.prometheus.presence import without_pauses
from hearank.sources.prometheus.scope import Scope

_FOR_SLOWER_HOSTS = HOUR / 2  # than most of their server's


def with_liveness(
    batch: Batch, scope: Scope, roster: Roster, memory: Memory, *, is_first: bool, is_last: bool
) -> Batch:
    """An ingest's part, for the first window of a record, the last of an ingest, or any other."""
    found = read_liveness(
        scope, roster, batch.span, memory, roll_call=is_last, margin=_FOR_SLOWER_HOSTS, first=is_first
    )
    return replace(batch, changes=pl.concat([batch.changes, found]), gaps=without_pauses(batch.gaps, roster.slot))


def take_roster(scope: Scope, span: Span, memory: Memory) -> Roster:
    return read_roster(scope, (span[0] - HOUR, span[1]), memory.spells(span)["host"])


def read_liveness(
    scope: Scope,
    roster: Roster,
    span: Span,
    memory: Memory,
    *,
    roll_call: bool,
    margin: timedelta = timedelta(0),
    first: bool = False,
) -> pl.DataFrame:
    """`margin` is how much more than the least is looked at before the span. It is negative where spans overlap.

    A roll call also finds the hosts that stopped or returned unseen. One is always made after a gap of the server,
    and in the `first` span of a record.
    """
    if not roster.heartbeats:
        return CHANGES.to_frame()
    reach = max(roster.slot, SLOTS_AROUND * roster.slot + margin)
    pulse = Pulse(scope, roster.heartbeats, roster.slot, (span[0] - reach, span[1]))
    stored = memory.spells((pulse.first - HOUR, span[1]))
    scope.naming.prefer(stored["host"])
    expected = None
    if roll_call or first or (pulse.irregular.height and pulse.resumed):
        expected = memory.expected(pulse.first)
        if first:
            expected = pl.concat([expected, pulse.gone_before().join(expected, on="host", how="anti")])
        scope.naming.prefer(expected["host"])
    boots = read_boots(scope, roster, span)
    silences = read_silences(pulse, roster, stored.filter(signal=SILENT), boots, expected)
    marks = read_marks(scope, roster, span, stored), read_nodes(scope, roster, span, stored, silences)
    facts = pl.concat([silences, boots, *marks], how="diagonal")
    return as_changes(facts, scope.server.key) if facts.height else CHANGES.to_frame()
