"""Simulated fleets with repeat offenders, on which a driver is rolled out."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from hearank.core import DAY_SECONDS, EARLIEST
from hearank.domain.attributes import ATTRIBUTES
from hearank.domain.records import TIME, as_events, as_service_intervals
from hearank.history.attributes import as_known_at
from hearank.history.fleet import History
from hearank.history.incidents.deriving import derive_incidents
from hearank.settings.history import IncidentSettings
from tests.support.fleets import START, day

RACK = 16
_RELAPSES, _RELAPSE_DAYS = 0.3, 5  # the further failures that each one brings, and their mean delay


@dataclass(frozen=True)
class Plan:
    hosts: int = 2000
    rate: float = 0.003  # a host and day, before relapses
    before: int = 120  # days on record
    days: int = 90  # and after the rollout's start
    ratio: float = 1
    share: float = 0.5
    over: float = 7  # days
    first: str = "racks"  # or the `worst`, those that `failed` most, or one `model`
    others: tuple[str, ...] = ()  # harmless rollouts in the same weeks
    troubled: bool = False
    back_after: float = np.inf  # days from the start, when it is rolled back
    mended_after: float = np.inf  # or stops doing harm


def _times(days):
    return (
        pl.Series((START.timestamp() + np.asarray(days, float) * DAY_SECONDS).round() * 1e6).cast(pl.Int64).cast(TIME)
    )


def simulate_rollout(plan, seed):
    """The hosts, each attribute's changes, and the failures."""
    random, size, start = np.random.default_rng(seed), plan.hosts, plan.before
    end, number = start + plan.days, np.arange(size)
    rack, model = number // RACK, number // RACK % 2
    # Hosts differ by as much as their mean, racks by a third, and one host in a hundred is ten times as bad.
    risk = random.gamma(1, size=size) * random.gamma(9, 1 / 9, rack[-1] + 1)[rack] * (1 + model)
    risk *= np.where(random.random(size) < 0.01, 10, 1)
    risk *= plan.rate / risk.mean()

    def struck(rates, since, until):
        length = np.broadcast_to(np.clip(np.minimum(until, end) - since, 0, None), size)
        hosts = np.repeat(number, random.poisson(rates * length))
        found = [(hosts, np.broadcast_to(since, size)[hosts] + random.random(len(hosts)) * length[hosts])]
        while (relapses := random.random(len(found[-1][0])) < _RELAPSES).any():
            hosts, times = (part[relapses] for part in found[-1])
            found.append((hosts, times + random.exponential(_RELAPSE_DAYS, len(hosts))))
        return found

    def rolled(order, share=plan.share):
        place = np.argsort(np.argsort(-order, kind="stable")) / (share * size)
        return np.where(place < 1, start + place * plan.over, 1e5)

    def by_racks():
        return random.random(rack[-1] + 1)[rack]

    found = struck(risk, 0, end)
    failed = np.bincount(np.concatenate([hosts[times < start] for hosts, times in found]), minlength=size)
    order = {"racks": by_racks(), "worst": risk, "failed": failed + random.random(size), "model": model + by_racks()}
    changed = rolled(order[plan.first], model.mean() if plan.first == "model" else plan.share)
    found += struck(risk * (plan.ratio - 1), changed, start + min(plan.back_after, plan.mended_after))
    if plan.troubled:
        week, cooling = start + random.uniform(0, 60, 2)
        found += struck(2 * risk, week, week + 7)
        found += struck((rack == rack[changed.argmin()]) * 0.5, cooling, cooling + 3)
        found.append((number, changed + random.uniform(-1, 1, size) / 24))
    names = pl.Series([f"n{host:05}" for host in number])
    steps = [("driver", "570", changed), *((field, "2", rolled(by_racks())) for field in plan.others)]
    steps.append(("driver", "550", np.where(changed < end, start + min(plan.back_after, 1e5), 1e5)))
    changes = pl.concat(
        pl.DataFrame({"host": names, "field": field, "value": value, "since": _times(days)}).filter(days < end)
        for field, value, days in steps
    )
    hosts, times = map(np.concatenate, zip(*found, strict=True))
    failures = pl.DataFrame({"host": names.gather(hosts), "start": _times(times)}).filter(times < end)
    inventory = pl.DataFrame({"host": names, "rack": rack, "gpu_model": model}).cast(pl.String)
    return inventory.with_columns(driver=pl.lit("550"), **dict.fromkeys(plan.others, pl.lit("1"))), changes, failures


def rolled_out(plan, seed=0):
    """Its history. No outage is recognised, which leaves more to the rollout's own test."""
    inventory, changes, failures = simulate_rollout(plan, seed)
    as_of, rules = day(plan.before + plan.days), IncidentSettings(outage_window="0s")
    first = inventory.unpivot(["driver", *plan.others], index="host", variable_name="field")
    attributes = pl.concat([first.with_columns(since=EARLIEST), changes]).sort("host", "field", "since")
    attributes = attributes.with_columns(field="meta." + pl.col("field"), known="since").select(list(ATTRIBUTES))
    intervals = as_service_intervals(inventory.select("host", pl.exclude("host").name.prefix("meta.")))
    intervals, attributes = as_known_at(intervals, attributes, as_of)
    events = as_events(failures.with_columns(source=pl.lit("log"), signal=pl.lit("xid"), category=pl.lit("dbe")))
    marks = dict.fromkeys(["ruling", "back_because"], pl.lit(None, pl.String))
    incidents = derive_incidents(events.with_columns(**marks), intervals, rules)._asdict()
    return History(as_of, intervals, warnings=events.clear(), rules=rules, attributes=attributes, **incidents)
