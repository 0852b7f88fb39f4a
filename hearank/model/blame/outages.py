"""While a file system is down, jobs die as they start. The first free host is then free again, and gets nearly all."""

import numpy as np
import polars as pl
import scipy

from hearank.core.arrays import Flags, Integers

_IN_A_ROW, _ELSEWHERE = 10, 3  # failures, and those of them that lack the host that most have
SOON = 0.5  # hours


def deaths_in_outage(rows: pl.DataFrame, ran_on: "scipy.sparse.csr_array") -> Integers:
    """For each attempt that failed soon while all others did too, how many those were. For the rest, 1."""
    failed, began, ended = (rows[name].to_numpy() for name in ("failed", "began", "ended"))
    most = np.maximum(*(_in_a_row(np.argsort(times, kind="stable"), failed, ran_on) for times in (began, ended)))
    return np.where(ended - began < SOON, most, 1)


def _in_a_row(order: Integers, failed: Flags, ran_on: "scipy.sparse.csr_array") -> Integers:
    deaths, streak = order[failed[order]], np.cumsum(~failed[order])[failed[order]]
    members = scipy.sparse.csr_array((np.ones(len(deaths)), (streak, deaths)), shape=(len(order) + 1, len(order)))
    length, on_one_host = np.bincount(streak)[streak], (members @ ran_on).max(axis=1).toarray().ravel()[streak]
    counts = np.ones(len(order), int)
    counts[deaths] = np.where((length >= _IN_A_ROW) & (length - on_one_host >= _ELSEWHERE), length, 1)
    return counts
