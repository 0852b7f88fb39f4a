"""Faults that stand: a flag that is set, or a GPU whose readings have stopped since an error.

Each is two rows of `CHANGES`, one for when it was known to stand and one for when it was known to be over. An error
that has neither had no length that anyone saw.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from hearank.core import HOUR
from hearank.domain.monitoring import CHANGES, SITE_SIGNAL
from hearank.domain.records import FROM_METRICS

STANDS, ENDED = "fault_stands", "fault_ended"
IS_FAULT = pl.col("signal").is_in([STANDS, ENDED])
REMAP_FAILED, CHECK_FAILED, FROZEN = "row_remap_failure", "health_fail", "gpu_frozen"
# One GPU has no series while its siblings report. A lost one has no live readings though its host has rebooted.
MISSING, NOT_BACK = "gpu_missing", "gpu_not_back"
DUE_BACK = timedelta(minutes=30)  # after a boot is seen, in which the driver and the exporter must start
RESTART = HOUR  # the longest that a host is taken to need. What it did in a longer silence is unknown
OF_READINGS = "xid", FROZEN  # the others are flags
# The events whose faults monitoring follows to their end.
IS_FOLLOWED = pl.col("source").is_in(FROM_METRICS) & (
    pl.col("signal").is_in([*OF_READINGS, REMAP_FAILED, CHECK_FAILED, MISSING, NOT_BACK])
    | pl.col("signal").str.starts_with(SITE_SIGNAL)
)


@dataclass(frozen=True)
class Fault:
    """One that stands, or an error that may turn out to."""

    signal: str  # of the error
    xid: int
    check: str  # which health check, or which of a site's series
    host: str
    gpu: str
    time: datetime
    dated: bool = True
    category: str | None = None
    detail: str = ""
    index: int | None = None  # the GPU's place in its host
    end: datetime | None = None
    lasted_until: datetime | None = None  # where it cannot be said to have stood all the way to its `end`

    @property
    def key(self) -> tuple[str, int, str, str, str]:
        return self.signal, self.xid, self.check, self.host, self.gpu

    @property
    def is_flag(self) -> bool:
        return self.signal not in OF_READINGS

    @property
    def is_sites(self) -> bool:
        return self.signal.startswith(SITE_SIGNAL)

    def stood_at(self, time: datetime) -> bool:
        return self.time <= time and not (self.end and self.end <= time)


def as_changes(faults: Iterable[Fault]) -> pl.DataFrame:
    rows = [
        (signal, one.xid, one.host, one.gpu, time, f"{one.signal} {one.check}", one.index, since, one.dated, *words)
        for one in faults
        for words in [(one.category, one.detail)]
        for signal, time, since in ((STANDS, one.time, None), (ENDED, one.end, one.lasted_until))
        if time
    ]
    return pl.DataFrame(rows, CHANGES, orient="row").with_columns(pl.col("value").fill_null(-1))


def faults_in(changes: pl.DataFrame) -> pl.DataFrame:
    """A row for each fault, with the fields of `Fault`, oldest first."""
    same, index = ["host", "gpu", "xid", "reading"], pl.col("value")
    rows = changes.lazy().filter(IS_FAULT).sort("time", *same)
    ends = rows.filter(signal=ENDED).select(*same, end="time", lasted_until="since")
    error = pl.col("reading").str.splitn(" ", 2).struct
    return (
        rows.filter(signal=STANDS)
        .join_asof(
            ends,
            left_on="time",
            right_on="end",
            by=same,
            strategy="forward",
            allow_exact_matches=False,
            check_sortedness=False,
        )
        .with_columns(signal=error[0], check=error[1], index=pl.when(index >= 0).then(index).cast(pl.Int64))
        .drop("reading", "value", "since")
        .collect()
    )
