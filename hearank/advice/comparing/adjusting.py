"""Each group's ratio, raw and adjusted for every factor that can be told apart from it."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from hearank.advice.comparing.record import Record, in_days
from hearank.core.arrays import Flags, Floats, Integers
from hearank.core.times import DAY_SECONDS
from hearank.evaluation.group_ratios import Cells, Ratios, group_ratios, overlap
from hearank.features.shrinkage import totals

TIME = "calendar time"  # no field's name has a space
_MOST_PERIODS, _MOST_CELLS = 24, 600_000
_MOST_EFFECTS = 25_000_000  # a factor's levels times the groups, of which each pair takes 8 bytes several times
# A factor cannot be told from a group if it leaves under this share of the evidence, and under this many failures.
_LEAST_OVERLAP, _ENOUGH_FAILURES = 0.2, 10
_NONE = 1e-6
_FALSE_VERDICTS = 0.05  # the chance that any of the groups stands out, if all are alike
_FEWEST_FAILED_HOSTS = 3  # on the side that is called worse


class Adjusted(NamedTuple):
    ratios: Ratios
    confounded_with: list[list[str]]  # for each group, the factors that were left out of its ratio


@dataclass(frozen=True)
class Design:
    """The record of the spans that have a group, cut by period."""

    cells: Cells
    host: Integers
    factors: dict[str, Integers]
    rack: str | None  # the factor whose hosts share their troubles
    capped: dict[str, tuple[int, int]]  # for a host that stands out: its failures, and how many of them count

    @classmethod
    def of(cls, record: Record, group: Integers, others: Mapping[str, Integers], rack: str | None) -> Self:
        """`group` and `others` have a code for each span. A group of -1 is none."""
        edges = _period_edges(record, group)
        days = np.array([record.up_days(since, until) for since, until in pairwise([-np.inf, *edges, np.inf])])
        counted = record.incidents.filter("counted").drop_nulls("span")
        failures = np.zeros_like(days)
        np.add.at(failures, (edges.searchsorted(in_days(counted["start"])), counted["span"].to_numpy()), 1)
        period, span = np.nonzero(((days > 0) | (failures > 0)) & (group >= 0))
        exposure = days[period, span].clip(1 / DAY_SECONDS) * record.spans["gpus"].to_numpy().clip(1)[span]
        host = record.spans["host"].rle_id().cast(pl.Int64).to_numpy()[span]

        # The two worst hosts count for at most twice the third, so that neither speaks for its group.
        by_host = totals(host, failures[period, span], 3)
        most = max(2 * np.sort(by_host)[-3], 3)
        names = record.spans["host"].unique(maintain_order=True)
        capped = {names[int(one)]: (int(by_host[one]), int(most)) for one in np.flatnonzero(by_host > most)}
        cells = Cells(group[span], failures[period, span] * (most / by_host.clip(most))[host], exposure)

        factors = {name: codes[span] for name, codes in others.items()} | {TIME: period}
        factors = {name: _dense(codes) for name, codes in factors.items()}
        usable = {name: codes for name, codes in factors.items() if 0 < codes.max() < _MOST_EFFECTS / cells.groups}
        return cls(cells, host, usable, rack, capped)

    def raw(self) -> Ratios:
        return group_ratios(self.cells, [], [self.host])

    def adjusted(self) -> Adjusted:
        overlaps = {name: overlap(self.cells, codes) for name, codes in self.factors.items()}
        least = self._least_overlap()
        waiting = defaultdict(list)
        for group in range(self.cells.groups):
            waiting[frozenset(name for name in overlaps if overlaps[name][group] < least[group])].append(group)

        found = Adjusted(Ratios(*np.empty((len(Ratios._fields), len(least)))), [[] for _ in least])
        while waiting:
            groups = waiting.pop(left_out := min(waiting, key=len))
            kept = [name for name in self.factors if name not in left_out]
            # If its racks cannot be taken out of a group's rate, then its interval allows for racks that differ.
            clusterings = [self.host, *(self.factors[name] for name in left_out & {self.rack} if name)]
            ratios = group_ratios(self.cells, [self.factors[name] for name in kept], clusterings)
            for group in groups:
                if kept and ratios.overlap[group] < least[group]:  # together, though none does alone
                    waiting[left_out | {min((overlaps[name][group], name) for name in kept)[1]}].append(group)
                    continue
                for all_groups, these in zip(found.ratios, ratios, strict=True):
                    all_groups[group] = these[group]
                found.confounded_with[group] = sorted(left_out)
        return found

    def stand_out(self, ratios: Ratios) -> tuple[Flags, Flags]:
        """Which groups are clearly worse than the rest, and which clearly better, among this many."""
        groups, has_failed = self.cells.groups, self.cells.failures > 0
        pairs = np.unique(self.host[has_failed] * groups + self.cells.group[has_failed])
        hosts = np.bincount(pairs % groups, minlength=groups)
        # Of two groups, each one's comparison is the other's.
        is_clear = ratios.p_value * (groups if groups > 2 else 1) < _FALSE_VERDICTS
        worse = is_clear & (ratios.low > 1) & (hosts >= _FEWEST_FAILED_HOSTS)
        return worse, is_clear & (ratios.high < 1) & (hosts.sum() - hosts >= _FEWEST_FAILED_HOSTS)

    def contains_groups(self, name: str) -> bool:
        """Whether each group lies within one of a factor's levels."""
        pairs = self.cells.group * (self.factors[name].max() + 1) + self.factors[name]
        return pl.Series(pairs).n_unique() == self.cells.groups

    def _least_overlap(self) -> Floats:
        share = totals(self.cells.group, self.cells.exposure) / self.cells.exposure.sum()
        evidence = self.cells.failures.sum() * share * (1 - share)
        return np.asarray((_ENOUGH_FAILURES / evidence.clip(_NONE)).clip(_NONE, _LEAST_OVERLAP))


def _period_edges(record: Record, group: Integers) -> Floats:
    """Time matters only as hosts enter and leave groups, so the periods share those changes evenly."""
    spans = record.spans.with_columns(group=group).filter(pl.col("group") >= 0, pl.col("since") < pl.col("until"))
    moves = pl.concat(spans.select("host", "group", time=end) for end in ("since", "until"))
    times = moves.filter(moves.is_unique(), pl.col("time").is_between(record.start, record.end, "none"))["time"]
    periods = int(np.clip(_MOST_CELLS // max(spans["host"].n_unique(), 1), 4, _MOST_PERIODS))
    if times.n_unique() < periods:
        return in_days(times.unique().sort())
    return np.unique(np.quantile(in_days(times), np.linspace(0, 1, periods - 1), method="nearest"))


def _dense(codes: Integers) -> Integers:
    return np.asarray((np.bincount(codes) > 0).cumsum()[codes] - 1)
