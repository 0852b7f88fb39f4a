"""Each group's failure rate against that of all the others, given other factors.

A failure in a group counts for it by how unlikely a host like that one was to be in the group, and a failure outside
counts against it by how likely. With one factor, the ratio of the two sums is Mantel and Haenszel's.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import coo_array, csr_array, diags_array
from scipy.sparse.linalg import splu
from scipy.special import betainc, betaincinv

from hearank.core.arrays import Floats, Integers
from hearank.features.shrinkage import joint_effects, totals

_TAILS = np.array([[0.025], [0.975]])
# A group's own record of how its failures bunch is half believed at this many failures. The fleet's tells the rest.
_HALF_BELIEVED = 10
_RIDGE = 1e-9  # factors overlap, so their equations have many solutions, which all give the same fit
_TINY = 1e-12


@dataclass(frozen=True)
class Cells:
    """Stretches of one host's time, in each of which its group and its factors stay the same. Codes begin at 0."""

    group: Integers
    failures: Floats
    exposure: Floats  # above 0

    @property
    def groups(self) -> int:
        return int(self.group.max()) + 1


class Ratios(NamedTuple):
    """An entry for each group. A ratio is NaN where nothing failed on either side."""

    ratio: Floats
    low: Floats
    high: Floats
    p_value: Floats  # two-sided, of a ratio of 1
    overlap: Floats  # see `overlap`


def overlap(cells: Cells, factor: Integers) -> Floats:
    """For each group, the share of the evidence that is left when hosts are compared only within the factor's levels.

    It is 1 where the group is spread evenly, and 0 where it has its levels to itself.
    """
    shared = coo_array((cells.exposure, (factor, cells.group))).tocsr().tocoo()
    level, group = shared.coords
    within = totals(group, shared.data * (1 - shared.data / totals(factor, cells.exposure)[level]))
    return _share_left(cells.group, cells.exposure, within)


def group_ratios(cells: Cells, factors: Sequence[Integers], clusterings: Sequence[Integers]) -> Ratios:
    """With 95% intervals, which allow for failures that bunch in a cluster, such as a host. It takes two groups."""
    group, failures = cells.group, cells.failures
    weights = cells.exposure / cells.exposure.mean()
    if factors:
        weights = weights * np.prod(joint_effects([group, *factors], failures, weights)[1:], axis=0)
    chances = _Chances.of(cells, factors or [np.zeros_like(group)], weights)
    inside, outside = chances.sums(failures)
    evidence = chances.sums(weights)[0]  # by the fit, the same on both sides

    # What chance alone would make one failure weigh, on each side.
    usual = [squares / evidence.clip(_TINY) for squares in chances.squares(weights)]
    fitted = weights * (totals(group, failures) / totals(group, weights))[group]
    bunching = np.max([_bunching(chances, cells, fitted, clusters, usual) for clusters in clusterings], axis=0)
    units = (np.array(usual) * bunching).clip(_TINY)

    # Each side's rate has a gamma distribution, with half a failure more as in Jeffreys's interval.
    shapes = np.array([inside, outside]).clip(0) / units + 0.5
    shares = betaincinv(*shapes, _TAILS)
    with np.errstate(divide="ignore", invalid="ignore"):
        low, high = shares / (1 - shares) * units[0] / units[1]
        ratio = np.where(inside > _TINY, inside, 0) / np.where(outside > _TINY, outside, 0)
    below = betainc(*shapes, units[1] / units.sum(axis=0))
    left = _share_left(group, weights, evidence)
    return Ratios(ratio, np.fmin(low, ratio), np.fmax(high, ratio), 2 * np.minimum(below, 1 - below), left)


