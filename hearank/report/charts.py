"""The geometry of the page's charts. The template draws it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar

import polars as pl

from hearank.core import DAY
from hearank.evaluation.scorecard import LIST, TOP, Scorecard

_POOLED_DAYS = 28
Point = tuple[float, float]


@dataclass
class Chart:
    """Everything is placed in pixels, within the frame below."""

    width: ClassVar[int] = 360
    height: ClassVar[int] = 250
    left: ClassVar[int] = 44
    right: ClassVar[int] = 340
    top: ClassVar[int] = 10
    bottom: ClassVar[int] = 206

    title: str
    caption: str
    x_label: str
    x_max: float
    y_max: float
    x_ticks: list[tuple[float, str]] = field(default_factory=list)
    y_ticks: list[tuple[float, str]] = field(default_factory=list)
    lines: dict[str, list[Point]] = field(default_factory=dict)  # by style
    bars: list[Point] = field(default_factory=list)
    marks: list[Point] = field(default_factory=list)
    strokes: list[tuple[str, list[Point]]] = field(default_factory=list)  # the pieces of lines that have gaps
    y_format: str = ""  # by default, as a percentage

    def __post_init__(self) -> None:
        step = _round_step(self.y_max / 5)
        steps = math.ceil(round(max(self.y_max, step) / step, 9))
        self.y_max = step * steps
        ys = [step * i for i in range(steps + 1)]
        self.y_ticks = [(self.place(0, y)[1], self.y_format.format(y) or f"{y * 100:.3g}%") for y in ys]

    def place(self, x: float, y: float) -> Point:
        across, up = x / self.x_max, y / self.y_max
        return round(self.left + across * (self.right - self.left), 1), round(
            self.bottom - up * (self.bottom - self.top), 1
        )

    def placed(self, xs: Iterable[float], ys: Iterable[float]) -> list[Point]:
        return [self.place(x, y) for x, y in zip(xs, ys, strict=True) if math.isfinite(y)]

    def label_x(self, xs: Sequence[float], labels: Iterable[str]) -> None:
        self.x_ticks = [(self.place(x, 0)[0], label) for x, label in zip(xs, labels, strict=True)]


def all_of(card: Scorecard) -> list[Chart]:
    return [capture(card), over_time(card), calibration(card)]


def capture(card: Scorecard) -> Chart:
    chart = Chart(
        "Capture curve", "Share of failing hosts caught, going down the list.", "Top share of the fleet", 100, 1
    )
    ticks = (TOP, 20, 40, 60, 80, 100)
    chart.label_x(ticks, (f"{tick}%" for tick in ticks))
    chart.lines = {"chance": chart.placed((0, 100), (0, 1))}
    chart.lines |= {result.ranker: chart.placed(range(101), result.curve) for result in reversed(card.results)}
    return chart


def over_time(card: Scorecard) -> Chart:
    """One list has too few failures to read, so each point pools the weeks before it."""
    rankers = [result.ranker for result in reversed(card.results)]
    shares = (
        card.by_list()
        .rolling("as_of", period=_POOLED_DAYS * DAY)
        .agg((pl.sum(f"{name}@{TOP}%") / pl.sum("failed")).alias(name) for name in rankers)
    )
    times = shares["as_of"].to_list()
    days = [(time - times[0]) / DAY for time in times] if len(times) > 1 else [0.5]
    chart = Chart(
        "Over time",
        f"Caught in the top {TOP}%, pooled over the {_POOLED_DAYS} days before.",
        "Date of the list",
        max(days[-1], 1),
        max(shares.select(pl.max_horizontal(pl.col(rankers).max())).item(), 2 * TOP / 100),
    )
    ticks = sorted({0, len(days) - 1, min(range(len(days)), key=lambda i: abs(2 * days[i] - days[-1]))})
    chart.label_x([days[i] for i in ticks], (f"{times[i].day} {times[i]:%b}" for i in ticks))
    chart.lines = {"chance": chart.placed((0, chart.x_max), (TOP / 100, TOP / 100))}
    chart.lines |= {name: chart.placed(days, shares[name]) for name in rankers}
    chart.marks = chart.lines[LIST][-1:]
    return chart


def calibration(card: Scorecard) -> Chart:
    deciles = card.deciles
    expected, observed = deciles.select(pl.sum("expected"), pl.sum("observed")).row(0)
    chart = Chart(
        "Calibration",
        f"The lists expected {expected:,.0f} failing hosts, and met {observed:,.0f}.",
        "Tenths of the fleet, from safest to riskiest",
        10,
        deciles.select(pl.max_horizontal(pl.max("predicted"), pl.max("failed"))).item(),
    )
    chart.label_x([decile + 0.5 for decile in range(10)], map(str, range(1, 11)))
    chart.bars, chart.marks = (chart.placed(deciles["decile"] - 0.5, deciles[name]) for name in ("failed", "predicted"))
    return chart


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10) if factor * power >= least * 0.999)
