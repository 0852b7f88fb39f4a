"""The list as a question finds it."""

from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING

import polars as pl

from hearank.core import Diagnostic, Subject, count_of
from hearank.domain.risk_list import RiskList
from hearank.queries.topology import located
from hearank.store import Store, current, lists
from hearank.store.corrections import read_corrections, read_undoings
from hearank.store.log import Position, was_edited_since

if TYPE_CHECKING:
    from hearank.settings import Settings


def list_at(
    store: Store,
    settings: "Settings | None",
    at: datetime | None = None,
    horizon: timedelta | None = None,
    *,
    daily: bool = False,
) -> RiskList:
    """The newest as of `at`, or the newest `daily` one, on today's network.

    Settings are slow to import, so None stands for the defaults.
    """
    risks = (lists.latest_list if daily else current.newest_list)(store, at).over(horizon)
    return located(store, settings, risks if at or daily else noting(risks, lacked_corrections(store, risks)))


def lacked_corrections(store: Store, risks: RiskList) -> tuple[Diagnostic, ...]:
    """A warning, if corrections that bear on ranks or statuses were made or undone after the list was."""
    if not risks.position or not was_edited_since(store, Position(*risks.position)):
        return ()
    bears = ~pl.col("kind").is_in(["done", "declined", "burn-in"])
    made = read_corrections(store).filter(bears, pl.col("recorded") >= risks.created)["id"]
    undone = read_undoings(store).filter(bears, pl.col("undone") >= risks.created)["id"]
    if not (count := made.len() + undone.len()):
        return ()
    message = f"The ranks and statuses lack {count_of(count, 'correction')}, made or undone after this list was made."
    return (Diagnostic("list.corrected", "warning", Subject("list"), message, "`hearank refresh` makes a new one."),)


def noting(risks: RiskList, notes: tuple[Diagnostic, ...]) -> RiskList:
    return replace(risks, diagnostics=tuple(dict.fromkeys((*notes, *risks.diagnostics)))) if notes else risks
