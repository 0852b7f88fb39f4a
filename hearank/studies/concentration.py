"""Whether failures gather on some hosts more than they would if all hosts were alike."""

from dataclasses import dataclass
from datetime import datetime
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from hearank.core import DAY, NotEnoughDataError, count_of, track
from hearank.core.arrays import Floats
from hearank.domain.risk_list import share_of
from hearank.evaluation.intervals import Estimate
from hearank.history.fleet import History
from hearank.history.observation.gaps import record_end, unobserved_spans
from hearank.studies.chance import ALPHA
from hearank.studies.figure import Panel
from hearank.studies.question import Question
from hearank.studies.result import Study, Table

_TOP_PERCENT = 10
_WINDOW = 90 * DAY
_STEP_DAYS = 30
_LEAST_OF_A_QUARTER = 45 * DAY
_LEAST_FAILURES = 10
_DRAWS = 499
_SERIES = {"this fleet": "top_share", "if alike": "if_alike"}
_FIGURES = {"hosts": ",d", "failures": ",d", "top_share": ".1%", "if_alike": ".1%", "chi_squared": ",.0f", "p": ".3f"}


@dataclass(frozen=True)
class _Period:
    """For each host in service in it: its failures, and its observed days in service."""

    failures: Floats
    days: Floats


def study(question: Question) -> Study:
    question.require_inventory()
    incidents = question.incidents()
    first = incidents.select(pl.min("start")).item().replace(hour=0, minute=0, second=0, microsecond=0)
    last = record_end(question.history)
    start, end = max(question.start or first, first), min(question.end or last, last)
    service = _observed_service(question.history)
    whole = _period(service, incidents, start, end)
    if whole.failures.sum() < _LEAST_FAILURES:
        raise NotEnoughDataError(
            f"From {start.date()} to {end.date()} there are under {_LEAST_FAILURES} failures on hosts in service, "
            "which is too few to study. Widen --from and --to, or import more history."
        )
    step = (question.step_days or _STEP_DAYS) * DAY
    ends = [end - back * step for back in range((end - start - _WINDOW) // step, -1, -1)]
    quarters = _quarters(start, end)
    spans = [(start, end), *quarters.values(), *((time - _WINDOW, time) for time in ends)]
    periods = (_period(service, incidents, *span) for span in spans)
    overall, *rest = track(question.executor.map(_judge, periods), "Drawing fleets whose hosts are alike", len(spans))
    by_quarter = [{"period": name} | row for name, row in zip(quarters, rest, strict=False) if row]
    rolling = [{"until": time} | row for time, row in zip(ends, rest[len(quarters) :], strict=True) if row]

    by_period = [*by_quarter, {"period": "all"} | overall]
    tables = [Table("By quarter", by_period, {"period": ""} | _FIGURES)]
    panels = [Panel.of("By quarter", by_period, "period", _SERIES, percent=True)]
    if rolling:
        tables.append(Table("Rolling 90 days", rolling, {"until": "%Y-%m-%d"} | _FIGURES))
        panels.append(Panel.of("Rolling 90 days", rolling, "until", _SERIES, percent=True))
    notes = [
        f"From {start.date()} to {end.date()}. `if alike` is the top share in {_DRAWS} simulated fleets with "
        "the same failures and days in service, with the range that holds 95% of them; p comes from the same fleets.",
        "With fewer failures than a tenth of the hosts, the top share is 100% in any fleet, and only p tells.",
    ]
    return Study("The top 10% of hosts' share of failures", _finding(overall, by_quarter), tables, panels, notes)


def _quarters(start: datetime, end: datetime) -> dict[str, tuple[datetime, datetime]]:
    firsts = [datetime(y, m, 1, tzinfo=start.tzinfo) for y in range(start.year, end.year + 1) for m in (1, 4, 7, 10)]
    edges = [start, *(time for time in firsts if start < time < end), end]
    return {
        f"{since.year} Q{(since.month + 2) // 3}": (since, until)
        for since, until in pairwise(edges)
        if until - since >= _LEAST_OF_A_QUARTER
    }


def _observed_service(history: History) -> pl.DataFrame:
    """Spans of `host`, `since` and `until` that add up to it: service with `sign` 1, unobserved time with -1."""
    service_intervals = history.service_intervals.select(
        "host", since="in_service_from", until="in_service_until", sign=1
    )
    unobserved = service_intervals.join(unobserved_spans(history), on="host", suffix="_gap").select(
        "host", since=pl.max_horizontal("since", "since_gap"), until=pl.min_horizontal("until", "until_gap"), sign=-1
    )
    return pl.concat([service_intervals, unobserved])


def _period(service: pl.DataFrame, incidents: pl.DataFrame, start: datetime, end: datetime) -> _Period:
    overlap = pl.min_horizontal("until", pl.lit(end)) - pl.max_horizontal("since", pl.lit(start))
    served = (overlap.dt.total_seconds().clip(0) * pl.col("sign")).sum() / DAY.total_seconds()
    # Service intervals may overlap, but no host serves for longer than the period lasts.
    days = served.clip(upper_bound=(end - start) / DAY)
    counts = incidents.filter(pl.col("start").is_between(start, end, "left")).group_by("host").len()
    hosts = service.group_by("host").agg(days=days).filter(pl.col("days") > 0).join(counts, on="host", how="left")
    hosts = hosts.fill_null(0).sort("days", "len")
    return _Period(hosts["len"].cast(pl.Float64).to_numpy(), hosts["days"].to_numpy())


def _judge(period: _Period) -> dict[str, Any]:
    """Most hosts expect far less than one failure, where chi-squared tables do not hold, so p is simulated.

    Days in service enter the simulated fleets, but not the statistic. A failure often ends its host's service, and
    dividing by those few days would make one failure look like concentration.
    """
    hosts, total = len(period.days), int(period.failures.sum())
    if not total:
        return {}
    top = share_of(hosts, _TOP_PERCENT)

    def statistics(counts: NDArray[Any]) -> tuple[float, float]:
        """Hosts without a failure may be left out: the sum of (O - E)² / E is that of O² / E, less the total."""
        return np.sort(counts)[-top:].sum() / total, (counts**2).sum() * hosts / total - total

    random, edges = np.random.default_rng(0), period.days.cumsum()
    fleets = (edges.searchsorted(random.uniform(0, edges[-1], total)) for _ in range(_DRAWS))
    shares, squares = np.array([statistics(np.unique_counts(struck).counts) for struck in fleets]).T
    share, chi_squared = statistics(period.failures)
    return {
        "hosts": hosts,
        "failures": total,
        "top_share": float(share),
        "if_alike": Estimate(float(shares.mean()), *map(float, np.quantile(shares, [ALPHA / 2, 1 - ALPHA / 2]))),
        "chi_squared": float(chi_squared),
        "p": (1 + int((squares >= chi_squared).sum())) / (1 + _DRAWS),
    }


def _finding(overall: dict[str, Any], quarters: list[dict[str, Any]]) -> str:
    shares = (
        f"The top {_TOP_PERCENT}% of hosts hold {overall['top_share']:.0%} of failures, "
        f"against {overall['if_alike'].value:.0%} if all hosts were alike"
    )
    if overall["p"] > ALPHA:
        return f"{shares}, and the difference can't be told from chance (p = {overall['p']:.2f})."
    uneven = sum(row["p"] <= ALPHA for row in quarters)
    steadily = f" and in {uneven} of {count_of(len(quarters), 'quarter')}" if quarters else ""
    return f"{shares}: failures do concentrate, over the whole period (p = {overall['p']:.3f}){steadily}."
