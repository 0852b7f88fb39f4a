"""What failures really cost, from the site's own jobs, beside what the lists predicted."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Annotated, Any

import polars as pl

from hearank.advice.control import draw_control
from hearank.advice.measured.accounts import SECONDS, stop_costs, time_spent, with_intervals, with_jobs
from hearank.advice.measured.fair_test import FairTest, fair_test, tested_runs
from hearank.advice.measured.figures import Figures, OfMonth, OfSize, OfTier, figures_by
from hearank.advice.measured.predicted_risk import CONTROL, NO_LIST, with_predicted_risk
from hearank.advice.measured.savings import REPLAY_ASSUMES, Saving, measured_saving, replayed_saving
from hearank.advice.measured.slowness import with_speeds
from hearank.advice.measured.stand_in import with_stand_in
from hearank.core import DAY_SECONDS, NotEnoughDataError, count_of, format_duration
from hearank.core.display import Displayed
from hearank.core.results import HIDDEN, INLINE, As, Named
from hearank.domain.attempts import with_each_host
from hearank.domain.risk_list import RiskList
from hearank.domain.tiers import Tier
from hearank.history.events.killed_jobs import with_blame
from hearank.history.fleet import History
from hearank.history.names.matching import all_aliases, find_renames
from hearank.impact import Recovery
from hearank.settings import Settings

_SIZES = {"1": 1, "2-7": 7, "8-31": 31, "32-127": 127, "128-511": 511, "512+": 10**9}  # each class, and its most hosts
_TIERS = [*(tier.value for tier in Tier), CONTROL, NO_LIST]


@dataclass(frozen=True, eq=False)
class MeasuredImpact(Displayed):
    start: Annotated[datetime, Named("from"), "When the first attempt began."]
    end: Annotated[datetime, Named("to"), "When the last ended."]
    simulated: Annotated[bool, "Whether any of its data is made up."]
    total: Annotated[dict[str, Any], As(Figures), INLINE]
    money_lost: Annotated[float, "What the lost GPU-hours cost."]
    money_slowed: Annotated[float, "And the slowed ones."]
    currency: Annotated[str, "Of those sums."]
    by_size: Annotated[pl.DataFrame, As(list[OfSize]), "The same by the jobs' number of hosts."] = field(repr=False)
    by_month: Annotated[pl.DataFrame, As(list[OfMonth]), "By month."] = field(repr=False)
    by_tier: Annotated[pl.DataFrame, As(list[OfTier]), "By the hosts' tier."] = field(repr=False)
    fair_test: Annotated[FairTest | None, "Null unless there is a control."]
    savings: Annotated[list[Saving], "What the lists are worth: by the fair test first, and then by a replay."]
    no_saving: Annotated[str | None, "Why there is none."]
    assumed: Annotated[dict[str, str], "What the records do not say, by name."]
    notes: Annotated[list[str], "What a reader must know."]
    # For each attempt: its `job_number`, `end` and `stops`, and the GPU-seconds `lost` and `slowed`.
    attempts: Annotated[pl.DataFrame, HIDDEN] = field(repr=False)

    @property
    def jobs(self) -> int:
        return int(self.total["jobs"])

    @property
    def interruptions(self) -> int:
        return int(self.total["interruptions"])

    @property
    def assumptions(self) -> str:
        return "; ".join(say_assumed(self.assumed))

    def _displayed(self) -> Mapping[str, Any]:
        return {**super()._displayed(), "attempts": None}


def say_assumed(assumed: Mapping[str, str]) -> Iterator[str]:
    return (f"{name.replace('_', ' ')}: {value}" for name, value in assumed.items())


def measure_jobs(
    attempts: pl.DataFrame, history: History, lists: Iterable[RiskList], settings: Settings, job: Recovery
) -> MeasuredImpact:
    """`lists` are those that were in force, newest first."""
    runs, left_out = _runs(with_jobs(attempts), history, settings)
    if runs.is_empty():
        raise NotEnoughDataError(
            f"None of the {count_of(attempts.height, 'attempt')} ran on a host of the inventory. "
            "If the names differ, map them in fleet.aliases."
        )
    runs = with_predicted_risk(with_blame(runs, history.all_failures), lists, settings)
    runs = runs.with_columns(host_days=SECONDS / DAY_SECONDS, predicted=pl.col("rate") * SECONDS)
    whole = _attempts(runs, history.slowdowns, job)
    replayed = replayed_saving(with_stand_in(runs, history, settings.impact.avoid_percent), whole, settings.impact)
    runs = runs.select("attempt", "host", "tier", "blame", "host_days", "predicted").join(whole, on="attempt")

    total = figures_by(runs, pl.lit("all").alias("group")).drop("group").row(0, named=True)
    total["interruptions"] = round(total["interruptions"])
    size = pl.coalesce(pl.when(pl.col("size") <= most).then(pl.lit(name)) for name, most in _SIZES.items())
    counted = pl.col("interruptions").round().cast(pl.Int64)
    test, measured = _fair_test(runs, history, settings)
    savings = [one for one in (measured, replayed) if isinstance(one, Saving)]
    return MeasuredImpact(
        start=whole["start"].sort()[0],
        end=whole["end"].sort()[-1],
        simulated=history.simulated,
        total=total,
        money_lost=total["gpu_hours_lost"] * settings.impact.gpu_hour_price,
        money_slowed=total["gpu_hours_slowed"] * settings.impact.gpu_hour_price,
        currency=settings.impact.currency,
        by_size=figures_by(runs, size.cast(pl.Enum(list(_SIZES))).alias("hosts")).with_columns(counted),
        by_month=figures_by(runs, pl.col("end").dt.strftime("%Y-%m").alias("month")).with_columns(counted),
        by_tier=figures_by(runs, pl.col("tier").cast(pl.Enum(_TIERS))),
        fair_test=test,
        savings=savings,
        no_saving=None if savings else f"No saving can be stated: {replayed}.",
        assumed=dict(_assumed(whole, job, settings)) | (REPLAY_ASSUMES if replayed in savings else {}),
        notes=list(_notes(runs, whole, left_out)),
        attempts=whole.select("job_number", "end", "stops", "lost", "slowed"),
    )


def _runs(attempts: pl.DataFrame, history: History, settings: Settings) -> tuple[pl.DataFrame, int]:
    """A row for each host of each attempt that could use GPUs, by the fleet's name for it, and how many could not."""
    # A cluster that counts no GPU in any job does not count them.
    stated = pl.when(pl.max("gpus").over("cluster") > 0).then("gpus")
    runs = with_each_host(attempts.with_columns(stated_gpus=stated).drop("gpus").with_row_index("attempt"))
    fleet = history.service_intervals.unique("host", keep="last").select("host", "gpus", is_listed=True)
    names = [fleet["host"], history.all_failures["host"], runs["host"], runs["failed_host"].drop_nulls()]
    renames = find_renames(
        [some.unique() for some in names], all_aliases(settings.fleet.aliases, history.service_intervals)
    )
    runs = runs.with_columns(pl.col("host", "failed_host").replace(renames)).join(fleet, on="host", how="left")
    if history.has_inventory:
        runs = runs.filter((pl.col("stated_gpus") > 0).fill_null(False) | (pl.count("is_listed").over("attempt") > 0))
    left_out = attempts.height - runs["attempt"].n_unique()
    return runs.with_columns(pl.col("gpus").fill_null(settings.fleet.gpus_per_host)), left_out


