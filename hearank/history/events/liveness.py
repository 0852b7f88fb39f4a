"""Events from the facts of liveness: crashes, and what a node's own detectors told Kubernetes."""

import polars as pl

from hearank.domain import liveness
from hearank.domain.records import EVENTS, as_events
from hearank.history.events.policy import judge_events
from hearank.history.status.absences import IS_SCALE_IN
from hearank.history.status.waves import BLACKOUT, CRASH
from hearank.settings.history import IncidentSettings

# No one knows that it is one until its host is back, which is its `end`.
IS_REBOOT = pl.col("signal").is_in([CRASH, BLACKOUT])
_DETAIL = (
    pl.when(signal=BLACKOUT)
    .then(pl.lit("Stopped at the same moment as other hosts, and came back with a new boot time"))
    .when("fatal")
    .then(pl.lit("Stopped while busy, with no cordon or drain, and came back with a new boot time"))
    .otherwise(pl.lit("Rebooted again and again while idle, with no cordon or drain"))
)
# Every reboot makes a node NotReady. Kubernetes' own taints repeat its conditions, and hearank's its own advice.
_SAYS_NOTHING_NEW = r"^Ready=|^node\.(cloudprovider\.)?kubernetes\.io/|^hearank\b"


def with_reboots(judged: pl.DataFrame, reboots: pl.DataFrame, rules: IncidentSettings) -> pl.DataFrame:
    """Events with their `verdict`, and one more for each of the `REBOOTS` that was a crash or a blackout."""
    # It was `fatal` to whatever ran there.
    if (counted := reboots.rename({"kind": "signal", "busy": "fatal"}).filter(IS_REBOOT)).is_empty():
        return judged
    events = as_events(counted.with_columns(source=pl.lit("prometheus"), detail=_DETAIL))
    return pl.concat([judged, judge_events(events, rules)], how="diagonal")


def with_other_reboots(
    failures: pl.DataFrame, reboots: pl.DataFrame, dismissed: pl.DataFrame, rules: IncidentSettings
) -> pl.DataFrame:
    """With these `REBOOTS` in place of those that they have. Operators' corrections stand."""
    same = ["host", "start"]
    anew = with_reboots(failures.clear().with_columns(verdict=pl.lit("failure")), reboots, rules)
    anew = anew.filter(verdict="failure").join(dismissed.filter(IS_REBOOT), on=same, how="anti")
    anew = anew.update(failures.filter(IS_REBOOT).select(*same, "ruling"), on=same)
    return pl.concat([failures.filter(~IS_REBOOT), anew.select(failures.columns)])


def condition_events(facts: pl.DataFrame) -> pl.DataFrame:
    kinds = liveness.CONDITION, liveness.TAINT
    if (marks := facts.filter(pl.col("signal").is_in([*kinds, *map(liveness.ENDS.get, kinds)]))).is_empty():
        return EVENTS.to_frame()
    detail = pl.col("detail")
    return as_events(
        liveness.marks(marks)
        .filter(~IS_SCALE_IN, ~detail.str.contains(_SAYS_NOTHING_NEW))
        .sort("start", "host", "detail")
        .with_columns(
            start="known",
            open=pl.col("end").is_null(),
            source=pl.lit("prometheus"),
            signal=pl.lit("node_condition"),
        )
    )
