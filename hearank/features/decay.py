"""Recent trouble, fading at several speeds, and what the last incident was like."""

import numpy as np
import polars as pl

from hearank.core import DAY_SECONDS
from hearank.features.exposure import expected_unseen
from hearank.features.index import INTERVAL, KEY, NEWEST, NOW, VERSION, Index
from hearank.features.returns import BACK
from hearank.features.spec import FeatureSpec
from hearank.features.timeline import Timeline, fading, following, running_latest, seconds

COUNT_HALF_LIVES = (2, 8, 30, 120)
RETURN_HALF_LIVES = (0.25, 2)
RELAPSE_HALF_LIVES = (0.01, 0.04)  # a quarter of an hour, and an hour
UNSWAPPED_HALF_LIVES = (2, 16)
EVIDENCE_HALF_LIVES = (16, 120)
# Rows at midnights hardly ever show these, so only the rate model reads them, which also learns from hosts' returns.
SHORT_LIVED = "decay.relapse_"

# Each feature's name in stored models, and the weight of an incident that it sums.
_EVIDENCE_FEATURES = {"alone": "own_share", "episodes": "episode_share"}
TOGETHER_SECONDS = 900
_USUAL_SECONDS = 30 * DAY_SECONDS
_NEW_EPISODE_SECONDS = 2 * DAY_SECONDS
_SWAP_SECONDS = 2 * DAY_SECONDS  # new hardware this soon after a failure was its repair
_BLIP_SECONDS = 900  # an outage that clears sooner needed no repair
_OVERHAUL_SECONDS = 10 * DAY_SECONDS  # one that lasts longer probably ended in new parts


def decay(index: Index, queries: pl.DataFrame, spec: FeatureSpec) -> pl.DataFrame:
    failures, opens = index.record.timeline, pl.col("opens")
    started = running_latest(pl.when(opens == 1).then("time"))
    since_back = NOW - failures.value(BACK, NEWEST)
    unswapped = failures.value(pl.col("interval"), NEWEST) == INTERVAL
    evidence, row = _evidence(index), pl.col("evidence_row")
    faded: dict[tuple[str, float], pl.Expr] = {
        **{("count", days): failures.faded_total(opens, NEWEST, NOW, days) for days in COUNT_HALF_LIVES},
        **{("returned", days): fading(since_back, days).fill_null(0) for days in RETURN_HALF_LIVES},
        **{("unswapped", days): (fading(since_back, days) * unswapped).fill_null(0) for days in UNSWAPPED_HALF_LIVES},
        **{
            (name, days): evidence.faded_total(pl.col(weight), row, NOW, days)
            for name, weight in _EVIDENCE_FEATURES.items()
            for days in EVIDENCE_HALF_LIVES
        },
    }
    return queries.with_columns(evidence_row=evidence.row_before(VERSION, NOW)).select(
        **{f"{name}_{days}d": seen for (name, days), seen in faded.items()},
        **{f"relapse_{days}d": fading(since_back, days).fill_null(0) for days in RELAPSE_HALF_LIVES},
        last_repair_hours=failures.value((BACK - started) * 24 / DAY_SECONDS, NEWEST),
        last_was_blip=failures.value(_is_blip(BACK - started), NEWEST),
        last_was_overhaul=failures.value(BACK - started > _OVERHAUL_SECONDS, NEWEST),
        **{f"last_was.{name}": failures.value(pl.col("category") == name, NEWEST) for name in spec.categories},
    )


def unseen_decay(index: Index, queries: pl.DataFrame) -> dict[str, pl.Series]:
    """What to add to the fading features for the time that went unobserved."""
    kinds = {"count": COUNT_HALF_LIVES, "returned": RETURN_HALF_LIVES} | dict.fromkeys(
        _EVIDENCE_FEATURES, EVIDENCE_HALF_LIVES
    )
    incidents = index.failures.events.filter("typical", index.is_watched)
    unseen = expected_unseen(index, queries, incidents, {days for own in kinds.values() for days in own})
    swapped = index.service_intervals.value(following(pl.col("time")), pl.col("interval"))
    incidents = incidents.with_columns(void_from=pl.when(swapped - pl.col("over") <= _SWAP_SECONDS).then(swapped))
    unswapped = expected_unseen(index, queries, incidents, UNSWAPPED_HALF_LIVES)
    return {f"{name}_{days}d": unseen[days] for name, own in kinds.items() for days in own} | {
        f"unswapped_{days}d": counts for days, counts in unswapped.items()
    }


def _evidence(index: Index) -> Timeline:
    """Incidents, weighted by how much each says about its host.

    A fault that hits many hosts at once says little of each, so they share one unit as `own_share`. A host that fails
    again straight after a repair is still in the same trouble, so `episode_share` leaves that out too.
    """
    uptime = pl.col("time") - BACK.shift()
    incidents = index.record.timeline.events.with_columns(fresh=(uptime > _NEW_EPISODE_SECONDS).fill_null(True)).filter(
        opens=1
    )
    # In order of time, each search begins near where the last one ended.
    incidents, time = incidents.select(KEY, "time", "fresh").sort("time"), pl.col("time")
    # Also of hosts that the inventory lacks, or one that joins it later would change the past.
    counted = pl.col("opens_incident") & ~pl.col("flapping")
    starts = np.sort(
        index.history.fleet.failures.select(seconds(pl.col("start").filter(counted))).to_series().to_numpy()
    )

    def within(before: int, after: int) -> pl.Series:
        times = incidents["time"].to_numpy()
        return pl.Series(starts.searchsorted(times + after, "right") - starts.searchsorted(times - before, "left"))

    # On a large fleet, unrelated hosts fail in the same minutes all the time. Only twice that many is a burst.
    by_chance = (within(_USUAL_SECONDS, 0) - within(TOGETHER_SECONDS, 0)) * (2 * TOGETHER_SECONDS / _USUAL_SECONDS)
    failed_together = (within(TOGETHER_SECONDS, TOGETHER_SECONDS) - 2 * by_chance).clip(lower_bound=1)
    # How many failed together is known only once the window has passed, so it counts from then.
    weighted = incidents.with_columns(together=failed_together).select(
        KEY,
        time=time + TOGETHER_SECONDS,
        own_share=1 / pl.col("together"),
        episode_share=pl.col("fresh") / pl.col("together"),
    )
    return Timeline.of(weighted, index.record.versions.height)


def _is_blip(outage: pl.Expr) -> pl.Expr:
    """An outage of a second or less is a failure whose length no one recorded, which is another matter."""
    return outage.is_between(2, _BLIP_SECONDS)
