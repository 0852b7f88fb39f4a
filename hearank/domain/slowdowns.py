"""A slowdown is one spell in which a card or a link was degraded. Here are its columns, and the words for it."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple, TypedDict

import polars as pl

from hearank.core import HOUR, format_duration
from hearank.domain.degradation import PORT_DOWN, Cause
from hearank.domain.records import TIME

SLOWDOWNS = pl.Schema(
    {
        **dict.fromkeys(("host", "slot", "gpu"), pl.String()),
        **dict.fromkeys(("start", "end"), TIME),
        "cause": pl.String(),
        "speed": pl.Float64(),
        "link": pl.String(),
        "temperature": pl.Float64(),
        "detail": pl.String(),
        **dict.fromkeys(("found", "last_seen"), TIME),
        "ended_by": pl.String(),
        "settled": TIME,  # when its end was known
        # What `speed` is the mean of, in whole numbers, so that adding readings in any portions gives the same.
        **dict.fromkeys(("speeds", "thousandths"), pl.Int64()),
    }
)
IS_OPEN = pl.col("end").is_null()


class Slowdown(TypedDict):
    host: Annotated[str, "Its name."]
    slot: Annotated[str | None, "The GPU's index. Null for a link that is no card's."]
    gpu: Annotated[str | None, "The card's UUID, or else its index."]
    start: Annotated[datetime, "Of the first samples that showed it."]
    end: Annotated[datetime | None, "Null while it lasts, which it does while the card idles."]
    cause: Annotated[Cause, "Of several, the one that tells most."]
    speed: Annotated[float | None, "Its estimated share of its peers', as a mean over its length. Null if unknown."]
    link: Annotated[str | None, "Such as `pcie`, `nvlink` or `mlx5_0/1`. Null for the card itself."]
    temperature: Annotated[float | None, "The highest of its readings, in Celsius."]
    detail: Annotated[str | None, "Such as `8 of 16 lanes`."]
    found: Annotated[datetime, "When it had lasted long enough to count."]
    last_seen: Annotated[datetime, "Its newest degraded reading."]
    ended_by: Annotated[Literal["recovery", "swap", "repair", "retirement"] | None, "Null while it lasts."]


class Point(TypedDict):
    time: Annotated[datetime, "The start of a stretch. Its figures are means, and null if the card had no load."]
    clock: Annotated[float | None, "In MHz."]
    peer_clock: Annotated[float | None, "The same of its peers."]
    temperature: Annotated[float | None, "In Celsius."]
    peer_temperature: Annotated[float | None, "The same of its peers."]
    power: Annotated[float | None, "In watts."]
    peer_power: Annotated[float | None, "The same of its peers."]


class Plotted(Slowdown):
    curve: Annotated[list[Point], "Its readings, in equal stretches of time. Empty for a link."]


class Wording(NamedTuple):
    state: str  # follows the part's name and `is`
    check: str  # what a technician does


# The most telling first.
WORDINGS = {
    Cause.THERMAL: Wording("held back by heat", "Check its cooling: fans, airflow or coolant, and its heat sink"),
    Cause.POWER: Wording(
        "held back by power", "Check its power limit (`nvidia-smi -q -d POWER`), power cables and supplies"
    ),
    Cause.CLOCK: Wording(
        "at a low clock",
        "Check for locked clocks or a power limit (`nvidia-smi -q -d CLOCK,POWER`), then reset it",
    ),
    Cause.PCIE_WIDTH: Wording("short of lanes", "Reseat the card, and check its riser and slot"),
    Cause.PCIE_REPLAYS: Wording("resending packets", "Reseat the card, and check its riser and slot"),
    Cause.LINK_FLAPS: Wording("flapping", "Reseat or replace its cable or connector, and check the far end"),
    Cause.LINK_RATE: Wording("at a low rate", "Check its cable or connector, and the far end's rate"),
    Cause.LINK_ERRORS: Wording("making errors", "Clean, reseat or replace its cable or connector"),
}
_LINKS = {"pcie": "PCIe link", "nvlink": "NVLink"}
_IDLE_AFTER = HOUR


def say_part(spell: Mapping[str, Any]) -> str:
    """Such as `GPU 5`, `GPU 5's PCIe link` or `Link mlx5_0/1`."""
    card = f"GPU {spell['slot']}" if spell["slot"] else spell["gpu"]
    if not (link := spell["link"]):
        return card or "A GPU"
    return f"{card}'s {_LINKS.get(link, link)}" if card else f"Link {link}"


def say_state(spell: Mapping[str, Any], verb: str = "is") -> str:
    """It has no figures, so that it stays the same while the spell lasts."""
    state = "down" if spell.get("detail") == PORT_DOWN else WORDINGS[spell["cause"]].state
    return f"{say_part(spell)} {verb} {state}"


def say_spell(spell: Mapping[str, Any], as_of: datetime) -> str:
    """Such as `GPU 5 has been held back by heat: 44% slower than its peers for 3 days, at up to 92 C`."""
    speed, last_seen = None if spell["detail"] == PORT_DOWN else spell["speed"], spell["last_seen"]
    lasted = f"for {format_duration(min(spell['end'] or last_seen, last_seen) - spell['start'])}"
    is_idle = not spell["end"] and as_of - last_seen > _IDLE_AFTER
    figures = [
        f": {1 - speed:.0%} slower than its peers {lasted}" if speed is not None and speed < 1 else f" {lasted}",
        f"at up to {spell['temperature']:.0f} C" if spell["temperature"] and spell["cause"] == Cause.THERMAL else None,
        "while its peers were up" if spell["detail"] == PORT_DOWN else spell["detail"],
        f"and idle, lightly loaded or unseen since {last_seen:%Y-%m-%d %H:%M}" if is_idle else None,
    ]
    return say_state(spell, "was" if spell["end"] else "has been") + ", ".join(filter(None, figures))


def worst_first(spells: pl.DataFrame) -> pl.DataFrame:
    """Cards before links, and the slowest first."""
    return spells.sort(pl.col("link").is_not_null(), "speed", "start", "host", "slot", "gpu", "link", nulls_last=True)
