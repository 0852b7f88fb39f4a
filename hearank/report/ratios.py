"""A comparison's ratios and their intervals, drawn: in a file, and as the geometry of `templates/ratios.html`."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

from hearank.advice.comparing.result import Comparison, Group, say_ratio
from hearank.core import printable

_MOST_GROUPS = 24
_LONGEST_NAME = 22
_LETTER, _WIDEST_TICK = 9, 42  # pixels, in the larger type of a phone
_WIDEST = 5  # the axis reaches at most 2 to this power, and as far below 1

Bounds = tuple[float | None, float | None, float | None]  # a ratio, and the ends of its interval


class Stroke(NamedTuple):
    """In pixels. `middle` is None where the ratio is off the axis, or unknown."""

    middle: float | None
    low: float
    high: float


class Row(NamedTuple):
    y: float
    name: str
    words: str  # the whole name and the figures, for a reader who cannot see the chart
    verdict: str
    adjusted: Stroke
    raw: Stroke


@dataclass(frozen=True)
class RatioChart:
    width: ClassVar[int] = 480
    right: ClassVar[int] = 464
    row_height: ClassVar[int] = 22

    title: str
    caption: str
    rows: list[Row]
    ticks: list[tuple[float, str]]
    even: float  # where a ratio of 1 is
    left: int  # where the names end
    groups: int  # drawn or not

    @classmethod
    def of(cls, comparison: Comparison) -> Self:
        groups = _drawn(comparison)
        powers, left = _powers(groups), _LETTER * (2 + max(len(_name(one)) for one in groups))

        def place(ratio: float) -> float:
            return round(left + (cls.right - left) * (math.log2(ratio) - powers[0]) / (len(powers) - 1), 1)

        def stroke(bounds: Bounds) -> Stroke:
            middle, low, high = _on_axis(bounds, powers)
            return Stroke(middle and place(middle), place(low), place(high))

        rows = [
            Row((n + 0.5) * cls.row_height, _name(one), _words(one), one["verdict"], *map(stroke, _bounds(one)))
            for n, one in enumerate(groups)
        ]
        every = math.ceil(_WIDEST_TICK * (len(powers) - 1) / (cls.right - left))
        ticks = [(place(2.0**power), "" if power % every else _tick(power)) for power in powers]
        return cls(
            _title(comparison), _caption(comparison, groups), rows, ticks, place(1), left, len(comparison.groups)
        )

    @property
    def bottom(self) -> int:
        return len(self.rows) * self.row_height


def save_figure(comparison: Comparison, path: Path) -> None:
    from hearank.studies.figure import draw_ratios, save  # matplotlib is slow to load, and the page needs none

    groups = _drawn(comparison)
    powers = _powers(groups)
    series = {
        label: [_on_axis(_bounds(group)[which], powers) for group in groups]
        for which, label in enumerate(("adjusted", "raw"))
    }
    ticks = {2.0**power: _tick(power) for power in powers}
    save(draw_ratios(_title(comparison), _caption(comparison, groups), list(map(_name, groups)), series, ticks), path)


def _drawn(comparison: Comparison) -> list[Group]:
    return comparison.most_telling(_MOST_GROUPS)


def _title(comparison: Comparison) -> str:
    title = f"Failures by {comparison.field}, {comparison.start:%Y-%m-%d} to {comparison.end:%Y-%m-%d}"
    return printable(title + (" (simulated)" if comparison.simulated else ""))


def _caption(comparison: Comparison, groups: list[Group]) -> str:
    sentences = ["Each group's failure rate over the others', with 95% intervals.", comparison.verdict()]
    if any(group["confounded_with"] for group in groups):
        sentences.append("* Cannot be told apart from another field, or from calendar time.")
    if len(groups) < len(comparison.groups):
        sentences.append(f"These are {len(groups)} of {len(comparison.groups):,} groups.")
    return printable(" ".join(sentences))


def _name(group: Group) -> str:
    name = printable(group["value"])
    if len(name) > _LONGEST_NAME:  # names that are alike differ at one end or the other
        name = f"{name[: _LONGEST_NAME // 2 - 1]}…{name[-_LONGEST_NAME // 2 :]}"
    return name + "*" * bool(group["confounded_with"])


def _words(group: Group) -> str:
    adjusted, raw = (say_ratio(*bounds) or "unknown" for bounds in _bounds(group))
    return f"{group['value']}: adjusted {adjusted}, raw {raw}"


def _bounds(group: Group) -> tuple[Bounds, Bounds]:
    return (group["ratio"], group["low"], group["high"]), (group["raw_ratio"], group["raw_low"], group["raw_high"])


def _powers(groups: list[Group]) -> range:
    """Those of 2 that the axis has."""
    logs = [math.log2(figure) for group in groups for bounds in _bounds(group) for figure in bounds if figure]
    return range(max(math.floor(min([-1, *logs])), -_WIDEST), min(math.ceil(max([1, *logs])), _WIDEST) + 1)


def _on_axis(bounds: Bounds, powers: range) -> tuple[float | None, float, float]:
    """An interval that goes beyond the axis runs to its end."""
    (ratio, low, high), least, most = bounds, 2.0 ** powers[0], 2.0 ** powers[-1]
    low, high = (min(max(end, least), most) for end in (low or 0, math.inf if high is None else high))
    return ratio if ratio and least <= ratio <= most else None, low, high


def _tick(power: int) -> str:
    return f"1/{2**-power}" if power < 0 else f"{2**power}"
