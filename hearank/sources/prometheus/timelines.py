"""Reading errors out of one metric's raw samples. Nothing here talks to a server."""

from datetime import datetime, timedelta

import polars as pl

from hearank.core import HOUR
from hearank.domain.monitoring import CHANGES, MAX_XID
from hearank.sources.prometheus.catalogue import BLANK, HEALTH_CATEGORIES, ErrorMetric, Kind
from hearank.sources.prometheus.exporters import HEALTH_FAIL, Check

HEALTH_LABELS = ("health_watch", "health_error_code")
LABELS = ("xid", "window_size_in_ms", *HEALTH_LABELS)
# How much is always read before a window. It must exceed the two spans below.
CONTEXT = HOUR
# A series has been cleared, and not merely missed, once it is absent this long from a GPU that reports.
CLEARED_AFTER = timedelta(minutes=30)
# A code that was seen this recently is not new. Two exporters on one GPU would otherwise take turns for ever.
_ECHO = timedelta(minutes=5)
_DEFAULT_WINDOW_MS = 300_000

_TIME, _VALUE = pl.col("time"), pl.col("value")
CHECK = pl.format("Health watch {} {}", "track", "code").str.strip_chars()


def as_watch(check: Check | None, samples: pl.DataFrame) -> pl.DataFrame:
    """A gauge's samples, as those of the health watch that it stands for."""
    if check is None:
        return samples
    levels, codes = ({float(value): verdict[part] for value, verdict in check.verdicts.items()} for part in (0, 1))
    watch, code = (f"label.{label}" for label in HEALTH_LABELS)
    return samples.with_columns(
        pl.lit(check.watch).alias(watch),
        _VALUE.replace_strict(codes, default="OK", return_dtype=pl.String).alias(code),
        value=_VALUE.replace_strict(levels, default=0, return_dtype=pl.Float64),
    )


def plausible(metric: ErrorMetric, samples: pl.DataFrame) -> pl.DataFrame:
    """Samples that are readings, each with the `track` that it belongs to within its GPU: an Xid or a health watch.

    A watch also has an error `code`, which can change while its level stays the same.
    """
    highest = MAX_XID if metric.kind in (Kind.LAST_CODE, Kind.STATUS) else BLANK - 1
    usable = pl.col("host").is_not_null() & _VALUE.is_between(0, highest)
    track = code = pl.lit("")
    if metric.kind is Kind.STATUS:
        track, code = (pl.col(f"label.{label}").fill_null("").str.to_uppercase() for label in HEALTH_LABELS)
    elif metric.kind in (Kind.WINDOWED, Kind.BORN_COUNTING):
        track = pl.col("label.xid")
        usable &= track.cast(pl.Int64, strict=False).is_between(1, MAX_XID)
    return samples.filter(usable).with_columns(track=track, code=code)


def find_rises(
    metric: ErrorMetric, samples: pl.DataFrame, heartbeats: pl.DataFrame, start: datetime, lookback: timedelta
) -> pl.DataFrame:
    """Samples from `start` on that are a `rise`, or that are not `certain` until earlier samples have been read.

    A flag's fall counts as a rise.
    """
    points = _with_past(metric, samples, heartbeats, lookback)
    seen, cleared, previous = pl.col("seen").is_not_null(), pl.col("cleared"), pl.col("previous")
    reporting = pl.col("beat").is_not_null()
    certain = seen | cleared
    match metric.kind:
        case Kind.LAST_CODE | Kind.STATUS:
            same = pl.col("same")
            rise = same.is_null() | ((_TIME - same > _ECHO) & (cleared | (pl.col("seen") > same)))
            dated = reporting
        case Kind.WINDOWED:
            window = pl.col("label.window_size_in_ms").cast(pl.Int64, strict=False).fill_null(_DEFAULT_WINDOW_MS)
            rise = ~seen | (previous < _VALUE) | ((_TIME - pl.col("seen")).dt.total_milliseconds() > window)
            # A short window dates an Xid by itself, even in a GPU's first sample.
            brief = window <= CONTEXT / timedelta(milliseconds=1)
            dated, certain = reporting | brief, certain | brief
        case Kind.BORN_COUNTING:
            rise, dated = ~seen | cleared | (previous != _VALUE), reporting
        case Kind.VOLATILE:
            # A count that fell, but not to 0, has counted again since it restarted.
            rise, dated, certain = ~seen | (previous != _VALUE), seen, seen
        case Kind.LIFETIME:
            # A stray 0 between two equal counts is no new error.
            peak = _VALUE.rolling_max_by("time", CONTEXT, closed="left").over("unit")
            rise, dated, certain = ~seen | (pl.max_horizontal(previous, peak) < _VALUE), seen, seen
        case Kind.FLAG:
            rise, dated, certain = previous.fill_null(0) != _VALUE, seen, seen
    since = pl.when(cleared | ~seen).then(pl.when(dated).then("beat")).otherwise("seen")
    judged = points.with_columns(rise=rise, dated=dated, certain=certain, since=since)
    return judged.filter(start <= _TIME, (_VALUE > 0) | (metric.kind is Kind.FLAG), pl.col("rise") | ~pl.col("certain"))


