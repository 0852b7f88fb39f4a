"""How often the intervals of `compare` hold the true ratio, on simulated fleets, for docs/results.md.

python -m benchmarks.comparisons [FLEETS [SEED]]

Each fleet serves a year. Its hosts differ, 2% of them are repeat offenders, and a fifth of its racks are hot. The lot
in question favours those racks and one of two models. Failures rise through the year, as a driver is rolled out.
"""

import sys
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from hearank.advice.comparing.adjusting import Design
from hearank.advice.comparing.record import Record
from hearank.core import DAY
from hearank.core.threads import one_thread
from hearank.core.times import DAY_SECONDS, to_micros
from hearank.domain.records import TIME

START, DAYS = datetime(2025, 1, 1, tzinfo=UTC), 365
RACK = 16
HOT, OLD_MODEL, OFFENDER = 3, 1.5, 10  # times the others' rate
RISE = 1  # the logarithm of the year's last day's rate over its first's


class Scenario(NamedTuple):
    name: str
    hosts: int
    share: float  # of the hosts, in the group in question
    failures: int  # expected of the whole fleet
    ratio: float
    by: str = "lot"
    whole_racks: bool = False  # each rack has one lot
    lots: int = 5


SCENARIOS = (
    Scenario("Large lot, many failures", 2000, 0.3, 800, 2),
    Scenario("Large lot, few failures", 1000, 0.3, 40, 2),
    Scenario("Small lot, many failures", 2000, 0.03, 800, 3),
    Scenario("Small lot, few failures", 1000, 0.05, 60, 3),
    Scenario("Harmless lot in hot racks", 1000, 0.15, 250, 1),
    Scenario("Small fleet that fails often", 160, 0.25, 300, 0.5),
    Scenario("Lots that fill whole racks", 1600, 0.2, 400, 2, whole_racks=True),
    Scenario("Driver, rolled out to half", 400, 0.5, 200, 2, by="driver"),
)
ALIKE = Scenario("Harmless lots", 4000, 0.005, 1000, 1, lots=200)


def main(fleets: int = 800, seed: int = 1000) -> None:
    print("| Simulated fleet | Hosts | In the group | Failures | True ratio | Raw | Adjusted |\n" + "|---" * 7 + "|")
    for scenario in SCENARIOS:
        raw, adjusted = coverage(scenario, fleets, seed)
        sizes = f"{scenario.hosts:,} | {scenario.share:.0%} | {scenario.failures} | {scenario.ratio}"
        print(f"| {scenario.name} | {sizes} | {raw:.1%} | {adjusted:.1%} |", flush=True)
    random = np.random.default_rng(seed)
    designs = (_fleet(ALIKE, random)[0] for _ in range(fleets // 4))
    with one_thread():
        accused = np.mean([np.any(design.stand_out(design.adjusted().ratios)) for design in designs])
    print(f"\nOf {fleets // 4} fleets of {ALIKE.lots} harmless lots, {accused:.1%} had a lot called worse or better.")


def coverage(scenario: Scenario, fleets: int, seed: int) -> tuple[float, float]:
    """Of the raw interval and the adjusted one."""
    random = np.random.default_rng([seed, SCENARIOS.index(scenario)])
    with one_thread():
        raw, adjusted = np.mean([_covers(scenario, random) for _ in range(fleets)], axis=0)
    return raw, adjusted


def _covers(scenario: Scenario, random: np.random.Generator) -> tuple[bool, bool]:
    design, raw_ratio = _fleet(scenario, random)
    raw, adjusted = design.raw(), design.adjusted().ratios
    return raw.low[0] <= raw_ratio <= raw.high[0], adjusted.low[0] <= scenario.ratio <= adjusted.high[0]


def _fleet(scenario: Scenario, random: np.random.Generator) -> tuple[Design, float]:
    """With the true raw ratio, which is of the group's hosts where and when they served."""
    hosts = _hosts(scenario, random)
    spans = _spans(hosts, scenario, random)
    host, since, until = (spans[name].to_numpy() for name in ("host", "since", "until"))
    group = spans[scenario.by].to_numpy()
    # Time as failures measure it, so that they fall evenly in it.
    first, last = np.exp(RISE * since / DAYS), np.exp(RISE * until / DAYS)
    expected = (last - first) * spans["setting"].to_numpy() * np.where(group == 0, scenario.ratio, 1)
    own = random.gamma(2, 1 / 2, hosts.height) * np.where(random.random(hosts.height) < 0.02, OFFENDER, 1)
    counts = random.poisson(expected * own[host] * scenario.failures / expected.sum() / (0.98 + 0.02 * OFFENDER))
    span = np.repeat(np.arange(spans.height), counts)
    days = np.log(random.uniform(first[span], last[span])) * DAYS / RISE

    rows = spans.with_row_index("span").with_columns(since=_times(since), until=_times(until), gpus=8)
    incidents = pl.DataFrame({"span": span, "start": _times(days)}).with_columns(counted=True)
    record = Record(
        START, START + DAYS * DAY, rows.cast({"host": pl.String}), pl.DataFrame(), rows.clear(), rows.clear(), incidents
    )
    others = {name: spans[name].to_numpy() for name in ("rack", "model", "lot") if name != scenario.by}
    design = Design.of(record, group, others, "rack")

    rates = [expected[side].sum() / (until - since)[side].sum() for side in (group == 0, group > 0)]
    return design, rates[0] / rates[1]


def _hosts(scenario: Scenario, random: np.random.Generator) -> pl.DataFrame:
    """Lot 0 is the one in question. `setting` is the factor by which a host's rack and model multiply its rate."""
    racks = scenario.hosts // RACK + 1
    rack, model = np.arange(scenario.hosts) // RACK, random.integers(0, 2, scenario.hosts)
    is_hot = random.random(racks) < 0.2
    if scenario.whole_racks:  # then no method can tell a lot from racks that it favours, so it favours none
        lot = np.where(random.permutation(racks) < scenario.share * racks, 0, random.integers(1, scenario.lots, racks))[
            rack
        ]
    else:
        favour = np.where(is_hot, 4, 1)[rack] * (1 + model)
        lot = random.integers(1, scenario.lots, scenario.hosts)
        lot[random.choice(len(lot), round(scenario.share * len(lot)), replace=False, p=favour / favour.sum())] = 0
    setting = (np.where(is_hot, HOT, 1) * random.lognormal(0, 0.3, racks))[rack] * OLD_MODEL**model
    return pl.DataFrame({"rack": rack, "model": model, "lot": lot, "setting": setting}).with_row_index("host")


def _spans(hosts: pl.DataFrame, scenario: Scenario, random: np.random.Generator) -> pl.DataFrame:
    """With `since` and `until` in days. Driver 0 is the new one, which comes to its hosts between days 120 and 300."""
    spans = hosts.with_columns(driver=pl.lit(1, pl.Int64), since=0.0, until=float(DAYS))
    if scenario.by != "driver":
        return spans
    change = pl.Series(
        np.where(random.random(hosts.height) < scenario.share, random.uniform(120, 300, hosts.height), DAYS)
    )
    after = spans.with_columns(pl.col("driver") - 1, since=change).filter(pl.col("since") < DAYS)
    return pl.concat([spans.with_columns(until=change), after]).sort("host", "since")


def _times(days: np.ndarray) -> pl.Series:
    return pl.Series(to_micros(START) + (days * DAY_SECONDS * 1e6).astype(np.int64)).cast(TIME)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