@dataclass(frozen=True)
class _Chances:
    """Each cell's chance of being in each group, by least squares on its factors. They are too many to write out."""

    group: Integers
    levels: csr_array  # a row a cell, with a 1 for each of its levels
    effects: Floats  # a row a level and a column a group
    own: Floats  # each cell's chance of its own group

    @classmethod
    def of(cls, cells: Cells, factors: Sequence[Integers], weights: Floats) -> Self:
        # With the most levels first, the equations stay sparse as they are solved.
        factors = sorted(factors, key=lambda factor: -factor.max())
        starts = np.cumsum([0, *(factor.max() + 1 for factor in factors)])
        columns = np.column_stack(factors) + starts[:-1]
        levels = csr_array((np.ones(columns.size), columns.ravel(), np.arange(0, columns.size + 1, len(factors))))
        gram = levels.T @ (diags_array(weights) @ levels)
        gram += diags_array(_RIDGE * gram.diagonal() + _TINY)
        solver = splu(gram.tocsc(), permc_spec="NATURAL", diag_pivot_thresh=0)
        effects = solver.solve((_summing(cells.group, weights) @ levels).T.toarray())
        return cls(cells.group, levels, effects, effects[columns, cells.group[:, None]].sum(axis=1))

    def sums(self, amounts: Floats) -> tuple[Floats, Floats]:
        """For each group, the weighted sum of its own cells' amounts, and that of the other cells'."""
        mine = totals(self.group, amounts * self.own)
        return totals(self.group, amounts) - mine, (amounts @ self.levels) @ self.effects - mine

    def squares(self, amounts: Floats) -> tuple[Floats, Floats]:
        """The same, with the weights squared."""
        every = self._quadratic(self.levels.T @ (diags_array(amounts) @ self.levels))
        return totals(self.group, amounts * (1 - self.own) ** 2), every - totals(self.group, amounts * self.own**2)

    def products(self, amounts: Floats, clusters: Integers) -> tuple[Floats, Floats, Floats]:
        """With `sums` taken in each cluster: the totals of inside squared, of outside squared, and of their product."""
        every = _summing(clusters, amounts) @ self.levels
        inside, mine = (coo_array((amounts * w, (self.group, clusters))).tocsr() for w in (1 - self.own, self.own))
        inside_every, mine_every = ((part @ every).multiply(self.effects.T).sum(axis=1) for part in (inside, mine))
        outside_squared = self._quadratic(every.T @ every) - 2 * mine_every + (mine * mine).sum(axis=1)
        return (inside * inside).sum(axis=1), outside_squared, inside_every - (inside * mine).sum(axis=1)

    def _quadratic(self, matrix: csr_array) -> Floats:
        return np.asarray((self.effects * (matrix @ self.effects)).sum(axis=0))


def _bunching(chances: _Chances, cells: Cells, fitted: Floats, clusters: Integers, usual: list[Floats]) -> Floats:
    """For each side of each group's ratio, how many times its variance is that of failures which come one by one."""
    excess = cells.failures - fitted
    # A cluster's excess is from its group's rate, of which it is itself a part.
    sizes = coo_array((fitted, (cells.group, clusters))).tocsr()
    squared = (sizes * sizes).sum(axis=1)
    free = 1 - squared / sizes.sum(axis=1).clip(_TINY) ** 2
    # The variance of clusters' own rates about their fit, over its square, as in a negative binomial.
    beyond_chance = (totals(clusters, excess) ** 2).sum() - totals(cells.group, cells.failures) @ free
    spread = max(beyond_chance, 0) / max(squared @ free, 1)

    *squares, product = chances.products(excess, clusters)
    counts, units = np.array(chances.sums(cells.failures)).clip(_TINY), np.array(usual).clip(_TINY)
    by_fleet = 1 + spread * np.array(chances.products(fitted, clusters)[:2]) / (
        np.array(chances.sums(fitted)) * units
    ).clip(_TINY)
    believed = counts / units * [free, np.ones_like(free)]
    by_own = (np.array(squares) / units**2 + _HALF_BELIEVED * by_fleet) / (believed + _HALF_BELIEVED)
    each = np.maximum(by_own, by_fleet)  # offenders are rare, so a group that shows none may have been lucky
    # A host that was on both sides, as before and after a rollout, brings its own failings to both.
    relative = (each * units / counts).sum(axis=0)
    return np.asarray((each * (1 - 2 * product / counts.prod(axis=0) / relative).clip(max=1)).clip(1))


def _summing(codes: Integers, amounts: Floats) -> csr_array:
    """The matrix that adds up rows by their codes, each times its amount."""
    return coo_array((amounts, (codes, np.arange(len(codes))))).tocsr()


def _share_left(group: Integers, weights: Floats, within: Floats) -> Floats:
    own = totals(group, weights)
    return np.asarray((within / (own * (1 - own / own.sum())).clip(_TINY)).clip(0, 1))
