"""How many spare cards and hosts of each model to keep, by the site's own replacements."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Annotated, Literal, TypedDict

import numpy as np
import polars as pl

from hearank.core import DAY, Diagnostic, InputError, Subject, count_of, format_duration
from hearank.core.arrays import Floats
from hearank.core.results import HIDDEN
from hearank.history.fleet import History
from hearank.history.observation.gaps import record_end, record_start
from hearank.history.replacements import parts_in_service, replacements, unreplaced
from hearank.impact.stock import forecast_demand

SERVICE_LEVEL = 0.95
_LONGEST_LEAD_TIME = 730 * DAY
_LEAST_RECORD = 28 * DAY
_UNLIKELY_QUIET = 3  # usual gaps between replacements: chance gives a longer one 5% of the time

Part = Literal["card", "host"]
# How many of each a host has. One with a single card is replaced as that card.
_PARTS: dict[Part, pl.Expr] = {"card": pl.col("cards"), "host": (pl.col("cards") > 1).cast(pl.Int64)}


class Spares(TypedDict):
    model: Annotated[str | None, "Of the GPUs. Null where it is not known."]
    part: Annotated[Part, "A host stands for all of its cards at once, as a baseboard or a tray."]
    in_service: Annotated[int, "How many of them there are."]
    replaced: Annotated[int, "In the record, without planned campaigns."]
    expected: Annotated[float, "How many one lead time will use."]
    stock: Annotated[int, "How many to have on the shelf and on order together."]


@dataclass(frozen=True)
class Stock:
    lead_time_days: Annotated[float, "From ordering a spare until it is on the shelf."]
    service_level: Annotated[float, "The chance that the stock lasts for one lead time."]
    spares: Annotated[list[Spares], "Empty if too little is on record."]
    planned: Annotated[int, "Replacements that were left out, since many sound hosts had one on the same day."] = 0
    diagnostics: Annotated[tuple[Diagnostic, ...], HIDDEN] = ()


def advise_stock(history: History, usual_gpus: int, lead_time: timedelta, service_level: float | None = None) -> Stock:
    service_level = SERVICE_LEVEL if service_level is None else service_level
    if not DAY <= lead_time <= _LONGEST_LEAD_TIME:
        raise InputError(f"The lead time must be from 1 day to 2 years, not {format_duration(lead_time)}.")
    if not 0.5 <= service_level < 1:
        raise InputError(f"The service level must be from 0.5 to under 1, such as 0.95, not {service_level:g}.")
    every = replacements(history, usual_gpus)
    used, planned = every.filter(~pl.col("planned")), int(every["planned"].sum())
    if used.is_empty() or not (span := _span(history, used["time"])):
        return Stock(lead_time / DAY, service_level, [], planned, (_too_little(used.height),))

    hardware = parts_in_service(history, usual_gpus).sort("model")
    spares = []
    for (model,), own in hardware.group_by("model", maintain_order=True):
        for part, size in _PARTS.items():
            sizes = own.with_columns(size=size)
            if not (now := int(sizes.filter(pl.col("until").is_null())["size"].sum())):
                continue
            times = used.filter(pl.col("model").eq_missing(model), part=part)["time"]
            in_service = np.append(_in_service(sizes, *span)[:-1], now)
            demand = forecast_demand(_a_day(times, *span), in_service, lead_time / DAY)
            stock = demand.stock(service_level)
            spares.append(
                Spares(model=model, part=part, in_service=now, replaced=len(times), expected=demand.mean, stock=stock)
            )
    return Stock(lead_time / DAY, service_level, spares, planned, _few_on_record(unreplaced(history, every)))


def _span(history: History, times: pl.Series) -> tuple[datetime, datetime] | None:
    """The whole days in which replacements were recorded, or None if they are too few."""
    first, last = times[0], times[-1]
    until = max(record_end(history), last)
    # Failures are often on record for years before anyone records a swap.
    quiet = _UNLIKELY_QUIET * max(until - first, _LEAST_RECORD) / len(times)
    since = min(max(record_start(history) or first, first - quiet), first)
    return (until - (((until - since) // DAY) + 1) * DAY, until) if until - since >= _LEAST_RECORD else None


def _a_day(times: pl.Series, since: datetime, until: datetime, sizes: pl.Series | None = None) -> Floats:
    """How many fall on each day. Earlier ones count on the first, and later ones on the last."""
    days = (until - since) // DAY
    day = (times - since).dt.total_days().clip(0, days - 1)
    return np.bincount(day, sizes, days).astype(float)


def _in_service(hardware: pl.DataFrame, since: datetime, until: datetime) -> Floats:
    ended = hardware.drop_nulls("until")
    came = _a_day(hardware["since"], since, until, hardware["size"])
    return np.cumsum(came - _a_day(ended["until"], since, until, ended["size"]))


def _few_on_record(is_unreplaced: pl.Series) -> tuple[Diagnostic, ...]:
    lacking, failures = int(is_unreplaced.sum()), len(is_unreplaced)
    if 2 * lacking <= failures:
        return ()
    message = (
        f"No replacement is on record for {lacking:,} of {count_of(failures, 'failure')}. "
        "If parts were replaced then, this stock is too low."
    )
    remedy = "Import the tickets' notes with `--text-from`, or the cards' past with `hearank import gpus`."
    return (Diagnostic("stock.few-replacements", "warning", Subject("fleet"), message, remedy),)


def _too_little(replaced: int) -> Diagnostic:
    found = f"{count_of(replaced, 'replacement')} in under 4 weeks" if replaced else "no unplanned replacement"
    remedy = "Import the cards' past with `hearank import gpus`, or record each swap with `hearank correct swap`."
    return Diagnostic(
        "stock.unknown", "warning", Subject("fleet"), f"No stock is advised: the record has {found}.", remedy
    )
