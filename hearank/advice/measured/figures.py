"""What failures cost a group of attempts."""

from typing import Annotated, TypedDict

import polars as pl
import scipy

from hearank.advice.measured.accounts import SECONDS
from hearank.core import HOUR_SECONDS


class Figures(TypedDict):
    jobs: Annotated[int, "How many ran. A requeued job counts once."]
    attempts: Annotated[int, "How many runs they had."]
    interruptions: Annotated[float, "Those that a host's failure ended. One may be shared among tiers."]
    host_days: Annotated[float, "Spent in jobs."]
    gpu_hours: Annotated[float, "The same, in GPU-hours."]
    gpu_hours_lost: Annotated[float, "To rolled-back work and restarts."]
    gpu_hours_slowed: Annotated[float, "Lost, beside those, by all of a job's GPUs in waiting for a slow one."]
    tor: Annotated[float | None, "Training overhead ratio: the share of the time that was useful."]
    ettr: Annotated[float | None, "Effective training time ratio: the same, with slow running counted as useful."]
    per_1000_host_days: Annotated[float | None, "The rate of interruptions."]
    per_1000_host_days_low: Annotated[float | None, "The lower end of its 95% interval."]
    per_1000_host_days_high: Annotated[float | None, "The upper end."]
    predicted_per_1000_host_days: Annotated[float | None, "The rate that the lists foretold."]
    predicted_tor: Annotated[float | None, "The TOR at that rate, and at the measured speed."]
    predicted_share: Annotated[float | None, "Of the host-days, the share for which there was a list."]


class OfSize(Figures):
    hosts: Annotated[str, "The range of sizes, such as `8-31`."]


class OfMonth(Figures):
    month: Annotated[str, "In which the attempts ended, such as `2025-03`."]


class OfTier(Figures):
    tier: Annotated[str, "That the hosts had when the attempts began, or `control` or `no list`."]


def figures_by(runs: pl.DataFrame, group: pl.Expr) -> pl.DataFrame:
    """Interruptions and what they lost go to the hosts that are to blame. All hosts of a job share its TOR and ETTR."""

    def total(name: str) -> pl.Expr:
        return (pl.col(name) / pl.col("size")).sum()

    def share(part: str, whole: str) -> pl.Expr:
        return pl.when(total(whole) > 0).then((total(part) / total(whole)).clip(0, 1))

    days, listed_days = pl.sum("host_days"), pl.col("host_days").filter(pl.col("predicted").is_not_null()).sum()
    rows = runs.group_by(group).agg(
        jobs=pl.n_unique("job_number"),
        interruptions=pl.sum("blame"),
        attempts=pl.n_unique("attempt"),
        host_days=days,
        gpu_hours=(pl.col("gpus") * SECONDS / pl.col("size")).sum() / HOUR_SECONDS,
        gpu_hours_lost=(pl.col("lost") * pl.col("blame")).sum() / HOUR_SECONDS,
        gpu_hours_slowed=total("slowed") / HOUR_SECONDS,
        tor=share("useful", "wall"),
        ettr=share("kept", "wall"),
        predicted_per_1000_host_days=pl.when(listed_days > 0).then(1000 * pl.sum("predicted") / listed_days),
        predicted_tor=share("predicted_useful", "predicted_wall"),
        predicted_share=pl.when(days > 0).then(listed_days / days),
    )
    # Garwood's interval for a count.
    stops = rows["interruptions"].to_numpy()
    counts = {
        "": stops,
        "_low": scipy.special.gammaincinv(stops, 0.025),
        "_high": scipy.special.gammaincinv(stops + 1, 0.975),
    }
    per_1000 = pl.when(pl.col("host_days") > 0).then(1000 / pl.col("host_days"))
    rates = {
        f"per_1000_host_days{end}": pl.lit(pl.Series(count)).fill_nan(0) * per_1000 for end, count in counts.items()
    }
    return rows.with_columns(**rates).sort(pl.nth(0))
