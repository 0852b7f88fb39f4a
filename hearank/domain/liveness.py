"""What tells whether a host is alive. These are facts, and none is a failure until `history` judges it.

They are stored as `CHANGES` with no `gpu`. As in any change, `time` is when the fact could first be known, so the
rows before a time are all that was known then. Write them with `as_changes`, and read them with `spells` and `boots`.

    signal      time                          since                      value, detail
    silent      its samples were overdue      its last GPU sample        its load; `ANSWERS`, `GONE` or `TOGETHER`
    heard       its first sample afterwards
    boot        first sample of a boot time   last sample of the former  the boot time, in seconds
    cordon      first sample that shows it
    condition   the same                                                 `Ready=Unknown`, `KernelDeadlock=True`
    taint       the same                                                 its key
    node        a silent host's first minute so                          `LISTED` or `DELETED`
    ..._ended   first sample without it                                  as above

An end at the very `time` of its beginning takes that back: the samples were only late.
"""

from datetime import datetime

import polars as pl

from hearank.core import Span
from hearank.domain.degradation import READINGS
from hearank.domain.monitoring import CHANGES, SIGHTINGS
from hearank.domain.records import TIME

SILENT, HEARD, BOOT, CORDON, CONDITION, TAINT = "silent", "heard", "boot", "cordon", "condition", "taint"
NODE = "node"
ENDS = {SILENT: HEARD} | {mark: f"{mark}_ended" for mark in (CORDON, CONDITION, TAINT, NODE)}
SIGNALS = (*ENDS, *ENDS.values(), BOOT)
IS_LIVENESS = pl.col("signal").is_in(SIGNALS)

# What node-exporter did while the GPU series stopped. A host that has none has neither.
ANSWERS, GONE = "node-exporter answers", "node-exporter stopped too"
TOGETHER = "all hosts stopped together"  # and the others came back
# Kubernetes' word on a silent host. The first is kept only from an hour into the silence, so a reboot has none.
LISTED, DELETED = "listed by Kubernetes", "deleted from Kubernetes"
UNKNOWN_LOAD = -1.0
BOOT_JITTER = 30  # seconds. The kernel's boot time moves when its clock is adjusted

FACTS = pl.Schema({name: CHANGES[name] for name in ("signal", "host", "time", "since", "value", "detail")})
# A stretch of silence, or of a cordon, condition, taint or word on a node, as one server saw it.
SPELLS = pl.Schema(
    {
        "host": pl.String(),
        "server": pl.String(),
        "signal": pl.String(),  # `SILENT`, `CORDON`, `CONDITION`, `TAINT` or `NODE`
        "detail": pl.String(),
        "start": TIME,  # of a silence, the last sample before it
        "known": TIME,
        "end": TIME,  # null while it lasts
        "busy": pl.Float64(),  # 0 to 1: the mean load of the busiest GPU just before a silence, if known
    }
)
BOOTS = pl.Schema(
    {
        "host": pl.String(),
        "booted": TIME,  # by the host's own clock
        "known": TIME,
        "last_seen": TIME,  # node-exporter's last sample before, if that was within an hour
    }
)
# The hosts of each cluster of which a server hears no GPU now. Only the last look's are kept.
UNHEARD = pl.Schema(
    {
        "host": pl.String(),
        "cluster": pl.String(),  # in lower case
        "start": TIME,  # about when the cluster was last heard
        "known": TIME,
        "detail": pl.String(),  # `ANSWERS`, or `GONE` if the server's scrapes of the host fail
    }
)
# A host as it was in the `last` hour in which it was sighted.
EXPECTED = pl.Schema({name: SIGHTINGS[name] for name in ("host", "cluster", "gpus", "last")})

_SIGNAL, _TIME = pl.col("signal"), pl.col("time")


