"""Did it work? How often a host fails again after each kind of repair."""

import math
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from hearank.core import DAY, DAY_SECONDS, NotEnoughDataError, count_of
from hearank.evaluation.intervals import Estimate
from hearank.features.exposure import Service
from hearank.features.index import Index
from hearank.history.fleet import History
from hearank.history.observation.gaps import record_end, record_start
from hearank.studies.chance import join_with_and, sure_side
from hearank.studies.figure import Panel
from hearank.studies.question import Question
from hearank.studies.repairs import rates
from hearank.studies.repairs.watches import LATEST_REPAIR, WATCH_DAYS, Followed, follow
from hearank.studies.result import Study, Table

_KINDS = {"none": "no recorded repair", "reset": "a reset", "swap": "a swap", "other": "another repair"}
_ANY, _RARE = "any", "(rare ones)"
_WEEK, _MONTH = "within_7_days", f"within_{WATCH_DAYS}_days"
_SEASON = 91 * DAY  # over which the fleet's usual rate is taken
_NO_FADING = 1e15  # a half-life, in days
_DRAWN_CATEGORIES = 12
_NOT_RANDOM = "Repairs were not assigned at random, so a difference between them does not show what a repair does."
Row = dict[str, Any]


def study(question: Question) -> Study:
    if question.history.failures.is_empty():
        raise NotEnoughDataError("The store holds no failure outside an outage. Import or ingest some first.")
    first, last = record_start(question.history) or question.history.as_of, record_end(question.history)
    start, end = max(question.start or first, first), min(question.end or last, last)
    if start >= end:
        raise NotEnoughDataError(f"The record runs from {first.date()} to {last.date()}. Choose --from and --to in it.")
    history = question.history.until(end)
    followed = follow(history, start)
    extent = _extent(followed, start, end)
    if not rates.are_enough(followed.watches):
        raise NotEnoughDataError(
            f"{extent} That is too few to study: it takes {rates.LEAST_REPAIRS} repairs on {rates.LEAST_HOSTS} hosts. "
            "Widen --from and --to, or import more history."
        )
    watches = followed.watches.with_columns(usual=_usual_rates(history, followed, start))
    kinds = [_row(watches, kind) for kind in _KINDS] + [_row(watches, _ANY)]
    categories = _by_category(watches)
    notes = [
        extent,
        "A relapse is the host's next failure of any category, timed from when it was back. Outages count as neither.",
        "`none`: nothing is on record. `other`: it ended, and no one says how. A repair up to "
        f"{LATEST_REPAIR.days} days after the host was back counts from its own time on.",
        "`against fleet` is the rate of relapse over all hosts' rate of failure in that season."
        if history.has_inventory
        else "There is no figure against the fleet, as only hosts that failed are known. See `hearank import hosts`.",
        "`against others` is the rate over that after the other kinds, among hosts that had been back for as long.",
        "Operators choose the repair by how bad the fault looks, and record some more faithfully than others.",
    ]
    tables = _tables(kinds, categories, with_slots=watches["same_slot"].count() > 0)
    return Study("Which repairs last", _finding(kinds), tables, _panels(kinds, categories), notes)


def _extent(followed: Followed, start: datetime, end: datetime) -> str:
    watches = followed.watches
    left_out = join_with_and([f"{count:,} {why}" for why, count in followed.left_out.items()])
    return (
        f"From {start.date()} to {end.date()}: {count_of(watches.height, 'repair')} on "
        f"{count_of(watches['host'].n_unique(), 'host')}.{f' Incidents left out: {left_out}.' if left_out else ''}"
    )


def _usual_rates(history: History, followed: Followed, start: datetime) -> pl.Series:
    """The fleet's incidents for each day that a host was up and observed, in the season of each repair."""
    since = followed.watches["since"].dt.epoch("s").to_numpy()
    if not history.has_inventory:
        return pl.Series(np.zeros(len(since)))
    seasons = max(1, round((history.as_of - start) / _SEASON))
    edges = np.linspace(math.floor(start.timestamp()), history.as_of.timestamp(), seasons + 1)
    exposure = Service.of(Index.of(history)).exposure_at(math.ceil(edges[-1]))
    days = np.diff([replace(exposure, now=edge / DAY_SECONDS).observed_days(_NO_FADING).sum() for edge in edges])
    counts, _ = np.histogram(followed.starts.dt.epoch("s").to_numpy(), edges)
    return pl.Series((counts / days.clip(1))[np.searchsorted(edges[1:-1], since, "right")])


