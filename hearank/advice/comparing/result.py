"""What `compare` gives."""

from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Literal, TypedDict

from hearank.advice.stock import Stock
from hearank.core import Diagnostic, count_of, some_of
from hearank.core.display import Displayed

Verdict = Literal["worse", "better", "unclear"]


class Group(TypedDict):
    value: Annotated[str, "What its hosts have in the field."]
    gpu_years: Annotated[float, "In service, up and observed, while they had it."]
    failures: Annotated[int, "Their incidents then, without outages. A run of flapping is one."]
    rate: Annotated[float | None, "Failures a GPU-year."]
    ratio: Annotated[float | None, "To the other groups' rate, given `adjusted_for`. Null if those had no failure."]
    low: Annotated[float | None, "The lower end of its 95% interval."]
    high: Annotated[float | None, "The upper end. Null if there is none."]
    verdict: Annotated[Verdict, "`unclear` unless the ratio stands out even among this many groups."]
    adjusted_for: Annotated[list[str], "The other fields, and `calendar time`, that the ratio allows for."]
    confounded_with: Annotated[list[str], "Those that cannot be told apart from this group. Any may be the cause."]
    raw_ratio: Annotated[float | None, "The ratio with no adjustment."]
    raw_low: Annotated[float | None, "The lower end of its 95% interval."]
    raw_high: Annotated[float | None, "The upper end."]
    hosts: Annotated[int, "How many hosts had the value."]
    failed_hosts: Annotated[int, "How many of them failed."]
    categories: Annotated[dict[str, int], "The failures by cause, commonest first."]
    downtime_hours: Annotated[float, "Host-hours that their own incidents took, where those have a length."]
    outages: Annotated[int, "Their incidents that were part of an outage, and so are not among the failures."]


@dataclass(frozen=True)
class Comparison(Displayed):
    field: Annotated[str, "What the groups differ in, such as `lot`."]
    start: Annotated[datetime, "The beginning of the time compared."]
    end: Annotated[datetime, "Its end. Nothing later is used."]
    simulated: Annotated[bool, "Whether any of its data is made up."]
    groups: Annotated[list[Group], "Those that are clearly worse come first, and those clearly better last."]
    diagnostics: Annotated[tuple[Diagnostic, ...], "What was assumed or left out, and what cannot be told apart."]
    stock: Annotated[Stock | None, "The spares to keep, if a lead time was given."] = None

    _rows = "groups"

    @property
    def notes(self) -> Annotated[list[str], "The diagnostics, in words."]:
        return list(map(str, self.diagnostics))

    def most_telling(self, most: int) -> list[Group]:
        """In their order. Where not all fit, up to a quarter of the places go to those that are clearly better."""
        best = min(sum(group["verdict"] == "better" for group in self.groups), most // 4)
        if len(self.groups) <= most:
            return self.groups
        return self.groups[: most - best] + self.groups[len(self.groups) - best :]

    def verdict(self) -> Annotated[str, "What it comes to, in a sentence or two."]:
        if len(self.groups) == 1:
            return f"Only one {self.field} served in this time, so there is nothing to compare it with."
        sentences = [
            f"Clearly {verdict} than the rest: {some_of([_say(group) for group in groups], 3, '; ')}."
            for verdict, ordered in (("worse", self.groups), ("better", self.groups[::-1]))
            if (groups := [group for group in ordered if group["verdict"] == verdict])
        ]
        failures = count_of(sum(group["failures"] for group in self.groups), "failure")
        return " ".join(sentences) or f"No {self.field} is clearly worse or better than the rest, on {failures}."


def say_ratio(ratio: float | None, low: float | None, high: float | None) -> str:
    """Such as `2.8 (1.9 to 4.1)`."""
    if low is None:
        return ""
    bounds = f"over {_figure(low)}" if high is None else f"{_figure(low)} to {_figure(high)}"
    return bounds if ratio is None else f"{_figure(ratio)} ({bounds})"


def _say(group: Group) -> str:
    ratio = say_ratio(group["ratio"], group["low"], group["high"])
    causes = some_of(group["confounded_with"], 2, " or ")
    return f"{group['value']}, at {ratio} times their rate" + (f", though {causes} may be why" if causes else "")


def _figure(ratio: float) -> str:
    if 0 < ratio < 0.01:
        return f"{ratio:.3f}"
    return f"{ratio:,.{0 if ratio >= 9.95 or not ratio else 1 if ratio >= 1.995 else 2}f}"
