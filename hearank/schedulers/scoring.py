"""Turning risks into the 11 levels that a scheduler takes."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from itertools import compress

import numpy as np

from hearank.advice.control import control_hosts
from hearank.advice.tiering import EarlierMarks, assign_tiers
from hearank.core.arrays import Floats, Integers
from hearank.domain.risk_list import RiskList
from hearank.domain.status import BEST, NEUTRAL, TREATMENTS, WORST
from hearank.domain.tiers import Override, Tier
from hearank.history.names.matching import all_aliases, match_names
from hearank.settings import Settings

_LEAST_STEP = math.log(1.1)  # a smaller difference in risk is not worth a level
_MAX_REMEMBERED_NAMES = 200_000
_UNKNOWN = -1  # the last row of each table stands for every node that is not in the list


class Preference(StrEnum):
    SAFE = "safe"
    NOT_RISKY = "not-risky"
    RISKY = "risky"
    ANY = "any"


class Scorer:
    """Tables made once for each list, so that a request costs one look-up a node."""

    def __init__(self, risks: RiskList, settings: Settings, overrides: Mapping[str, Override]) -> None:
        self.expires = risks.expires
        self._hosts: list[str] = risks.hosts["host"].to_list()
        self._aliases = all_aliases(settings.fleet.aliases, risks.hosts)
        self._rows = {host: row for row, host in enumerate(self._hosts)}
        self._rows_as_asked = self._rows  # it grows by the other spellings that requests use
        known = risks.ranked["probability"].to_numpy() if risks.ranked.height else np.zeros(1)
        mean = float(known.mean())

        def log_risk(probability: float) -> float:
            # Ratios matter among risky hosts, while far below the fleet's mean all hosts are much the same.
            return math.log(probability + mean + 1e-9)

        pinned = {Tier.SAFE: log_risk(known.min()) - _LEAST_STEP, Tier.RISKY: log_risk(known.max()) + _LEAST_STEP}
        log_risks = np.full(len(self._hosts) + 1, np.nan)  # NaN: there is no risk to go by
        self._fixed_levels = np.full(len(log_risks), NEUTRAL)
        self._is_risky, self._is_refused, self._on_probation = np.full((3, len(log_risks)), False)
        control = control_hosts(risks, settings.control)
        marks = assign_tiers(risks.comparable_hosts, settings, overrides, EarlierMarks(), risks.topology, control).marks
        for host, mark in marks.items():
            row = self._rows[host]
            if mark.tier is Tier.RISKY:
                self._is_risky[row] = self._is_refused[row] = True
            if mark.pinned:
                log_risks[row] = pinned.get(mark.tier, np.nan)
            elif mark.probability is not None:  # or else it is down, or a control
                log_risks[row] = np.nan if mark.tier is Tier.UNKNOWN else log_risk(mark.probability)
                self._on_probation[row] = mark.on_probation
        for host, status in risks.not_up.select("host", "status").iter_rows():
            row, treatment = self._rows[host], TREATMENTS[status]
            if treatment.score is not None:  # even if it is exempt
                log_risks[row], self._fixed_levels[row] = np.nan, treatment.score
            is_pinned_risky = self._is_risky[row] and marks[host].pinned
            if treatment.refused is not None and not is_pinned_risky:
                self._is_refused[row] = treatment.refused
        self._costs = {Preference.SAFE: log_risks, Preference.RISKY: -log_risks}

    def scores(self, names: Sequence[str], preference: Preference) -> list[int]:
        """Spread the levels over the risks of these nodes, around NEUTRAL. Only the very best get the top level."""
        rows = np.array(self._find(names), np.intp)
        levels = self._fixed_levels.take(rows)
        if preference is Preference.NOT_RISKY:  # all other nodes are alike, so the scheduler is free to pack a job
            levels = np.where(self._is_risky.take(rows), WORST, levels)
        elif preference is Preference.RISKY:
            levels = _spread(self._costs[preference].take(rows), levels)
        elif preference is Preference.SAFE:
            costs, on_probation = self._costs[preference].take(rows), self._on_probation.take(rows)
            # An outage raises no risk, so hosts on probation may be the safest. The top level must go to another.
            safest_other = np.fmin.reduce(costs[~on_probation], initial=np.nan)
            levels = _spread(np.where(costs < safest_other, safest_other, costs), levels)
            levels = np.where(on_probation, levels.clip(max=NEUTRAL - 1), levels)
        scores: list[int] = levels.tolist()
        return scores

    def refused(self, names: Sequence[str]) -> set[str]:
        return set(compress(names, self._is_refused[self._find(names)]))

    def _find(self, names: Sequence[str]) -> list[int]:
        rows = self._rows_as_asked
        with suppress(KeyError):
            return [rows[name] for name in names]
        new = set(names) - rows.keys()
        matched = match_names(new, self._hosts, self._aliases)
        rows = rows | {name: self._rows[matched[name]] if name in matched else _UNKNOWN for name in new}
        self._rows_as_asked = rows if len(rows) <= _MAX_REMEMBERED_NAMES else self._rows
        return [rows[name] for name in names]


def _spread(costs: Floats, fixed_levels: Integers) -> Integers:
    least = np.fmin.reduce(costs, initial=np.inf)
    span = np.fmax.reduce(costs, initial=-np.inf) - least
    if not span > 0:
        return fixed_levels
    steps = min(BEST - WORST, math.ceil(span / _LEAST_STEP))
    spread = NEUTRAL + math.ceil(steps / 2) - np.ceil((costs - least) / span * steps)
    return np.where(np.isnan(costs), fixed_levels, spread).astype(np.int64)