def _row(watches: pl.DataFrame, kind: str) -> Row:
    own = watches if kind == _ANY else watches.filter(kind=kind)
    month = rates.relapsed_within(own, WATCH_DAYS)
    doubt = "too few to tell" if not rates.are_enough(own) else f"too few watched for {WATCH_DAYS} days"
    figures = {
        _WEEK: rates.relapsed_within(own, 7),
        _MONTH: month,
        "against_fleet": rates.against_usual(own),
        "against_others": rates.against_others(watches, kind),
        "same_category": rates.share_of(own, "same_category"),
        "same_slot": rates.share_of(own, "same_slot"),
    }
    return {
        "repair": kind,
        "repairs": own.height,
        "hosts": own["host"].n_unique(),
        "relapses": int(own["relapsed"].sum()),
        **figures,
        "note": None if month else doubt if own.height else "none on record",
    }


def _by_category(watches: pl.DataFrame) -> list[Row]:
    """The commonest first. A category has a row for each kind of repair that it had, and one for all if several."""
    is_rare = pl.len().over("category") < rates.LEAST_REPAIRS
    pooled = watches.with_columns(category=pl.when(is_rare).then(pl.lit(_RARE)).otherwise("category"))
    parts = pooled.partition_by("category", as_dict=True)
    rows = []
    for (category,), part in sorted(parts.items(), key=lambda item: (item[0] == (_RARE,), -item[1].height, item[0])):
        kinds = [kind for kind in _KINDS if kind in part["kind"]]
        rows += [{"category": category} | _row(part, kind) for kind in ([_ANY, *kinds] if kinds[1:] else kinds)]
    return rows


def _tables(kinds: list[Row], categories: list[Row], *, with_slots: bool) -> list[Table]:
    counts = {"repair": "", "repairs": ",d", "hosts": ",d", "relapses": ",d"}
    compared = {"against_fleet": ".1f", "against_others": ".2f", "same_category": ".0%"}
    shown = {
        "By repair": (kinds, counts | {_WEEK: ".1%", _MONTH: ".1%", "note": ""}),
        "Relapses": (kinds, {"repair": ""} | compared | ({"same_slot": ".0%"} if with_slots else {})),
        "By category": (categories, {"category": ""} | counts | {_MONTH: ".1%", "against_fleet": ".1f", "note": ""}),
    }
    return [
        Table(title, [{column: row[column] for column in columns} for row in rows], columns)
        for title, (rows, columns) in shown.items()
    ]


def _panels(kinds: list[Row], categories: list[Row]) -> list[Panel]:
    # Between two dollar signs, matplotlib would read a category as a formula.
    overall = {row["category"].replace("$", r"\$"): row[_MONTH] for row in reversed(categories)}
    names = [*reversed(overall)][:_DRAWN_CATEGORIES]
    spans = {"within 7 days": _WEEK, f"within {WATCH_DAYS} days": _MONTH}
    return [
        Panel.of("Relapsed, by repair", kinds, "repair", spans, percent=True),
        Panel(f"Within {WATCH_DAYS} days, by category", names, {"": [overall[name] for name in names]}, percent=True),
    ]


def _finding(rows: list[Row]) -> str:
    *kinds, _ = rows
    shares = [f"{row[_MONTH].value:.1%} after {_KINDS[row['repair']]}" for row in kinds if row[_MONTH]]
    if not shares:
        return f"No kind of repair has enough cases that were watched for {WATCH_DAYS} days. {_NOT_RANDOM}"
    ratios = {row["repair"]: row["against_others"] for row in kinds if row["against_others"]}
    sides = {kind: _sure_side_of_one(ratio, len(ratios)) for kind, ratio in ratios.items()}
    verdicts = [
        f"{word} after {join_with_and(found)}"
        for side, word in ((-1, "rarer"), (1, "more common"))
        if (found := [_KINDS[kind] for kind in sides if sides[kind] == side])
    ]
    if verdicts:
        verdict = f"Beyond chance, relapses are {', and '.join(verdicts)}."
    else:
        verdict = "The kinds can't be told apart." if ratios else "There are too few of other kinds to compare."
    return f"Relapse within {WATCH_DAYS} days is {join_with_and(shares)}. {verdict} {_NOT_RANDOM}"


def _sure_side_of_one(ratio: Estimate, among: int) -> int:
    """A ratio's interval is lopsided. On this scale it is about even, and 0 is no trouble."""
    angles = np.arctan(np.sqrt(np.array([ratio.value, ratio.low, ratio.high])))
    return sure_side(Estimate(*angles.tolist()), math.atan(1), among)
