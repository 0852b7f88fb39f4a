"""What a study gives: tables, a figure, and one sentence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.figure import Figure

from hearank.core.tables import Tabular
from hearank.evaluation.intervals import flatten
from hearank.studies.figure import Panel, Rows, draw, save


@dataclass(frozen=True)
class Table:
    title: str
    rows: Rows
    columns: Mapping[str, str]  # those to show, with their format specs

    def records(self) -> list[dict[str, Any]]:
        return [flatten(row) for row in self.rows]

    def frame(self) -> pl.DataFrame:
        return pl.DataFrame(self.records(), infer_schema_length=None)


@dataclass(frozen=True)
class Study(Tabular):
    title: str
    finding: str  # what the figures mean for this fleet
    tables: Sequence[Table] = field(repr=False)
    panels: Sequence[Panel] = field(repr=False)
    notes: Sequence[str] = field(default=(), repr=False)
    simulated: bool = False

    def document(self) -> dict[str, Any]:
        tables = {table.title: table.records() for table in self.tables}
        return {key: getattr(self, key) for key in ("title", "simulated", "finding", "notes")} | {"tables": tables}

    def to_polars(self) -> pl.DataFrame:
        """The first of its `tables`."""
        return self.tables[0].frame()

    def figure(self) -> Figure:
        return draw(f"{self.title} (simulated data)" if self.simulated else self.title, self.finding, self.panels)

    def save_figure(self, path: Path) -> None:
        save(self.figure(), path)
