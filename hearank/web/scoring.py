"""Turning risks into the 11 levels that a scheduler takes."""

import math
from collections.abc import Mapping, Sequence
from enum import StrEnum

import numpy as np
from numpy.typing import NDArray

from hearank.core.risk_list import RiskList
from hearank.core.tiers import Override, Tier
from hearank.publish.names import match_names
from hearank.publish.tiering import Past, assign_tiers
from hearank.settings import Settings

BEST, NEUTRAL, WORST = 10, 5, 0
_LEAST_STEP = math.log(1.1)  # a smaller difference in risk is not worth a level
_MAX_REMEMBERED_NAMES = 200_000
_UNKNOWN = -1  # the last row of each table stands for every node that is not in the list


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
        self._remembered = dict(self._rows)
        probabilities = np.append(risks.hosts["probability"].to_numpy(), np.nan)
        self._down = np.append(risks.hosts["probability"].is_null().to_numpy(), False)
        self._shunned = self._down.copy()

        # Ratios matter among risky hosts, while far below the fleet's mean all hosts are much the same.
        known = probabilities[~np.isnan(probabilities)] if risks.ranked.height else np.zeros(1)
        self._danger = np.log(probabilities + known.mean() + 1e-9)
        lowest, highest = np.log(np.array([known.min(), known.max()]) + known.mean() + 1e-9)
        pinned = {Tier.SAFE: lowest - _LEAST_STEP, Tier.RISKY: highest + _LEAST_STEP}
        marks = assign_tiers(risks.hosts, settings, overrides, Past()).marks
        for row, host in enumerate(self._hosts):
            mark = marks.get(host)
            if mark is None or mark.tier is Tier.UNKNOWN:
                self._danger[row] = np.nan
            elif mark.pinned:
                self._danger[row] = pinned.get(mark.tier, np.nan)
            if host in overrides:
                self._down[row] = False
            self._shunned[row] = self._down[row] or (mark is not None and mark.tier is Tier.RISKY)

    def scores(self, names: Sequence[str], preference: Preference) -> list[int]:
        """Spread the levels over the risks of these nodes, around NEUTRAL. Only the very best get the top level."""
        rows = self._find(names)
        cost = self._danger[rows] if preference is Preference.SAFE else -self._danger[rows]
        scores = np.full(len(names), NEUTRAL)
        known = ~np.isnan(cost)
        cost = cost[known]
        if cost.size and (span := np.ptp(cost)):
            steps = min(BEST - WORST, math.ceil(span / _LEAST_STEP))
            scores[known] = NEUTRAL + math.ceil(steps / 2) - np.ceil((cost - cost.min()) / span * steps)
        scores[self._down[rows]] = WORST
        levels: list[int] = scores.tolist()
        return levels

    def shunned(self, names: Sequence[str]) -> list[bool]:
        """Whether each node is down or in the risky tier."""
        flags: list[bool] = self._shunned[self._find(names)].tolist()
        return flags

    def _find(self, names: Sequence[str]) -> NDArray[np.intp]:
        rows = self._remembered
        try:
            return np.fromiter(map(rows.__getitem__, names), np.intp, len(names))
        except KeyError:
            new = {name for name in names if name not in rows}
        matched = match_names(new, self._hosts, self._aliases)
        rows = rows | {name: self._rows[matched[name]] if name in matched else _UNKNOWN for name in new}
        self._remembered = rows if len(rows) <= _MAX_REMEMBERED_NAMES else dict(self._rows)
        return np.fromiter(map(rows.__getitem__, names), np.intp, len(names))
