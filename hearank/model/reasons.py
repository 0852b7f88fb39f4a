"""Putting a model's attributions into words."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Annotated, Any, TypedDict

import polars as pl

from hearank.core import DAY, count_of, format_duration
from hearank.domain.records import METADATA_PREFIX, metadata_columns
from hearank.domain.slowdowns import say_part
from hearank.model.attribution import FIELD

NOTHING_STANDS_OUT = "nothing stands out"
FAR_DOWN = "far down the list"
NOTABLE_FACTOR = 1.1
# Of a host's facts: the time of the incident that its reason tells of. A card takes its record with it.
LAST_TOLD = pl.when(pl.col("counted").is_not_null()).then("last_counted").otherwise("last_failure")
_SHORT_REASON_CAUSES = 2
_OF_ONE_CAUSE = {"signs": "signs", "slowdown": "slow", "spells": "slow"}  # facts, each with the cause that it tells
_LATELY = " in 30 days"
_QUIRK = "a quirk of the model, since it has had no incident"


class Reason(TypedDict):
    cause: Annotated[str, "What moves the host's odds, such as `incidents`."]
    factor: Annotated[float, "That it puts on them."]
    reason: Annotated[str, "The same in words."]


def worded(attributions: pl.DataFrame, facts: pl.DataFrame, as_of: datetime) -> pl.DataFrame:
    """Add `reason` to each attribution, from the host's facts. The strongest causes come first."""
    rows = attributions.join(facts, on="host").sort("factor", "host", "cause", descending=[True, False, False])
    # Python is slow to take rows, and slowest to take times, so it gets only what the words need.
    cohort = [pl.when(cause=FIELD + name.removeprefix(METADATA_PREFIX)).then(name) for name in metadata_columns(facts)]
    moved = pl.when(pl.col("counted").is_not_null())
    needed = rows.select(
        *("cause", "factor", "ratio", "gaps_30d", "killed_30d", "brought"),
        *(pl.when(cause=cause).then(name).alias(name) for name, cause in _OF_ONE_CAUSE.items() if name in facts),
        incidents=pl.coalesce("counted", "incidents"),
        incidents_30d=pl.coalesce("counted_30d", "incidents_30d"),
        last_category=moved.then("last_counted_category").otherwise("last_category"),
        cleared=pl.col("counted") < pl.col("incidents"),
        cohort=pl.coalesce(*cohort, pl.lit(None, pl.String)),
        ago=as_of - pl.when(cause="incidents").then(LAST_TOLD).when(cause="age").then("in_service_from"),
    )
    reasons = [_phrase(row) for row in needed.iter_rows(named=True)]
    return rows.select("host", "cause", "factor", reason=pl.Series(reasons, dtype=pl.String))


def short_reasons(attributions: pl.DataFrame, facts: pl.DataFrame, as_of: datetime) -> pl.DataFrame:
    """One line for each host that some evidence raises."""
    raising = attributions.filter(pl.col("factor") >= NOTABLE_FACTOR).sort("factor", "cause", descending=True)
    strongest = raising.group_by("host").head(_SHORT_REASON_CAUSES)
    reasons = worded(strongest, facts, as_of).filter(pl.col("reason") != _QUIRK)
    return reasons.group_by("host").agg(pl.col("reason").str.join("; "))


def aged_reasons(hosts: pl.DataFrame, worded_at: datetime, as_of: datetime) -> pl.Series:
    """Each host's `reason`, with the time since its `last_told` brought up to date where that is told in hours."""
    rows = (hosts["last_told"] > worded_at - 2 * DAY).arg_true()
    aged = [
        reason.replace(_ago(worded_at - failed), _ago(as_of - failed), 1)
        for reason, failed in hosts.select("reason", "last_told")[rows].iter_rows()
    ]
    return hosts["reason"].clone().scatter(rows, pl.Series(aged, dtype=pl.String))


def _ago(time: timedelta) -> str:
    return f"{format_duration(time)} ago"


