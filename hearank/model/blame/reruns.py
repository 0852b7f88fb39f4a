"""A bug dies each time that it is run, so deaths that may be one bug share the weight of one.

But a bug does not explain why tries that moved about the fleet all had one host in common.
"""

from dataclasses import dataclass

import numpy as np
import polars as pl
import scipy

from hearank.core.arrays import Flags, Floats, Integers

_WITHIN, _NAMELESS_WITHIN = 24, 6  # hours
_AT_ONCE = 2 / 60  # hours
_SAME_HOSTS, _WENT_BACK = 1 / 3, 3 / 4  # of the hosts of an earlier try
_SAME_AGE = 0.02  # a bug strikes at the same step, and a host at any time
_BY_CHANCE = 0.01  # hosts that would be in every try, at the pace at which the scheduler changed them
_FEW = 1 / 16  # of a job's hosts. If every try had more, the scheduler keeps handing it a rack


@dataclass(frozen=True, eq=False)
class _Links:
    """Pairs of a failure and a later one, by the same user and of the same size, that took over some of its hosts."""

    earlier: Integers
    later: Integers
    kept: Floats  # the share of them
    same_age: Flags  # at their deaths
    is_prompt: Flags  # the later began soon afterwards, or was the next of its kind

    def prompt(self) -> "_Links":
        return _Links(*(column[self.is_prompt] for column in vars(self).values()))


def reruns(rows: pl.DataFrame, ran_on: "scipy.sparse.csr_array") -> pl.DataFrame:
    """For each attempt, how many `tries` of what may be one bug died.

    Its death has a `weight` against its hosts, and an `own_weight` against its user and its program. A task of an array
    or a sweep that was `queued` is no try of the one that died before it.
    """
    failed = pl.col("failed")
    all_links = _links(rows, ran_on)
    links = all_links.prompt()
    series = _firsts(rows.height, links.earlier, links.later)
    is_held, coincides = _in_common(rows, ran_on, links, series)
    # A pause ends a series, but the host that is in every try on both sides of it is no less telling.
    coincides |= _in_common(rows, ran_on, all_links, _firsts(rows.height, all_links.earlier, all_links.later))[1]
    is_rerun = (links.kept >= _SAME_HOSTS) | links.same_age | is_held[links.later]
    bug = _firsts(rows.height, links.earlier[is_rerun], links.later[is_rerun])
    is_telling = pl.lit(pl.Series(coincides))
    in_bug, in_series = (pl.Series(np.bincount(first)[first]) for first in (bug, series))
    in_place = failed.sum().over("user", "hosts", pl.col("end").dt.date())
    tries = pl.when(failed).then(pl.max_horizontal(in_place, pl.when(~is_telling).then(in_bug))).otherwise(1)
    # A host that kills at once is handed task after task. Those that died between two that lived may be one bad batch.
    batch = (pl.col("state") == "COMPLETED").cum_sum().over("name")
    return rows.with_columns(queued=_were_queued(rows), batch=batch).select(
        "queued",
        tries=tries,
        weight=1 / pl.when("queued").then(failed.sum().over("name", "hosts", "batch")).otherwise(tries),
        own_weight=1 / pl.when(is_telling).then(in_series).otherwise(tries),
    )


def _were_queued(rows: pl.DataFrame) -> pl.Series:
    """Whether each failure on one host began too soon after its namesake's there for anyone to have run it again."""
    tasks = rows.filter("failed", pl.col("name").is_not_null(), size=1)
    follows = (pl.col("began") - pl.col("ended").shift() < _AT_ONCE) & pl.col("job").is_first_distinct()
    return rows["row"].is_in(tasks.filter(follows.over("name", "hosts"))["row"].implode())


def _links(rows: pl.DataFrame, ran_on: "scipy.sparse.csr_array") -> _Links:
    kind = rows.select(pl.struct("user", "size").rank("dense")).to_series().to_numpy()
    order = np.argsort(kind, kind="stable")
    by_host = ran_on[order].tocsc()
    follows = np.ones(by_host.nnz, bool)
    follows[by_host.indptr[:-1]] = False
    earlier, later = order[by_host.indices[:-1][follows[1:]]], order[by_host.indices[follows]]
    failed, size, began, ended = (rows[name].to_numpy() for name in ("failed", "size", "began", "ended"))
    again = failed[earlier] & failed[later] & (kind[earlier] == kind[later])
    pairs, shared = np.unique(earlier[again] * rows.height + later[again], return_counts=True)
    (earlier, later), age = np.divmod(pairs, rows.height), ended - began
    same_age = np.abs(age[later] - age[earlier]) <= _SAME_AGE * age[later]
    within, turn = np.where(rows["user"].is_null(), _NAMELESS_WITHIN, _WITHIN), np.argsort(order)
    is_prompt = (began[later] - ended[earlier] < within[later]) | (turn[later] == turn[earlier] + 1)
    return _Links(earlier, later, shared / size[later], same_age, is_prompt)


def _firsts(count: int, earlier: Integers, later: Integers) -> Integers:
    """For each attempt, the first that these pairs lead back to."""
    first = np.arange(count)
    np.minimum.at(first, later, earlier)
    while (first != first[first]).any():
        first = first[first]
    return first


def _in_common(
    rows: pl.DataFrame, ran_on: "scipy.sparse.csr_array", links: _Links, first: Integers
) -> tuple[Flags, Flags]:
    """By attempt: whether all the tries that share its `first` had many hosts in common, or a few and not by chance."""
    count, size, last = rows.height, rows["size"].to_numpy(), np.zeros(rows.height, int)
    np.maximum.at(last, links.later, links.earlier)
    moves = (links.earlier == last[links.later]) & ~np.isin(links.later, links.later[links.kept >= _WENT_BACK])
    by_chance = size * np.exp(np.bincount(first[links.later[moves]], np.log(links.kept[moves]), count))
    tries = np.bincount(first, minlength=count)
    ran = ran_on[again := np.flatnonzero(tries[first] > 2)].tocoo()
    pairs, times = np.unique(first[again][ran.row] * ran_on.shape[1] + ran.col, return_counts=True)
    series, host = np.divmod(pairs, ran_on.shape[1])
    in_all = times == tries[series]
    # If they die at one age, a host that has run jobs well is rather one that their user asks for.
    is_regular = 2 * np.bincount(first[np.unique(links.later[links.same_age])], minlength=count) >= tries
    ran_well = ran_on.T @ (rows["state"] == "COMPLETED").to_numpy() > 0
    common = np.bincount(series, in_all, count)
    unexplained = np.bincount(series, in_all & ~(is_regular[series] & ran_well[host]), count)
    is_held = common > np.maximum(_FEW * size, 1)
    return is_held[first], (~is_held & (unexplained > 0) & (by_chance < _BY_CHANCE))[first]