def _with_past(
    metric: ErrorMetric, samples: pl.DataFrame, heartbeats: pl.DataFrame, lookback: timedelta
) -> pl.DataFrame:
    """One row a GPU, track and time (and a level and code, where the value is a level), with what came before it.

    `seen` and `previous` are the track's last sample, `same` its last with this value, and `beat` the GPU's last sign
    of life. `cleared` says that the GPU reported for long without the track.
    """
    signs = pl.concat(frame.select("host", "gpu", "time") for frame in (samples, heartbeats)).drop_nulls().unique()
    # A GPU stays the same GPU when its host is renamed. One that is on two hosts at once has no true UUID.
    ambiguous = signs.filter(pl.struct("gpu", "time").is_duplicated() | (pl.col("gpu").str.len_chars() < 4))
    in_host = pl.col("gpu").is_in(ambiguous.get_column("gpu").unique().implode())
    unit = pl.when(in_host).then(pl.concat_str("host", "gpu", separator=" ")).otherwise("gpu")
    beats = signs.select("time", unit=unit).unique().sort("time")

    keys = ["unit", "track"]
    is_level = metric.kind in (Kind.LAST_CODE, Kind.STATUS)
    points = (
        plausible(metric, samples)
        .with_columns(unit=unit)
        .sort("time", "value", "host")
        .unique([*keys, "time", "value", "code"] if is_level else [*keys, "time"], keep="last", maintain_order=True)
    )

    def join(frame: pl.DataFrame, other: pl.DataFrame, on: str, by: list[str]) -> pl.DataFrame:
        return frame.join_asof(
            other,
            left_on="time",
            right_on=on,
            by=by,
            tolerance=lookback,
            allow_exact_matches=False,
            check_sortedness=False,
        )

    # `resumed` is the GPU's first sign of life after a sample.
    earlier = points.select(*keys, seen="time", previous="value").join_asof(
        beats.rename({"time": "resumed"}),
        left_on="seen",
        right_on="resumed",
        by="unit",
        strategy="forward",
        allow_exact_matches=False,
        check_sortedness=False,
    )
    points = join(points, earlier, "seen", keys)
    points = join(points, beats.rename({"time": "beat"}), "beat", ["unit"])
    first_beats = beats.group_by("unit").agg(first_beat=pl.min("time"))
    without_since = pl.when(pl.col("seen").is_null()).then("first_beat").otherwise("resumed")
    same = _TIME.shift().over(*keys, "value", "code")
    return points.join(first_beats, on="unit", maintain_order="left").with_columns(
        same=pl.when(_TIME - same <= lookback).then(same),
        cleared=(pl.col("beat") - without_since >= CLEARED_AFTER).fill_null(False) & (metric.signal == "xid"),
    )


def as_changes(metric: ErrorMetric, rises: pl.DataFrame) -> pl.DataFrame:
    signal, xid, category = pl.lit(metric.signal), pl.lit(0), pl.lit(None)
    reading, value = pl.lit(metric.names[0]), _VALUE.cast(pl.Int64)
    detail = pl.format("{}: {}", pl.lit(metric.about), value)
    if metric.kind is Kind.LAST_CODE:
        xid = value
    elif metric.signal == "xid":
        xid = pl.col("track")
    elif metric.kind is Kind.FLAG:
        signal = pl.when(_VALUE == 0).then(pl.lit(metric.cleared_signal)).otherwise(signal)
    elif metric.kind is Kind.STATUS:
        signal = pl.when(_VALUE >= HEALTH_FAIL).then(pl.lit("health_fail")).otherwise(signal)
        reading = pl.concat_str(reading, "track", "code", separator=" ").str.strip_chars()
        detail = CHECK
        category = pl.coalesce(
            pl.when(_VALUE >= HEALTH_FAIL, text.str.contains(pattern)).then(pl.lit(name))
            for text in (pl.col("code"), pl.col("track"))
            for pattern, name in HEALTH_CATEGORIES.items()
        )
    changes = rises.with_columns(signal=signal, xid=xid, reading=reading, category=category, detail=detail)
    first_in_slot = pl.struct("signal", "xid", "host", "gpu", "reading", _TIME.dt.truncate(metric.pace))
    return changes.select(list(CHANGES)).cast(CHANGES).sort("time").filter(first_in_slot.is_first_distinct())
