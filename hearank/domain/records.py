"""The shapes of the frames that sources produce and the store keeps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

import polars as pl

from hearank.core.times import to_micros

TIME = pl.Datetime("us", "UTC")


def moment(time: datetime) -> pl.Expr:
    """Polars runs queries to make its own literal of a time. That is slow, and on import it leaves no way to fork."""
    return pl.lit(to_micros(time), pl.Int64).cast(TIME)


# One piece of evidence, as its source gave it. Whether it is a failure is the policy's to say.
EVENTS = pl.Schema(
    {
        "host": pl.String(),
        "start": TIME,
        "end": TIME,  # null: instantaneous, unless `open`
        "open": pl.Boolean(),  # not repaired yet
        "source": pl.String(),  # such as table, log, slurm or prometheus
        "signal": pl.String(),  # `reported` for a row of a failures table, `xid`, `message`, or a key of [signals]
        "xid": pl.Int64(),
        "category": pl.String(),  # only where the source states one
        "gpu": pl.String(),
        "fatal": pl.Boolean(),  # only where the source says, as NVLink messages do
        "dated": pl.Boolean(),  # false: already set when the record began, and `start` is when it was first seen
        "detail": pl.String(),
        "ticket": pl.String(),  # the `id` that a failures table gave it
    }
)

# The values of `source` that mark an event as read from metrics. All others are lines and rows, pulled or imported.
FROM_METRICS = ("prometheus",)

# One period of one set of hardware in one host.
SERVICE_INTERVALS = pl.Schema(
    {
        "host": pl.String(),
        "in_service_from": TIME,  # null: since before the record
        "in_service_until": TIME,  # null: still in service
        "gpus": pl.Int64(),
    }
)

# A frame of intervals carries each metadata field as a text column with this prefix, so that no user's name can clash.
METADATA_PREFIX = "meta."

_DEFAULTS = {"open": False, "dated": True}


@dataclass(frozen=True, eq=False)
class Records:
    """What a file gave."""

    events: pl.DataFrame = field(default_factory=EVENTS.to_frame)
    service_intervals: pl.DataFrame = field(default_factory=SERVICE_INTERVALS.to_frame)
    simulated: bool = False  # the file itself says so
    inventory_records: pl.DataFrame | None = None  # `cards.INVENTORY_RECORDS`
    left_out: pl.Series | None = None  # the `mark` of each row that the user's conditions left out. Events have theirs
    unwanted_ids: Sequence[str] = ()  # of those rows
    unmet: str | None = None  # why the conditions left no row, if they did


def as_events(frame: pl.DataFrame) -> pl.DataFrame:
    """Give a frame exactly the columns of `EVENTS`, filling those that it lacks."""
    return conform(frame, EVENTS)


def as_service_intervals(frame: pl.DataFrame) -> pl.DataFrame:
    """Give a frame the columns of `SERVICE_INTERVALS`, followed by its metadata in order of name."""
    return conform(frame, {**SERVICE_INTERVALS, **dict.fromkeys(metadata_columns(frame), pl.String())})


def field_name(heading: str) -> str:
    """The metadata field that a table's heading becomes: `GPU Model` is `gpu_model`."""
    return "_".join(heading.lower().split())


def metadata_columns(frame: pl.DataFrame) -> list[str]:
    return sorted(name for name in frame.columns if name.startswith(METADATA_PREFIX))


def model_column(frame: pl.DataFrame) -> str | None:
    """The one that holds the model of the hosts' GPUs."""
    names = (METADATA_PREFIX + field for field in ("gpu_model", "gpu_type", "model"))
    return next((name for name in names if name in frame), None)


def conform(frame: pl.DataFrame, schema: Mapping[str, pl.DataType]) -> pl.DataFrame:
    """Give a frame exactly a schema's columns, filling those that it lacks."""
    if frame.is_empty():
        return pl.DataFrame(schema=schema)
    filled = frame.with_columns(pl.lit(_DEFAULTS.get(name)).alias(name) for name in schema if name not in frame)
    return pl.DataFrame([filled.get_column(name).cast(dtype) for name, dtype in schema.items()])
