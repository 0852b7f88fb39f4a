"""A slow card plotted against its peers: in text for `explain` and `evidence`, and as charts for the page."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

from hearank.core import count_of
from hearank.domain.degradation import Cause
from hearank.domain.slowdowns import IS_OPEN, Plotted, say_spell, worst_first
from hearank.history.degradation import with_curves
from hearank.history.fleet import History
from hearank.report.charts import Chart, Point

BLOCKS, PLAIN_BLOCKS = "▁▂▃▄▅▆▇█", "_.-~=+*#"
_UNITS = {"clock": "MHz", "temperature": "C", "power": "W"}
_MOST_ON_THE_PAGE = 40
Values = list[float | None]


@dataclass(frozen=True)
class Figure:
    spell: Plotted
    text: str
    charts: list[Chart]


def spell_lines(spells: Sequence[Plotted], as_of: datetime, plots: int, blocks: str = BLOCKS) -> Iterator[str]:
    """A sentence for each, and a plot for the first few. Bars stand on zero, and a gap is time without load."""
    for place, spell in enumerate(spells):
        end = f"until {spell['end']:%Y-%m-%d %H:%M} ({spell['ended_by']})" if spell["end"] else "until now"
        yield f"  {spell['host']}, from {spell['start']:%Y-%m-%d %H:%M} {end}"
        yield f"  {say_spell(spell, as_of)}."
        for name, (own, peers) in _series(spell).items() if place < plots else ():
            highest = _highest(own, peers)
            for label, values in ((name, own), ("  its peers'", peers)):
                bars = (
                    " " if value is None else blocks[round(value / highest * (len(blocks) - 1))] for value in values
                )
                yield f"    {label:<12} {''.join(bars)}  {_range(values, name)}".rstrip()


def slow_figures(history: History) -> tuple[list[Figure], str | None]:
    """Of each slow host's worst spell, and a count of those that are left out."""
    spells = worst_first(history.slowdowns.filter(IS_OPEN))
    shown = with_curves(spells.unique("host", keep="first", maintain_order=True).head(_MOST_ON_THE_PAGE), history)
    figures = [Figure(spell, say_spell(spell, history.as_of), list(_charts(spell))) for spell in shown]
    more = spells.height - len(shown)
    return figures, count_of(more, "more part") if more else None


def _charts(spell: Plotted) -> Iterator[Chart]:
    times = [point["time"] for point in spell["curve"]]
    ticks = sorted({0, len(times) // 2, len(times) - 1})
    for name, (own, peers) in _series(spell).items():
        caption = f"{_range(own, name)}, beside {_range(peers, name) or 'no reading'}"
        chart = Chart(name.capitalize(), caption, "UTC", len(times), _highest(own, peers), y_format="{:,.0f}")
        chart.label_x([at + 0.5 for at in ticks], (_tick(times[at], times[0] if at else None) for at in ticks))
        for style, values in (("count", peers), ("list", own)):
            chart.strokes += [(style, [chart.place(*point) for point in run]) for run in _runs(values)]
        yield chart


def _tick(time: datetime, first: datetime | None) -> str:
    return f"{time:%H:%M}" if first and first.date() == time.date() else f"{time.day} {time:%b %H:%M}"


def _runs(values: Values) -> Iterator[list[Point]]:
    """The pieces between gaps. Each value is one unit wide, so that a lone one shows."""
    for _, run in groupby(enumerate(values), lambda point: point[1] is None):
        if points := [(x + 0.5, y) for x, y in run if y is not None]:
            yield [(points[0][0] - 0.5, points[0][1]), *points, (points[-1][0] + 0.5, points[-1][1])]


def _series(spell: Plotted) -> dict[str, tuple[Values, Values]]:
    """Its own readings and its peers': of the clock, and of what bears on the cause."""
    curve: Sequence[Mapping[str, Any]] = spell["curve"]
    names = "clock", "temperature" if spell["cause"] == Cause.THERMAL else "power"
    return {
        name: ([point[name] for point in curve], [point[f"peer_{name}"] for point in curve])
        for name in names
        if any(point[name] for point in curve)
    }


def _highest(own: Values, peers: Values) -> float:
    return max(value or 0 for value in (*own, *peers))


def _range(values: Values, name: str) -> str:
    known = sorted(round(value) for value in values if value is not None)
    return " to ".join(f"{value:,}" for value in dict.fromkeys(known[:1] + known[-1:])) + f" {_UNITS[name]}" * bool(
        known
    )