class Memory:
    """What the store believes of a source's hosts, with the batches that it has given so far. By default, nothing."""

    def spells(self, span: Span) -> pl.DataFrame:
        """Those that reach into a span."""
        return SPELLS.to_frame()

    def expected(self, at: datetime) -> pl.DataFrame:
        """The hosts that were sighted by a time."""
        return EXPECTED.to_frame()

    def unheard(self) -> pl.DataFrame:
        return UNHEARD.to_frame()

    def degraded(self, before: datetime) -> pl.DataFrame:
        """The last of the `READINGS` of each card and link that has not been seen sound since."""
        return READINGS.to_frame()


def as_changes(facts: pl.DataFrame, server: str) -> pl.DataFrame:
    """Of the columns of `FACTS`, only `signal`, `host` and `time` are needed."""
    facts = pl.concat([facts, FACTS.to_frame()], how="diagonal_relaxed")
    # `reading` is part of a row's key, so it keeps apart what two servers saw, and two marks of one moment.
    mark = pl.when(~_SIGNAL.is_in([SILENT, HEARD])).then("detail")
    return facts.with_columns(
        xid=0,
        gpu=pl.lit(""),
        reading=pl.concat_str(pl.lit(server), mark, separator=" ", ignore_nulls=True),
        value=pl.col("value").fill_null(pl.when(_SIGNAL == SILENT).then(UNKNOWN_LOAD).otherwise(0)),
        dated=True,
        category=pl.lit(server),
    ).select(pl.col(name).cast(kind) for name, kind in CHANGES.items())


def spells(changes: pl.DataFrame) -> pl.DataFrame:
    """Each beginning with its end. A beginning during a spell adds nothing, and neither does an end without one."""
    begun_by = {end: beginning for beginning, end in ENDS.items()}
    ends, same = pl.col("ends"), ["host", "reading", "signal"]
    edges = (
        changes.lazy()
        .filter(_SIGNAL.is_in([*ENDS, *begun_by]))
        .with_columns(_SIGNAL.replace(begun_by), ends=_SIGNAL.is_in(list(begun_by)))
        .filter(ends.n_unique().over(*same, "time") == 1)  # but for those taken back
        .sort("time", *same)
    )
    return (
        edges.filter(ends != ends.shift(fill_value=True).over(same))
        .with_columns(end=_TIME.shift(-1).over(same))
        .filter(~ends)
        .select(
            "host",
            server="category",
            signal="signal",
            detail="detail",
            start=pl.coalesce("since", "time"),
            known="time",
            end="end",
            busy=pl.when(_SIGNAL == SILENT, pl.col("value") >= 0).then("value"),
        )
        .collect()
    )


def marks(changes: pl.DataFrame) -> pl.DataFrame:
    """The spells of cordons, conditions and taints. Any server's end counts, since another may never be read again."""
    rows = changes.filter(~_SIGNAL.is_in([SILENT, HEARD])).with_columns(reading=pl.col("detail").fill_null(""))
    return spells(rows.unique(["host", "signal", "reading", "time"]))


def boots(changes: pl.DataFrame) -> pl.DataFrame:
    """Each boot once, however many servers saw it. A host's first may be from long before it was `known`."""
    value = pl.col("value")
    return (
        changes.lazy()
        .filter(_SIGNAL == BOOT)
        .sort("time", "reading", "host")
        .filter((value.diff().over("host").abs() > BOOT_JITTER).fill_null(True))
        .select("host", booted=(value * 1e6).cast(pl.Int64).cast(TIME), known="time", last_seen="since")
        .collect()
    )


def restarts(changes: pl.DataFrame) -> pl.DataFrame:
    """Each `time` at which a `host` was seen to have booted, or was back from a silence in which it may have."""
    back = spells(changes.filter(_SIGNAL.is_in([SILENT, HEARD]))).filter(pl.col("detail").ne_missing(ANSWERS))
    return pl.concat([boots(changes).select("host", time="known"), back.select("host", time="end").drop_nulls()])
