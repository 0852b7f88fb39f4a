"""Turning risks into the 11 levels that a scheduler takes."""

import math
from collections.abc import Mapping, Sequence
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from hearank.advice.tiering import Past, assign_tiers
from hearank.domain.risk_list import RiskList
from hearank.domain.tiers import Override, Tier
from hearank.history.names import match_names
from hearank.schedulers.name_index import NameIndex
from hearank.settings import Settings

BEST, NEUTRAL, WORST = 10, 5, 0
_LEAST_STEP = math.log(1.1)  # a smaller difference in risk is not worth a level
_MAX_REMEMBERED_NAMES = 200_000
_UNKNOWN = -1  # the last row of each table stands for every node that is not in the list

Levels = NDArray[np.int64]


class Preference(StrEnum):
    SAFE = "safe"
    RISKY = "risky"
    ANY = "any"


class Scorer:
    """Tables made once for each list, so that a request costs one look-up a node."""

    def __init__(self, risks: RiskList, settings: Settings, overrides: Mapping[str, Override]) -> None:
        self._hosts: list[str] = risks.hosts["host"].to_list()
        self._aliases = settings.fleet.aliases
        self._rows = {host: row for row, host in enumerate(self._hosts)}
        self._index = NameIndex(self._rows)  # it grows by the other spellings that requests use
        known = risks.ranked["probability"].to_numpy() if risks.ranked.height else np.zeros(1)
        mean = float(known.mean())

        def danger_of(probability: float) -> float:
            # Ratios matter among risky hosts, while far below the fleet's mean all hosts are much the same.
            return math.log(probability + mean + 1e-9)

        pinned = {Tier.SAFE: danger_of(known.min()) - _LEAST_STEP, Tier.RISKY: danger_of(known.max()) + _LEAST_STEP}
        danger = np.full(len(self._hosts) + 1, np.nan)  # NaN: there is no risk to go by
        self._fixed_levels = np.full(len(danger), NEUTRAL)
        self._shunned = np.full(len(danger), False)
        for host, mark in assign_tiers(risks.hosts, settings, overrides, Past()).marks.items():
            row = self._rows[host]
            self._shunned[row] = mark.tier is Tier.RISKY
            if mark.pinned:
                danger[row] = pinned.get(mark.tier, np.nan)
            elif mark.probability is None:
                self._fixed_levels[row], self._shunned[row] = WORST, True
            elif mark.tier is not Tier.UNKNOWN:
                danger[row] = danger_of(mark.probability)
        self._costs = {Preference.SAFE: danger, Preference.RISKY: -danger}

    def scores(self, names: Sequence[str], preference: Preference) -> Levels:
        """Spread the levels over the risks of these nodes, around NEUTRAL. Only the very best get the top level."""
        rows = self._find(names)
        costs, fixed = self._costs[preference].take(rows), self._fixed_levels.take(rows)
        least = np.fmin.reduce(costs, initial=np.inf)
        span = np.fmax.reduce(costs, initial=-np.inf) - least
        if span <= 0:
            return fixed
        steps = min(BEST - WORST, math.ceil(span / _LEAST_STEP))
        levels = NEUTRAL + math.ceil(steps / 2) - np.ceil((costs - least) / span * steps)
        return np.where(np.isnan(costs), fixed, levels).astype(np.int64)

    def shunned(self, names: Sequence[str]) -> list[bool]:
        """Whether each node is down or in the risky tier."""
        flags: list[bool] = self._shunned[self._find(names)].tolist()
        return flags

    def _find(self, names: Sequence[str]) -> NDArray[np.intp]:
        try:
            return self._index.find(names)
        except KeyError:
            new = {name for name in names if name not in self._index.numbers}
        matched = match_names(new, self._hosts, self._aliases)
        found = {name: self._rows[matched[name]] if name in matched else _UNKNOWN for name in new}
        index = NameIndex({**self._index.numbers, **found})
        self._index = index if len(index.numbers) <= _MAX_REMEMBERED_NAMES else NameIndex(self._rows)
        return index.find(names)