def _attempts(runs: pl.DataFrame, slowdowns: pl.DataFrame, job: Recovery) -> pl.DataFrame:
    """A row for each attempt, with its GPU-seconds as they went and, where a list knew its hosts, as predicted."""
    whole = runs.group_by("attempt").agg(
        pl.first("size", "job_number", "start", "end", "wait"),
        gpus=pl.coalesce(pl.first("stated_gpus"), pl.sum("gpus")),
        gpus_assumed=pl.first("stated_gpus").is_null(),
        share=pl.min_horizontal(pl.first("stated_gpus") / pl.sum("gpus"), 1),
        stops=pl.sum("blame").round(),
        predicted_stops=pl.mean("predicted") * pl.len(),
    )
    usual_wait = pl.col("wait").filter(pl.col("stops") > 0).mean().fill_null(job.queue)
    predicted = time_spent(pl.col("predicted_stops"), usual_wait, job)
    return with_intervals(with_speeds(whole, runs, slowdowns), job).with_columns(
        **time_spent(pl.col("stops"), pl.col("wait").fill_null(job.queue), job),
        **stop_costs(job),
        predicted_useful=predicted["useful"],
        predicted_wall=predicted["wall"],
    )


def _fair_test(runs: pl.DataFrame, history: History, settings: Settings) -> tuple[FairTest | None, Saving | None]:
    if not settings.control.percent:
        return None, None
    drawn = draw_control(history.service_intervals.unique("host", keep="last"), history.topology, settings.control)
    test = fair_test(runs, drawn, settings.control)
    return test, measured_saving(test, tested_runs(runs, drawn, settings.control), settings.impact)


def _assumed(attempts: pl.DataFrame, job: Recovery, settings: Settings) -> Iterator[tuple[str, str]]:
    def said(seconds: float) -> str:
        return format_duration(timedelta(seconds=seconds))

    best = "the best for each job's size, at the measured rate"
    yield "checkpoint_interval", said(job.interval) if job.interval else best
    yield "save", said(job.save)
    yield "restart", said(job.restart)
    yield (
        "slow_recovery",
        f"{said(job.slow_recovery)} at {job.recovery_speed:.0%} speed" if job.slow_recovery else "none",
    )
    if unrequeued := attempts.filter(pl.col("stops") > 0)["wait"].null_count():
        yield (
            "queue",
            f"{said(job.queue)}, for {count_of(unrequeued, 'interruption')} with no requeue on record",
        )
    if uncounted := int(attempts["gpus_assumed"].sum()):
        yield "gpus", f"all of their hosts' GPUs, for {count_of(uncounted, 'attempt')} with no count"
    yield "gpu_hour_price", f"{settings.impact.gpu_hour_price:g} {settings.impact.currency}"


def _notes(runs: pl.DataFrame, attempts: pl.DataFrame, left_out: int) -> Iterator[str]:
    if left_out:
        yield f"Left out: {count_of(left_out, 'attempt')} with no GPU on record, on no host of the inventory."
    if unlisted := attempts["predicted_stops"].null_count():
        yield f"Nothing is predicted of {count_of(unlisted, 'attempt')} whose hosts were in no list at the time."
    if shared := runs.filter(pl.col("blame").is_between(0, 1, closed="none"))["attempt"].n_unique():
        yield (
            f"For {count_of(shared, 'interruption')} no one host is to blame, which blurs every difference between "
            "tiers, and the fair test. Slurm's node events would name it."
        )