def say_effect(factor: float, reason: str) -> str:
    """One cause as a sentence."""
    if factor >= 2:
        change = f"{factor:,.{int(factor < 10)}f} times as high"
    elif factor >= 1:
        change = f"{factor - 1:.0%} higher"
    else:
        change = f"{min(1 - factor, 0.99):.0%} lower"
    return f"Its odds of failing are {change}: {reason}."


def _phrase(host: Mapping[str, Any]) -> str:
    cause: str = host["cause"]
    if cause.startswith(FIELD):
        name = cause.removeprefix(FIELD)
        value = host["cohort"] or ""
        cohort = value if value.lower().startswith(name.lower()) else f"{name} {value}"  # not "lot lot-07"
        cohort = cohort if value else f"a host with no {name}"
        ratio = f"{host['ratio'] or 1:.2g}"
        # A rate that is the usual one, or that points the other way, explains nothing.
        explains = (float(ratio) - 1) * (host["factor"] - 1) > 0
        return f"{cohort} fails at {ratio}x the usual rate" if explains else f"what the model learned of {cohort}"
    if cause == "incidents":
        return _incidents(host)
    if cause == "age":
        age = host["ago"]
        return (
            "hardware in service since before the records begin"
            if age is None
            else f"hardware in service for {format_duration(age)}"
        )
    if cause == "signs":
        return _signs(host)
    if cause == "slow":
        return _slowdown(spell, host["spells"]) if (spell := host.get("slowdown")) else "it has been slow"
    others = {
        "neighbours": "recent failures in its rack" if host["factor"] > 1 else "few recent failures in its rack",
        "health": "the site's health score",
        "telemetry": "its last 3 days' telemetry",
    }
    return others[cause]


def _signs(host: Mapping[str, Any]) -> str:
    signs, killed = host.get("signs") or [], host["killed_30d"]
    told = [_sign(**sign) for sign in signs if sign["size"] or sign["reading"]]
    told += [f"part of {count_of(killed, 'job')} that an unknown host killed{_LATELY}"] if killed else []
    if told:
        shared = _LATELY if all(one.endswith(_LATELY) for one in told) else ""
        return " and ".join(one.removesuffix(shared) for one in told) + shared
    if host["gaps_30d"]:
        return "unobserved lately, so it may have had errors unseen"
    return _sign(**signs[0]) if signs else "a killed job or a gap in monitoring over 30 days ago"


def _sign(name: str, plural: str | None, code: str | None, reading: str | None, size: int) -> str:
    if reading:
        return name if reading == "flag" else count_of(size, name, plural)
    coded = f" ({code})" if code else ""
    if size:
        return f"{count_of(size, name, plural)}{coded}{_LATELY}"
    return f"{plural or name + 's'}{coded} over 30 days ago"


def _slowdown(spell: Mapping[str, Any], spells: int) -> str:
    told = [
        f"{say_part(spell)} {'degraded' if spell['link'] else 'slow'} for {format_duration(spell['lasted'])}",
        f"until {format_duration(spell['ended'])} ago" if spell["ended"] else "",
        f"with {spells:,} slowdowns{_LATELY}" if spells > 1 else "",
    ]
    return ", ".join(filter(None, told))


def _incidents(host: Mapping[str, Any]) -> str:
    if not (incidents := host["incidents"]):
        if host["gaps_30d"] and host["factor"] > 1:
            return "unobserved lately, so it may have failed unseen"
        if host["cleared"]:
            return "a card was replaced after failing" if host["factor"] > 1 else "its incidents left with their GPU"
        return _QUIRK if host["factor"] > 1 else "it has run without an incident"
    last = f"{_ago(host['ago'])} ({host['last_category']})"
    brought = host["brought"]
    elsewhere = f", {'' if brought == incidents else f'{brought} '}on a GPU from another host" if brought else ""
    if incidents == 1:
        return f"1 incident, {last}{elsewhere}"
    lately = host["incidents_30d"] > 1 and not brought
    count = f"{host['incidents_30d']} incidents in 30 days" if lately else f"{incidents} incidents"
    return f"{count}, last {last}{elsewhere}"
