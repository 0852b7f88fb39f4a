"""When each host went unobserved. Taking that time for health would teach that hosts have stopped failing.

A host is observed while monitoring sees it, while a file covers it, and while it is known to be down.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from hearank.core import DAY, EARLIEST, LATEST
from hearank.core.arrays import Flags, Integers
from hearank.core.times import to_micros
from hearank.domain.observation import UNOBSERVED_AFTER
from hearank.domain.records import TIME
from hearank.history.fleet import History
from hearank.history.incidents.merging import OVER_AT
from hearank.history.observation.file_record import USUAL_GAPS, FileRecord, believed_until, find_strays
from hearank.history.runs import bridge, latest_before

FILES = "imported files"  # the source, where none of them states its span
# A shorter silence hides little: error metrics keep their value, so the next reading shows what happened.
_SHORTEST_GAP = DAY
_SINCE, _UNTIL = pl.col("since"), pl.col("until")
_ENDS = "since", "until"


@dataclass(frozen=True)
class Gaps:
    """The unobserved time of a history, as it seemed at any moment of it."""

    # `host`, `since` and `until` for the time that neither monitoring nor a stated span covers, and whether the
    # host had been `monitored` by then. A caller may join further columns on.
    silences: pl.DataFrame
    files: FileRecord
    start: datetime  # of the record

    @classmethod
    def of(cls, history: History) -> Self:
        files = history.file_record
        down = history.failures.select("host", since="start", until=OVER_AT, monitored=False).filter(_SINCE < _UNTIL)
        return cls(
            _silences(history.service_intervals["host"], history.observed, down), files, record_start(history) or LATEST
        )

    def known_at(self, now: datetime) -> pl.DataFrame:
        """The parts of the silences before `now` that files did not cover either."""
        rows, since, until = self.parts_at(now)
        return self.silences[rows].with_columns(since=pl.Series(since).cast(TIME), until=pl.Series(until).cast(TIME))

    def parts_at(self, now: datetime) -> tuple[Integers, Integers, Integers]:
        """Each such part's row of `silences`, and its ends in microseconds.

        In NumPy, since training asks several times for every date, and a step of Polars costs more than this work.
        """
        since, until, monitored = self._columns
        uncovered = [
            (kind, to_micros(max(first, self.start)), to_micros(last))
            for kind in (False, True)
            if kind in monitored
            for first, last in self.files.uncovered(now, monitored=kind)
            if last > self.start
        ]
        kinds, firsts, lasts = np.array(uncovered, np.int64).reshape(-1, 3).T
        rows = np.flatnonzero(np.minimum(until, to_micros(now)) - since >= _SHORTEST_GAP // timedelta.resolution)
        since, until = np.maximum(since[rows, None], firsts), np.minimum(until[rows, None], lasts)
        overlap = (monitored[rows, None] == kinds) & (since < until)
        return rows[overlap.nonzero()[0]], since[overlap], until[overlap]

    @cached_property
    def _columns(self) -> tuple[Integers, Integers, Flags]:
        since, until = (self.silences[end].to_physical().to_numpy() for end in _ENDS)
        return since, until, self.silences["monitored"].to_numpy()


def unobserved_spans(history: History) -> pl.DataFrame:
    """`host`, `since` and `until` for all unobserved time since the record began. A host's spans do not overlap."""
    return Gaps.of(history).known_at(history.as_of).drop("monitored")


def record_start(history: History) -> datetime | None:
    """Hosts may have served for years before anyone recorded failures, and those years prove nothing."""
    stated = history.observed.filter(~pl.col("monitored"))["since"]
    first = max([*history.failures["start"].bottom_k(1), *find_strays(history.failures)["resumes"]], default=None)
    return min([*stated, first] if first else stated, default=None)


def record_end(history: History) -> datetime:
    """When the evidence stops: at the as-of time, unless all sources have been silent for too long to believe."""
    starts = history.failures["start"].filter(history.failures["opens_incident"]).top_k(USUAL_GAPS).sort()
    if starts.is_empty():
        return history.as_of
    return believed_until(starts, max([starts[-1], *history.looked_until]), history.as_of)


def last_observed(history: History) -> pl.DataFrame:
    """For each host in service: `until` when it was observed, by which `source`, and whether that `monitored` it.

    Files do not vouch for a host that monitoring has lost. A host that nothing ever observed has no source.
    """
    hosts = history.last_monitored.with_columns(monitored=_UNTIL.is_not_null())
    if hosts["monitored"].all():
        return hosts
    spans = pl.concat([history.observed.filter(~pl.col("monitored")), _believed(history)]).sort("until", "source")
    shared = spans.filter(pl.col("host").is_null()).tail(1)
    # A span of one host counts only if it outlasts those of all.
    own = pl.concat([shared, spans.drop_nulls("host")]).sort("until", "source").drop("since", "monitored")
    own = own.filter(pl.col("host").is_null().cum_sum() == shared.height).drop_nulls("host").unique("host", keep="last")
    if own.height:
        hosts = hosts.update(own.join(hosts.filter(~pl.col("monitored")), on="host", how="semi"), on="host")
    return (
        hosts.with_columns(pl.col(name).fill_null(shared[name].first()) for name in ("source", "until"))
        if shared.height
        else hosts
    )


def _believed(history: History) -> pl.DataFrame:
    """The span that files cover without having said so."""
    files = history.file_record
    if files.starts.is_empty():
        return history.observed.clear()
    since, until = files.uncovered(history.as_of, monitored=False)[-1]
    row = (FILES, None, EARLIEST, since if until == history.as_of else history.as_of, False)
    return pl.DataFrame([row], history.observed.schema, orient="row")


def unobserved_hosts(history: History) -> pl.DataFrame:
    """The rows of `last_observed` that are too old. For a host with no source, `until` is when the first one began."""
    if (hosts := last_observed(history))["until"].has_nulls():
        hosts = hosts.with_columns(_UNTIL.fill_null(history.observed["since"].min() or history.as_of))
    return hosts.filter(history.as_of - UNOBSERVED_AFTER > _UNTIL).sort("host")


def _silences(names: pl.Series, observed: pl.DataFrame, down: pl.DataFrame) -> pl.DataFrame:
    hosts = names.unique().sort().to_frame()
    # Marks at both ends of time give every host a first silence and a last.
    ends = pl.DataFrame({"host": None, "since": [EARLIEST, LATEST], "until": [EARLIEST, LATEST], "monitored": False})
    observed = bridge(observed.drop("source"), ["host", "monitored"], _SHORTEST_GAP - timedelta.resolution, _ENDS)
    known = pl.concat([observed, down, ends.cast(down.schema)])
    # Hosts are numbered, since numbers sort and group faster than text.
    ordered = _for_each_host(known, hosts.with_row_index("number")).sort("number", "since")
    silences = ordered.select(
        "host",
        since=latest_before(_UNTIL, "number"),
        until=_SINCE,
        monitored=pl.when("monitored").then("number").forward_fill().shift().eq_missing(pl.col("number")),
    )
    return silences.filter(_UNTIL - _SINCE >= _SHORTEST_GAP)


def _for_each_host(spans: pl.DataFrame, hosts: pl.DataFrame) -> pl.DataFrame:
    """The spans of these hosts. One that has no host is repeated for each."""
    shared = spans.filter(pl.col("host").is_null()).drop("host").join(hosts, how="cross")
    return pl.concat([spans.join(hosts, on="host"), shared], how="diagonal")
