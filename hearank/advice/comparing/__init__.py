"""Failure rates by lot, model, driver or any other field. docs/reference/methods.md has the method."""

import math
from collections import defaultdict
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from hearank.advice.comparing import remarks
from hearank.advice.comparing.adjusting import TIME, Design
from hearank.advice.comparing.record import Record
from hearank.advice.comparing.result import Comparison, Group
from hearank.core import InputError, NotEnoughDataError
from hearank.core.arrays import Integers
from hearank.core.results import rows_of
from hearank.core.threads import one_thread
from hearank.domain.topology import find_level
from hearank.history.fleet import History
from hearank.settings import Settings

MOST_GROUPS = 25_000
_YEAR_DAYS = 365.25


def compare_groups(history: History, typed: str, start: datetime | None, settings: Settings) -> Comparison:
    """From `start` to the history's end."""
    field = _field(history, typed)
    record = Record.of(history, start, settings.fleet.gpus_per_host)
    if field not in record.fields:
        raise InputError(f"'{field}' names hosts, and groups none. `hearank top` ranks hosts.")
    values = _one_spelling(record.fields[field])
    spans = record.spans.with_columns(value=values, days=record.up_days(), down=record.days(record.down))
    groups = _totals(spans, record.incidents)
    if groups.is_empty():
        raise NotEnoughDataError(f"No host with a {field} was in service and observed in that time. Give more time.")
    if groups.height > MOST_GROUPS:
        raise InputError(f"{field} has {groups.height:,} values, and at most {MOST_GROUPS:,} can be compared.")

    said = [*remarks.on_span(history, record), *remarks.on_record(record, spans, field)]
    if groups.height == 1:
        rows = _without_ratios(groups)
    else:
        codes = values.replace_strict(groups["value"], range(groups.height), default=-1, return_dtype=pl.Int64)
        places = [level for level in (settings.impact.rack_field, *history.topology) if level in record.fields]
        design = Design.of(record, codes.to_numpy(), _confounders(record, field, places), next(iter(places), None))
        rows = _with_ratios(groups, design)
        said += remarks.on_ratios(rows, design, field)
    return Comparison(field, record.start, record.end, history.simulated, rows, tuple(said))


def _field(history: History, typed: str) -> str:
    try:
        return find_level(history.spans, typed)
    except InputError as error:
        raise InputError(
            f"{error} A card's own lot or model cannot be compared, as `hearank import gpus` does not keep it: "
            "give it for each host, as a column of the hosts table."
        ) from None


def _one_spelling(written: pl.Series) -> pl.Series:
    """Capitals make no other value. Each is spelt as most of its hosts have it."""
    spellings = written.drop_nulls().alias("text").value_counts().sort("count", "text", descending=[True, False])
    text = pl.col("text").str.strip_chars()
    usual = spellings.select(text.first().over(text.str.to_lowercase())).to_series()
    return written.replace_strict(spellings["text"], usual, default=None, return_dtype=pl.String)


def _totals(spans: pl.DataFrame, incidents: pl.DataFrame) -> pl.DataFrame:
    """A row for each value, with the columns of `Group` that need no comparing."""
    served = spans.filter(pl.col("since") < pl.col("until")).group_by("value")
    sizes = served.agg(
        gpu_years=(pl.col("days") * pl.col("gpus")).sum() / _YEAR_DAYS,
        hosts=pl.n_unique("host"),
        downtime_hours=pl.sum("down") * 24,
    )
    theirs = incidents.join(spans.select("span", "host", "value"), on="span")
    counts = theirs.group_by("value").agg(
        failures=pl.sum("counted"),
        failed_hosts=pl.col("host").filter("counted").n_unique(),
        outages=pl.sum("outage"),
    )
    rows = sizes.filter(pl.col("gpu_years") > 0).drop_nulls("value").join(counts, on="value", how="left").fill_null(0)
    categories: dict[str, dict[str, int]] = defaultdict(dict)
    by_cause = theirs.filter("counted").group_by("value", pl.col("category").fill_null("other")).len()
    for value, category, count in by_cause.sort("len", "category", descending=[True, False]).iter_rows():
        categories[value][category] = count
    rows = rows.sort("value").with_columns(rate=pl.col("failures") / pl.col("gpu_years"))
    return rows.with_columns(categories=pl.Series([categories[value] for value in rows["value"]], dtype=pl.Object))


def _confounders(record: Record, field: str, places: list[str]) -> dict[str, Integers]:
    """The other fields that hosts share. A rack is not adjusted for its switch, which would leave it few peers."""
    found = {}
    for written in record.fields.drop(field):
        if field in places and written.name in places:
            continue
        values = _one_spelling(written)
        if 2 * values.drop_nulls().n_unique() <= record.spans["host"].filter(values.is_not_null()).n_unique():
            found[written.name] = values.rank("dense").fill_null(0).cast(pl.Int64).to_numpy()
    return found


def _without_ratios(groups: pl.DataFrame) -> list[Group]:
    unknown = dict.fromkeys(("ratio", "low", "high", "raw_ratio", "raw_low", "raw_high"))
    unjudged = groups.with_columns(**unknown, verdict=pl.lit("unclear"), adjusted_for=[], confounded_with=[])
    return rows_of(unjudged, Group)


def _with_ratios(groups: pl.DataFrame, design: Design) -> list[Group]:
    with one_thread():
        raw, (ratios, confounded_with) = design.raw(), design.adjusted()
    worse, better = design.stand_out(ratios)
    factors = [*(name for name in design.factors if name != TIME), TIME]  # with one period, time is the same for all
    figures: dict[str, Any] = {
        prefix + name: pl.Series(getattr(these, name)).replace(math.inf, None).fill_nan(None)
        for prefix, these in (("", ratios), ("raw_", raw))
        for name in ("ratio", "low", "high")
    }
    names = pl.List(pl.String)
    rows = groups.with_columns(
        **figures,
        verdict=pl.Series(np.select([worse, better], ["worse", "better"], "unclear")),
        adjusted_for=pl.Series([[f for f in factors if f not in out] for out in confounded_with], dtype=names),
        confounded_with=pl.Series(confounded_with, dtype=names),
    )
    # By what is sure of each, so that a small group's wild ratio does not lead.
    order = np.lexsort((-np.where(better, ratios.high, ratios.low).round(9), better, ~worse))
    return rows_of(rows[order], Group)
