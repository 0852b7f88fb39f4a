"""Batches that set each failure beside healthy hosts of its own date.

A fleet's failure rate wanders. Shown whole dates, a network spends itself on which dates were bad, through whatever
tells the time, and learns little of which hosts are. Matched by date, only the hosts differ.
"""

import numpy as np
import polars as pl

from hearank.core.arrays import Floats, Integers

_CONTROLS = 3  # healthy rows for each that failed


def draw_matched(rows: pl.DataFrame, weight: Floats, failures: int, seed: int) -> tuple[Integers, Floats]:
    """A line for each failure, drawn by `weight`: its row's number, and then those of its controls.

    Also each row's offset. Added to its log-odds against its date's, that gives its log-odds among the rows drawn.
    """
    random, failed = np.random.default_rng(seed), rows["failed"].to_numpy()
    healthy = rows.select("now", "weight", "failed").with_row_index().filter(failed=False).sort("now", "index")
    first, end = (healthy["now"].to_numpy().searchsorted(rows["now"].to_numpy(), side) for side in ("left", "right"))
    # A date on which every row failed borrows a control from the date before, or else from the date after.
    first, end = np.minimum(first, end - 1).clip(min=0), end.clip(min=1)
    cases = random.choice(np.flatnonzero(failed), (failures, 1), p=weight[failed] / weight[failed].sum())
    controls = healthy["index"].to_numpy()[random.integers(first[cases], end[cases], (failures, _CONTROLS))]
    hosts = np.r_[0, healthy["weight"].cum_sum()]
    stands_for = (hosts[end] - hosts[first]) / (end - first)
    return np.c_[cases, controls], rows["odds_offset"].to_numpy() - np.log(stands_for * _CONTROLS)
