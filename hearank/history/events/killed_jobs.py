"""What jobs say of their hosts. One that a node killed is evidence against it. For the rest, see `model.blame`."""

from datetime import timedelta

import polars as pl

from hearank.core import DAY
from hearank.domain.attempts import IS_KILLED, POD_GONE, SHARED_BLAME, with_each_host
from hearank.domain.components import as_whole_jobs, with_likely_components
from hearank.domain.liveness import ANSWERS, TOGETHER
from hearank.domain.records import as_events
from hearank.history.fleet import History

SOURCE = "jobs"
# A job may hang on a dead peer until a timeout ends it, and a health check may find the fault only in the epilog.
BEFORE_THE_END, AFTER_THE_END = timedelta(minutes=30), timedelta(minutes=10)
# Slurm records that a node was set down, and that its jobs died, at one moment.
_SAME_ACT = timedelta(seconds=5)
_MAY_BE_INTERRUPTED = pl.col("state").is_in(["FAILED", "REQUEUED", POD_GONE])


def suspects(killed: pl.DataFrame) -> pl.DataFrame:
    """A row for each `host` that may have killed each `attempt`, with its `share` of the blame."""
    killed = with_likely_components(as_whole_jobs(killed))
    named = killed.select("job", "end", hosts=pl.coalesce("failed_host", "hosts")).with_row_index("attempt")
    return with_each_host(named).select("attempt", "job", "end", "host", share=1 / pl.col("size"))


def kill_events(suspected: pl.DataFrame) -> pl.DataFrame:
    """For the attempts with only one suspect."""
    sole = suspected.filter(share=1).select(
        "host", start="end", source=pl.lit(SOURCE), signal=pl.lit("job_killed"), detail="Killed job " + pl.col("job")
    )
    return as_events(sole)


def excuse_planned(events: pl.DataFrame) -> pl.DataFrame:
    """Judged events, in which a node that was set down for no fault has not failed, though its jobs died."""
    kills = events.with_row_index("row").filter(source=SOURCE).select("row", "host", end="start")
    if kills.is_empty():
        return events
    excused = kills.with_columns(verdict=_excuse(kills, events)).drop_nulls("verdict")
    return events.with_columns(events["verdict"].clone().scatter(excused["row"], excused["verdict"]))


def share_blame(suspected: pl.DataFrame, events: pl.DataFrame) -> pl.DataFrame:
    """`SHARED_BLAME` for the attempts with several suspects, unless other evidence has settled which it was."""
    if (several := suspected.filter(pl.col("share") < 1)).is_empty():
        return SHARED_BLAME.to_frame()
    explained = _struck(several, events.filter(verdict="failure"))
    explained |= _excuse(several, events).is_not_null()
    unexplained = several.filter(~pl.lit(explained).any().over("attempt"))
    # Until then, the evidence that would settle it may still come.
    return unexplained.select("host", time=pl.col("end") + AFTER_THE_END, job="job", share="share")


def with_blame(runs: pl.DataFrame, failures: pl.DataFrame) -> pl.DataFrame:
    """To a row for each host of each `attempt`, add its share of the `blame`. Those of an interruption add up to 1.

    It goes to the `failed_host`, or else to the hosts that had a failure just then, or else to all alike.
    """
    named = (pl.col("host") == pl.col("failed_host")).fill_null(False)
    struck = pl.col("struck") & (IS_KILLED | _MAY_BE_INTERRUPTED)
    suspicion = pl.when(IS_KILLED & named).then(3).when(struck).then(2).when(IS_KILLED).then(1).otherwise(0)
    return (
        runs.with_columns(struck=_struck(runs, failures))
        .with_columns(blame=suspicion)
        .with_columns(blame=(pl.col("blame") > 0) & (pl.col("blame") == pl.max("blame").over("attempt")))
        .with_columns(blame=(pl.col("blame") / pl.sum("blame").over("attempt")).fill_nan(0))
        .drop("struck")
    )


def is_explained(runs: pl.DataFrame, history: History) -> pl.Series:
    """Whether each `host` failed or went dark at about the `end` of a job, or was set down just then."""
    dark = history.absences.filter(
        ~pl.col("detail").is_in([ANSWERS, TOGETHER]).fill_null(False), pl.col("planned").is_null()
    )
    failures = pl.concat(
        kind.select("host", "start") for kind in (history.failures, history.outages, history.dismissed, dark)
    )
    return _struck(runs, failures) | _struck(runs, history.drains, _SAME_ACT, _SAME_ACT)


def _excuse(rows: pl.DataFrame, events: pl.DataFrame) -> pl.Series:
    """The verdict of the event in which Slurm had each row's `host` at its `end`, unless that is a failure.

    A node is drained for planned work long before that begins, so such an event may be old. But not one that has been
    open for over a day, since the export that shows it open may be older than the job.
    """
    drains = events.filter(pl.col("signal") != "slurm_idle", source="slurm").sort("start", "end", nulls_last=True)
    asked = rows.select("host", "end", latest=pl.col("end") + _SAME_ACT).with_row_index().sort("latest")
    found = asked.join_asof(
        drains.select("host", "start", "verdict", until="end"),
        left_on="latest",
        right_on="start",
        by="host",
        check_sortedness=False,
    )
    age, until = pl.col("latest") - pl.col("start"), pl.col("until")
    is_awaited = (pl.col("verdict") == "ignored") & (until.is_not_null() | (age <= DAY))
    stands = (until >= pl.col("end")).fill_null(True) & ((age <= BEFORE_THE_END) | is_awaited)
    return found.sort("index").select(pl.when(stands, pl.col("verdict") != "failure").then("verdict")).to_series()


def _struck(
    rows: pl.DataFrame, events: pl.DataFrame, before: timedelta = BEFORE_THE_END, after: timedelta = AFTER_THE_END
) -> pl.Series:
    """Whether each row's `host` had one of the events at about its `end`."""
    asked = rows.select("host", latest=pl.col("end") + after).with_row_index().sort("latest")
    found = asked.join_asof(
        events.select("host", "start").sort("start"),
        left_on="latest",
        right_on="start",
        by="host",
        tolerance=before + after,
        check_sortedness=False,
    )
    return found.sort("index")["start"].is_not_null()
