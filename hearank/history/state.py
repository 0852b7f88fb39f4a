"""The fleet's state: its history, in the form that a refresh can afford to hold."""

from dataclasses import dataclass, replace
from datetime import timedelta

import polars as pl

from hearank.history.fleet import History

RECENT = timedelta(days=7)


@dataclass(frozen=True, eq=False)
class FleetState:
    # One noisy GPU gives warning signs by the million, so those from well before the state was built stay packed.
    recent: History  # whole, but for `old_warnings`
    old_warnings: pl.LazyFrame
    origin: str | None  # equal for states that were advanced from one saved state. None if it could not be saved

    @property
    def history(self) -> History:
        return replace(self.recent, warnings=self.warnings(pl.lit(True)))

    def warnings(self, wanted: pl.Expr) -> pl.DataFrame:
        return pl.concat([self.old_warnings.filter(wanted).collect(), self.recent.warnings.filter(wanted)])
