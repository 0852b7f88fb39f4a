"""Where each attempt's time went. A scheduler records when a job stopped, but not when it last saved."""

from datetime import timedelta

import polars as pl

from hearank.impact import Recovery

# An id that comes again after longer than this has wrapped around.
_SAME_JOB_WITHIN = timedelta(days=30)
SECONDS = (pl.col("end") - pl.col("start")).dt.total_seconds(fractional=True)


def with_jobs(attempts: pl.DataFrame) -> pl.DataFrame:
    """Add the `job_number` that the attempts of one job share, and the seconds of `wait` until the next of them."""
    ordered = attempts.sort("cluster", "job", "start", "end")
    same_id = pl.all_horizontal(pl.col(name).eq_missing(pl.col(name).shift(-1)) for name in ("cluster", "job"))
    wait = pl.col("start").shift(-1) - pl.col("end")
    goes_on = (same_id & (wait <= _SAME_JOB_WITHIN) & (pl.col("state") != "COMPLETED")).fill_null(False)
    return ordered.with_columns(
        job_number=(~goes_on.shift(fill_value=False)).cum_sum(),
        wait=pl.when(goes_on).then(wait.dt.total_seconds(fractional=True).clip(0)),
    )


def with_intervals(attempts: pl.DataFrame, job: Recovery) -> pl.DataFrame:
    """Add each attempt's checkpoint `interval`: as stated, or else the best for its `size` at the measured rate."""
    host_seconds, stops = attempts.select((SECONDS * pl.col("size")).sum(), pl.sum("stops")).row(0)
    rate = stops / host_seconds if host_seconds else 0
    intervals = {size: float(job.interval_at(rate * size)) for size in attempts["size"].unique()}
    return attempts.with_columns(interval=pl.col("size").replace_strict(intervals, return_dtype=pl.Float64))


def stop_costs(job: Recovery) -> dict[str, pl.Expr]:
    """The GPU-seconds that a stop cost at an attempt's end, and that one usually would at any moment of it."""
    gpus, slowed = pl.col("gpus"), job.slow_recovery * (1 - job.recovery_speed)
    return {
        "stop_cost": time_spent(pl.lit(1), pl.lit(0), job)["lost"] + gpus * slowed,
        "usual_stop_cost": gpus * (pl.min_horizontal("interval", SECONDS) / 2 + job.restart + slowed),
    }


def time_spent(stops: pl.Expr, wait: pl.Expr, job: Recovery) -> dict[str, pl.Expr]:
    """An attempt's GPU-seconds, if it had so many `stops`, each with this `wait`. What was predicted is a fraction.

    A stop costs half an interval's work, or all of it if the attempt was too short to have saved, and a restart.
    """
    interval, gpus = pl.col("interval"), pl.col("gpus")
    saves = (SECONDS / (interval + job.save)).floor() if job.save else pl.lit(0)
    rolled_back = pl.when(interval + job.save > SECONDS).then(SECONDS).otherwise(interval / 2)
    lost = stops * (rolled_back + job.restart)
    kept = SECONDS - saves * job.save - lost
    worked = gpus * (kept - stops * job.slow_recovery * (1 - job.recovery_speed))
    slowed = worked.clip(0) * (1 - pl.col("speed"))
    return {
        "lost": gpus * lost,
        "kept": gpus * kept,
        "slowed": slowed,
        "useful": worked - slowed,
        "wall": gpus * (SECONDS + stops * wait),
    }
