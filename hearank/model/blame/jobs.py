"""Attempts as evidence: where and how long each ran, and how much its death, if it died, has to tell."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Self

import numpy as np
import polars as pl
import scipy

from hearank.core.arrays import Flags, Floats, Integers
from hearank.domain.attempts import POD_GONE, hosts_of
from hearank.history.events.killed_jobs import is_explained
from hearank.history.fleet import History
from hearank.history.names.matching import all_aliases, match_names
from hearank.model.blame.outages import deaths_in_outage
from hearank.model.blame.reruns import reruns

# Any other end shows only that the job had lived so long. A person who deletes a pod is, like a bug, its own fault.
DEATHS = "FAILED", "NODE_FAIL", POD_GONE


@dataclass(frozen=True, eq=False)
class Jobs:
    # In order of start. `began` and `ended` are hours from now, so none is positive. One that `died` did so of
    # nothing on record, and one that `failed` may have by its own fault. They have the columns of `reruns`.
    # The deaths `in_outage` with it share the `weight` of one. No job that began within a `streak` completed.
    attempts: pl.DataFrame
    hosts: pl.Series  # in order of name
    ran_on: "scipy.sparse.csr_array"  # attempts by hosts
    # Each host of each death, as two arrays of row numbers.
    death: Integers
    host: Integers

    @classmethod
    def of(cls, attempts: pl.DataFrame, history: History, now: datetime, aliases: Mapping[str, str]) -> Self:
        attempts = attempts.sort("start", "job", "hosts")
        hosts, ran_on = _placements(attempts["hosts"], history, aliases)
        began, ended = ((pl.col(time) - now).dt.total_microseconds() / 3.6e9 for time in ("start", "end"))
        died = attempts["state"].is_in(DEATHS) & attempts["failed_host"].is_null()
        rows = attempts.with_row_index("row").with_columns(began=began, ended=ended, size=np.diff(ran_on.indptr))
        death, host = _pairs(ran_on, died.to_numpy())
        runs = pl.DataFrame({"row": death, "host": hosts[host], "end": rows["end"][death]})
        rows = rows.with_columns(
            died=died & ~pl.col("row").is_in(runs["row"].filter(is_explained(runs, history)).implode())
        )
        rows = rows.with_columns(failed=pl.col("died") & (pl.col("state") != "NODE_FAIL"))
        rows = rows.hstack(reruns(rows, ran_on))
        rows = rows.with_columns(
            in_outage=deaths_in_outage(rows, ran_on), streak=(pl.col("state") == "COMPLETED").cum_sum()
        )
        rows = rows.with_columns(pl.col("weight").clip(upper_bound=1 / pl.col("in_outage")))
        return cls(rows, hosts, ran_on, *_pairs(ran_on, rows["died"].to_numpy()))

    def __getitem__(self, column: str) -> Floats:
        return self.attempts[column].to_numpy()

    def by_death(self, of_pairs: Floats) -> Floats:
        """Sums over each attempt's hosts."""
        return np.bincount(self.death, of_pairs, self.attempts.height).astype(float)


def _placements(
    hostlists: pl.Series, history: History, aliases: Mapping[str, str]
) -> tuple[pl.Series, "scipy.sparse.csr_array"]:
    distinct = hostlists.unique().sort()
    members = hosts_of(distinct)
    known, names = history.service_intervals, members["host"].unique()
    if not names.is_in(known["host"].implode()).all():
        renames = match_names(names.to_list(), known["host"].to_list(), all_aliases(aliases, known))
        members = members.with_columns(pl.col("host").replace(renames)).unique()
    hosts = members["host"].unique().sort()
    places = members["row"].to_numpy(), _numbers(members["host"], hosts)
    matrix = scipy.sparse.csr_array((np.ones(members.height), places), shape=(len(distinct), len(hosts)))
    return hosts, matrix[_numbers(hostlists, distinct)]


def _numbers(values: pl.Series, distinct: pl.Series) -> Integers:
    return values.cast(pl.Enum(distinct)).to_physical().to_numpy().astype(np.int64)


def _pairs(ran_on: "scipy.sparse.csr_array", wanted: Flags) -> tuple[Integers, Integers]:
    rows = np.flatnonzero(wanted)
    some = ran_on[rows]
    return np.repeat(rows, np.diff(some.indptr)), some.indices.astype(np.int64)
