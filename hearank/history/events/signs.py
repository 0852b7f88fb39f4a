"""Naming and weighing warning signs, by the policy's `signs`."""

from collections.abc import Sequence
from datetime import timedelta

import polars as pl

from hearank.core import DAY, HOUR
from hearank.domain.degradation import STEP
from hearank.domain.monitoring import SITE_SIGNAL
from hearank.domain.records import TIME
from hearank.history.events.policy import Policy, SignKind

# A sign, with the repeats that it stands for.
SIGNS = pl.Schema(
    {
        "host": pl.String(),
        "start": TIME,
        "gpu": pl.String(),
        "category": pl.String(),
        "dated": pl.Boolean(),
        "weight": pl.Float64(),
        "name": pl.String(),
        "plural": pl.String(),
        "code": pl.String(),  # such as `Xid 94`
        "reading": pl.String(),  # as its kind has it
        "size": pl.Int64(),  # what its card's counter read, or else how many events it stands for
    }
)
_SIGNAL, _XID, _SIZE = pl.col("signal"), pl.col("xid"), pl.col("size")
_WITH_XIDS = "xid", "reported"
_HOUR = pl.col("start").dt.truncate(HOUR).alias("hour")
# Of the events that are alike in this, the first says all that scoring needs. An Xid's text only names a process.
ALIKE = pl.struct("host", _HOUR, "signal", "xid", pl.when(_XID.is_null()).then(pl.struct("gpu", "detail")))


def weigh_signs(warnings: pl.DataFrame, readings: pl.DataFrame, policy: Policy, per: str = "host") -> pl.DataFrame:
    """`SIGNS` for the warnings, and for the counters and flags that were already set when they were first seen.

    A storm of a thousand messages is one sign an hour, `per` host or `gpu`.
    """
    columns = "host", "start", "gpu", "category", "dated", "signal", "xid", "detail"
    events = warnings.select(columns)
    if readings.height:
        read = {signal for kind in policy.signs.values() if kind.reading for signal in kind.signals}
        heeded = [signal for signal in read if policy.signals.get(signal) not in ("ignored", "application")]
        events = pl.concat([events, readings.filter(~pl.col("dated"), _SIGNAL.is_in(heeded)).select(columns)])
    if events.is_empty():
        return SIGNS.to_frame()
    signals = set(events["signal"].unique())
    kinds = [kind for kind in policy.signs.values() if signals & {*kind.signals, *(_WITH_XIDS if kind.xids else ())}]
    labelled = _with_kinds(events.lazy(), [*kinds, SignKind()]).sort("start", "gpu", "kind", "detail")
    parts = [_once_an_hour(labelled.filter(pl.col("reading").is_null()), per)]
    if any(kind.reading for kind in kinds):
        parts.append(_by_rise(labelled.drop_nulls("reading")))
    unnamed = _SIGNAL.str.strip_prefix(SITE_SIGNAL).str.replace_all("_", " ") + " event"
    return (
        pl.concat(parts, how="diagonal_relaxed")
        .filter(pl.col("weight") > 0)
        .with_columns(
            pl.col("name").fill_null(unnamed),
            code=pl.format("{}Xid {}", pl.when(signal="sxid").then(pl.lit("S")).otherwise(pl.lit("")), "xid"),
        )
        .select(list(SIGNS))
        .cast(SIGNS)
        .collect()
    )


def weigh_degradation(readings: pl.LazyFrame, policy: Policy) -> pl.DataFrame:
    """The `weight` of each `host`'s worst part through each hour, at the `time` when that hour ended.

    Spells would not do, since their speeds rest on readings that were still to come.
    """
    return (
        readings.drop_nulls("cause")
        .group_by("host", "time")
        .agg(weight=daily_weight(pl.col("link") == "", policy).max())
        .group_by("host", time=(pl.col("time") - timedelta.resolution).dt.truncate(HOUR) + HOUR)
        .agg(pl.sum("weight").round(9) * (STEP / DAY))
        .collect()
    )


def daily_weight(is_card: pl.Expr, policy: Policy) -> pl.Expr:
    """Of a part that is degraded to some `speed`."""
    lost = pl.when(is_card).then((1 - pl.col("speed")).clip(0, 1))
    return (policy.signs["slow-card"].weight * lost).fill_null(policy.signs["degraded-link"].weight)


def _with_kinds(events: pl.LazyFrame, kinds: Sequence[SignKind]) -> pl.LazyFrame:
    """The last of `kinds` is that of whatever fits no other."""
    fits = (pl.when(_fits(kind)).then(number) for number, kind in enumerate(kinds[:-1]))
    table = pl.DataFrame(
        [(kind.name, kind.plural, kind.reading, kind.weight, kind.most) for kind in kinds],
        {"name": pl.String, "plural": pl.String, "reading": pl.String, "weight": pl.Float64, "most": pl.Float64},
        orient="row",
    )
    numbered = events.with_columns(kind=pl.coalesce(*fits, len(kinds) - 1))
    return numbered.with_columns(pl.lit(column).gather(pl.col("kind")) for column in table)


def _fits(kind: SignKind) -> pl.Expr:
    fits = _SIGNAL.is_in(kind.signals)
    if kind.xids:
        fits |= _SIGNAL.is_in(_WITH_XIDS) & _XID.is_in(kind.xids)
    return pl.when(fits).then("detail").str.contains(f"(?i){kind.pattern}") if kind.pattern else fits


def _once_an_hour(events: pl.LazyFrame, per: str) -> pl.LazyFrame:
    storms = events.group_by(*dict.fromkeys(["host", per]), _HOUR, "kind", "signal", "xid", maintain_order=True)
    return storms.agg(pl.exclude("detail").first(), size=pl.len())


def _by_rise(events: pl.LazyFrame) -> pl.LazyFrame:
    """A metric's event ends in its reading. A count that did not rise has restarted, unless it was only found again."""
    text, gpu = pl.col("detail"), pl.col("gpu").fill_null("")
    # A card's counters go with it, but an index names a card only within its host.
    card = pl.when(gpu.str.len_chars() < 4).then(pl.col("host") + " " + gpu).otherwise(gpu)
    before = _SIZE.shift(fill_value=0).over(card, "signal", text.str.replace(": [0-9]+$", "").alias("metric"))
    rise = pl.when(before < _SIZE).then(_SIZE - before).when("dated").then(_SIZE).otherwise(0)
    read = events.with_columns(size=text.str.extract(": ([0-9]{1,18})$").cast(pl.Int64).fill_null(1))
    return read.with_columns(weight=pl.min_horizontal(rise * pl.col("weight"), "most"))
