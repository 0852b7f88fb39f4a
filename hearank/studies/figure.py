"""Drawing a study. It needs no display, and leaves pyplot's global state alone."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import cycle
from pathlib import Path
from typing import Any, Self

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from hearank.core import InputError, atomic_path
from hearank.core.arrays import Floats
from hearank.evaluation.intervals import Estimate

_FORMATS = (".png", ".svg", ".pdf")
# Colours that colour-blind readers can tell apart, each with a marker of its own.
_STYLES = (("#0072b2", "o"), ("#d55e00", "s"), ("#009e73", "^"), ("#cc79a7", "D"), ("#e69f00", "v"), ("#555555", "x"))
_PANELS_A_ROW = 3
_PANEL_INCHES = 4.8, 4
_LETTERS_AN_INCH = 12

Value = Estimate | float | None
Rows = Sequence[Mapping[str, Any]]


@dataclass(frozen=True)
class Panel:
    """Series over named things are drawn as rows of dots, and those over numbers or times as lines."""

    title: str
    places: Sequence[Any]
    series: Mapping[str, Sequence[Value]]
    axis: str = ""  # what numeric places measure
    reference: float | None = None  # the value that means no effect
    percent: bool = False

    @classmethod
    def of(cls, title: str, rows: Rows, place: str, columns: Mapping[str, str], **look: Any) -> Self:
        """From a table's rows. `columns` maps each series' name to its column."""
        series = {name: [row[column] for row in rows] for name, column in columns.items()}
        return cls(title, [row[place] for row in rows], series, **look)


def check_figure_path(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"Cannot tell what kind of figure {path} should be. End its name in {', '.join(_FORMATS)}.")


def draw(title: str, caption: str, panels: Sequence[Panel]) -> Figure:
    across = len(panels) if len(panels) <= _PANELS_A_ROW else 2
    down = math.ceil(len(panels) / across)
    width = max(across, 2) * _PANEL_INCHES[0]
    figure = Figure((width, down * _PANEL_INCHES[1] + 1), layout="constrained")
    figure.suptitle(title, fontweight="bold")
    figure.supxlabel(textwrap.fill(caption, int(width * _LETTERS_AN_INCH)), fontsize=10)
    for number, panel in enumerate(panels, start=1):
        axes = figure.add_subplot(down, across, number)
        (_dots if isinstance(panel.places[0], str) else _lines)(axes, panel)
        axes.set_title(panel.title, fontsize=10, loc="left")
        axes.spines[["top", "right"]].set_visible(False)
        axes.tick_params(labelsize=9)
        if len(panel.series) > 1:
            below = 0.5, -0.18 if panel.axis else -0.1
            axes.legend(loc="upper center", bbox_to_anchor=below, ncols=3, fontsize=8, frameon=False)
    return figure


def draw_ratios(
    title: str,
    caption: str,
    names: Sequence[str],
    series: Mapping[str, Sequence[tuple[float | None, float, float]]],
    ticks: Mapping[float, str],
) -> Figure:
    """A row of dots with intervals for each name, on a logarithmic axis. The words may be a user's."""
    estimates = {
        label: [Estimate(math.nan if x is None else x, *ends) for x, *ends in row] for label, row in series.items()
    }
    with rc_context({"text.parse_math": False}):  # or a name between dollar signs would be a formula
        figure = draw(title, caption, [Panel("", names, estimates, reference=1)])
        figure.set_figheight(2.6 + 0.3 * len(names))
        (axes,) = figure.axes
        axes.set_xscale("log")
        axes.set_xticks(list(ticks), list(ticks.values()))
        axes.minorticks_off()
        axes.set_xlim(min(ticks), max(ticks))
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, fontsize=9, frameon=False)
    return figure


def save(figure: Figure, path: Path) -> None:
    check_figure_path(path)
    with atomic_path(path) as scratch:
        figure.savefig(scratch, format=path.suffix.lower()[1:], dpi=130)


def _dots(axes: Axes, panel: Panel) -> None:
    rows = np.arange(len(panel.places))
    for index, ((name, values), (colour, marker)) in enumerate(zip(panel.series.items(), cycle(_STYLES))):
        middle, low, high = _bounds(values)
        shifted = rows + 0.25 * (index - (len(panel.series) - 1) / 2)
        axes.hlines(shifted, low, high, colour)
        axes.plot(middle, shifted, marker, color=colour, label=name)
    axes.set_yticks(rows, panel.places)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="x", alpha=0.25)
    if panel.reference is not None:
        axes.axvline(panel.reference, color="grey", linestyle=":")
    if panel.percent:
        axes.xaxis.set_major_formatter(PercentFormatter(1))


def _lines(axes: Axes, panel: Panel) -> None:
    places = np.array(panel.places)
    for (name, values), (colour, marker) in zip(panel.series.items(), cycle(_STYLES)):
        middle, low, high = _bounds(values)
        axes.fill_between(places, low, high, color=colour, alpha=0.15, linewidth=0)
        axes.plot(places, middle, marker=marker, markersize=4, color=colour, label=name)
    if isinstance(panel.places[0], datetime):
        axes.xaxis.set_major_formatter(ConciseDateFormatter(axes.xaxis.get_major_locator()))  # type: ignore[no-untyped-call]
    else:
        axes.set_xticks(places)
    axes.set_xlabel(panel.axis, fontsize=9)
    axes.grid(axis="y", alpha=0.25)
    if panel.reference is not None:
        axes.axhline(panel.reference, color="grey", linestyle=":")
    if panel.percent:
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def _bounds(values: Sequence[Value]) -> Floats:
    """The values, lows and highs. What is unknown becomes NaN, which is not drawn."""
    triples = [(one.value, one.low, one.high) if isinstance(one, Estimate) else (one, None, None) for one in values]
    return np.array(triples, np.float64).T
