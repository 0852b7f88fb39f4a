"""What a study gives: tables, a figure, and one sentence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from hearank.evaluation.intervals import Estimate
from hearank.studies.figure import Panel, draw, save


@dataclass(frozen=True)
class Table:
    title: str
    rows: Sequence[Mapping[str, Any]]
    columns: Mapping[str, str]  # those to show, with their format specs

    def records(self) -> list[dict[str, Any]]:
        """The rows as plain values: an estimate `x` becomes `x`, `x_low` and `x_high`."""
        return [{key: part for name, value in row.items() for key, part in _parts(name, value)} for row in self.rows]

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame(self.records(), infer_schema_length=None)


@dataclass(frozen=True)
class Study:
    title: str
    finding: str  # what the figures mean for this fleet
    tables: Sequence[Table] = field(repr=False)
    panels: Sequence[Panel] = field(repr=False)
    notes: Sequence[str] = field(default=(), repr=False)
    simulated: bool = False

    def figure(self) -> Figure:
        return draw(self.title + " (simulated data)" * self.simulated, self.finding, self.panels)

    def save_figure(self, path: Path) -> None:
        save(self.figure(), path)


def _parts(name: str, value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, Estimate):
        return [(name, value.value), (f"{name}_low", value.low), (f"{name}_high", value.high)]
    return [(name, value)]
