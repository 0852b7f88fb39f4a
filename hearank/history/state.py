"""The fleet's state: its history, in the form that a refresh can afford to hold."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Self

import polars as pl

from hearank.history.events.signs import ALIKE
from hearank.history.fleet import History

RECENT = timedelta(days=7)
_COUNTED_FOR = timedelta(days=31)  # a reason gives the number of a month's signs


@dataclass(frozen=True, eq=False)
class FleetState:
    # One noisy GPU gives warning signs by the million, so those from before `recent_from` stay packed.
    recent: History  # whole but for those, and with the failures of hosts that have news out of order
    old_warnings: pl.LazyFrame
    old_signs: pl.LazyFrame  # the same for scoring, which goes by the first of those that are alike
    recent_from: datetime  # advancing changes nothing earlier
    origin: str | None = None  # equal for states that were advanced from one saved state. None if there is none

    @classmethod
    def of(cls, history: History) -> Self:
        is_old = pl.col("start") < (recent_from := history.as_of - RECENT)
        old, recent = (history.warnings.filter(part) for part in (is_old, ~is_old))
        is_needed = ALIKE.is_first_distinct() | (pl.col("start") >= history.as_of - _COUNTED_FOR)
        signs = old.lazy().sort("start", "gpu").filter(is_needed)
        return cls(replace(history, warnings=recent), old.lazy(), signs, recent_from)

    @property
    def history(self) -> History:
        return _completed(self.recent, self.old_warnings)

    def for_scoring(self, is_wanted: pl.Expr | None = None) -> History:
        """Of all hosts, or of some."""
        if is_wanted is None:
            return _completed(self.recent, self.old_signs)
        return _completed(self.recent.of_hosts(is_wanted), self.old_signs.filter(is_wanted))


def _completed(history: History, old_warnings: pl.LazyFrame) -> History:
    warnings = pl.concat([old_warnings.collect(), history.warnings])
    return replace(history, failures=history.failures.sort("host", maintain_order=True), warnings=warnings)
