"""Whether steering helped: large jobs' interruptions a busy host-day, on steered domains and on unsteered ones."""

import math
from dataclasses import dataclass, replace
from datetime import date
from typing import Annotated

import polars as pl

from hearank.core import DAY, count_of
from hearank.core.results import HIDDEN, Named
from hearank.evaluation.intervals import Estimate
from hearank.evaluation.rate_ratio import Arm, RateRatio, rate_ratio
from hearank.settings.control import ControlSettings


@dataclass(frozen=True)
class Side:
    domains: Annotated[int, "On which jobs ran."]
    busy_host_days: Annotated[float, "Spent in those jobs."]
    interruptions: Annotated[float, "That its hosts are to blame for."]


@dataclass(frozen=True)
class FairTest:
    steered: Annotated[Side, "The domains that hearank steers."]
    control: Annotated[Side, "Those that it leaves alone."]
    drawn: Annotated[list[str], "The control's domains."]
    verdict: Annotated[str, "The result, in words."] = ""
    decided: Annotated[bool, "Whether it can tell yet."] = False
    ratio: Annotated[Estimate | None, HIDDEN] = None
    more_days: Annotated[float | None, "That it needs. Null if it has decided, or no time will do."] = None

    @property
    def ratio_value(self) -> Annotated[float | None, Named("ratio"), "The steered rate over the control's."]:
        return self.ratio.value if self.ratio else None

    @property
    def ratio_low(self) -> Annotated[float | None, "The lower end of its 95% interval."]:
        return self.ratio.low if self.ratio else None

    @property
    def ratio_high(self) -> Annotated[float | None, "The upper end."]:
        return self.ratio.high if self.ratio else None

    @property
    def comparison(self) -> str:
        """The ratio in words, once the control has had an interruption."""
        is_known = self.ratio and math.isfinite(self.ratio.value)
        return f"Week for week, the steered rate was {self.ratio:.2f} times the control's." if is_known else ""


def tested_runs(runs: pl.DataFrame, drawn: pl.DataFrame, control: ControlSettings) -> pl.DataFrame:
    """Those that count, each with its `domain` and whether that is a `control`."""
    day = pl.col("start").dt.date()
    is_tested = (pl.col("size") >= control.min_hosts) & (day >= control.since) & (day < (control.until or date.max))
    return runs.filter(is_tested).join(drawn, on="host")


def fair_test(runs: pl.DataFrame, drawn: pl.DataFrame, control: ControlSettings) -> FairTest:
    """`runs` has a row for each host of each attempt, with its `host_days` and `blame`. `drawn` is `draw_control`'s."""
    tested = tested_runs(runs, drawn, control)
    sides = (tested.filter(control=is_control) for is_control in (False, True))
    steered, unsteered = (
        Side(rows["domain"].n_unique(), float(rows["host_days"].sum()), float(rows["blame"].sum())) for rows in sides
    )
    result = FairTest(steered, unsteered, drawn.filter("control")["domain"].unique().sort().to_list())
    arms = _arms(tested)
    if min(len(arm.observed) for arm in arms) < 2:
        return replace(result, verdict=f"There is nothing to compare yet. {_what_is_lacking(result, control)}")
    days = (tested.select(pl.max("end")).item() - tested.select(pl.min("start")).item()) / DAY
    return _judged(result, rate_ratio(*arms), control.effect, days)


def _what_is_lacking(test: FairTest, control: ControlSettings) -> str:
    if len(test.drawn) < 2:
        return "The draw gave the control fewer than two domains. Raise control.percent, or choose a narrower level."
    if not (test.steered.domains or test.control.domains):
        return f"No job of {count_of(control.min_hosts, 'host')} or more has run since {control.since}."
    if test.control.domains < 2:
        return "Jobs have run on fewer than two domains of the control. One that asks for hearank_safe never does."
    return "Each side needs jobs on two domains, in a week with an interruption."


def _arms(runs: pl.DataFrame) -> list[Arm]:
    """Each week has its own rate, since a bad week may also be one in which a side is used more than usual."""
    cells = runs.group_by("domain", "control", week=pl.col("start").dt.truncate("1w")).agg(pl.sum("blame", "host_days"))
    shared_weeks = cells.filter(pl.col("host_days") > 0).filter(pl.n_unique("control").over("week") == 2)
    expected = pl.col("host_days") * (pl.sum("blame") / pl.sum("host_days")).over("week")
    domains = (
        shared_weeks.with_columns(expected=expected).group_by("domain", "control").agg(pl.sum("blame", "expected"))
    )
    sides = (domains.filter(pl.col("expected") > 0, control=is_control).sort("domain") for is_control in (False, True))
    return [Arm(side["blame"].to_numpy(), side["expected"].to_numpy()) for side in sides]


def _judged(result: FairTest, found: RateRatio, effect: float, days: float) -> FairTest:
    ratio, sought = found.estimate, 1 - effect / 100
    result = replace(result, ratio=ratio, decided=True)
    if side := ratio.side_of(1):
        return replace(result, verdict=f"Jobs were interrupted {'more' if side > 0 else 'less'} often where steered.")
    if ratio.side_of(sought) > 0:
        return replace(result, verdict=f"Steering did not cut interruptions by as much as {effect:g}%.")
    undecided = f"It can't yet tell. To find a cut of {effect:g}%,"
    for how_long, at_least in (("about", False), ("at least", True)):
        if math.isfinite(times := found.times_as_long(sought, at_least=at_least)):
            more = math.ceil(max(days * (times - 1), 7))
            verdict = f"{undecided} it needs {how_long} {count_of(more, 'more day')} like these."
            return replace(result, decided=False, verdict=verdict, more_days=more)
    verdict = (
        f"{undecided} waiting will not help, since domains differ too much. "
        "Raise control.percent, or choose a narrower control.level."
    )
    return replace(result, decided=False, verdict=verdict)
