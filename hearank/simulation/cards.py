"""A fleet card by card, with bad cards and bad slots planted among the sound ones."""

import uuid
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import polars as pl

from hearank.core import DAY
from hearank.simulation.fleet import GPUS, HOSTS_A_RACK, check_size, host_names, time_of_day

_XIDS = {48: "dbe", 79: "gpu_lost", 119: "gsp"}


@dataclass(frozen=True)
class CardScenario:
    hosts: int = 400
    days: int = 365
    seed: int = 0
    daily_rate: float = 0.003  # of an average host with sound parts, before bursts
    host_variance: float = 1.0  # of a gamma-distributed factor on that rate
    burst: float = 0.3  # further failures that each one brings on in its host, on any of its cards
    relapse: float = 0.0  # and on that very card, unless it is swapped
    burst_days: float = 5.0
    bad_cards: float = 0.004  # the share of all cards, spares included
    bad_slots: float = 0.002
    bad_daily_rate: float = 0.02  # that such a part adds
    swapped: float = 0.3  # the share of failures whose card is taken out
    reused: float = 0.5  # the share of those cards that pass a bench test, and go back among the spares
    repair_hours: float = 8.0  # the median


@dataclass(frozen=True)
class CardFleet:
    """The tables that `import` takes, and what was planted."""

    hosts: pl.DataFrame
    failures: pl.DataFrame
    gpus: pl.DataFrame
    bad_cards: set[str]
    bad_slots: set[tuple[str, str]]  # each a host and a slot

    @property
    def planted(self) -> pl.DataFrame:
        rows = [
            *((gpu, None, None) for gpu in sorted(self.bad_cards)),
            *((None, *slot) for slot in sorted(self.bad_slots)),
        ]
        return pl.DataFrame(rows, dict.fromkeys(("gpu", "host", "slot"), pl.String), orient="row")


def simulate_cards(scenario: CardScenario, end: datetime) -> CardFleet:
    check_size(scenario.hosts, scenario.days, end)
    random, slots = np.random.default_rng(scenario.seed), scenario.hosts * GPUS
    variance, fade = scenario.host_variance, np.exp(-1 / scenario.burst_days)
    frailty = random.gamma(1 / variance, variance, scenario.hosts) if variance else np.ones(scenario.hosts)
    usual, host_of = np.repeat(frailty, GPUS) * scenario.daily_rate / GPUS, np.arange(slots) // GPUS
    is_bad_slot, is_bad_card = (
        random.random(slots) < scenario.bad_slots,
        list(random.random(slots) < scenario.bad_cards),
    )
    holds_bad_card, burst, up_from = np.array(is_bad_card), np.zeros(slots), np.zeros(scenario.hosts)
    installations: list[dict[str, Any]] = [
        {"card": slot, "slot": slot, "since": 0.0, "until": None} for slot in range(slots)
    ]
    stay_in, failures = list(installations), []
    spares: list[tuple[float, int]] = []  # each card, with the day from which it is free

    for day in range(scenario.days):
        rates = usual + burst + scenario.bad_daily_rate * (1.0 * holds_bad_card + is_bad_slot)
        burst *= fade
        for slot in np.flatnonzero(random.random(slots) < -np.expm1(-rates)).tolist():
            host, moment = slot // GPUS, day + random.random()
            if moment < up_from[host]:
                continue
            up_from[host] = back = moment + scenario.repair_hours / 24 * random.lognormal(0, 1.2)
            failures.append({"slot": slot, "day": moment, "back": back, "xid": random.choice(list(_XIDS))})
            burst[host_of == host] += scenario.burst * (1 - fade) / GPUS
            if random.random() >= scenario.swapped or back >= scenario.days:
                burst[slot] += scenario.relapse * (1 - fade)
                continue
            if spares and spares[0][0] < back:
                card = spares.pop(0)[1]
            else:
                card = len(is_bad_card)
                is_bad_card.append(random.random() < scenario.bad_cards)
            stay_in[slot]["until"] = back
            if random.random() < scenario.reused:
                spares.append((back + 1, stay_in[slot]["card"]))
            stay_in[slot], holds_bad_card[slot] = (
                {"card": card, "slot": slot, "since": back, "until": None},
                is_bad_card[card],
            )
            installations.append(stay_in[slot])

    start, names = end - scenario.days * DAY, host_names(scenario.hosts)
    uuids = pl.Series([f"GPU-{uuid.UUID(bytes=random.bytes(16), version=4)}" for _ in is_bad_card])
    place = {"host": pl.lit(names).gather(pl.col("slot") // GPUS), "slot": (pl.col("slot") % GPUS).cast(pl.String)}
    repaired = time_of_day("back", start)
    return CardFleet(
        hosts=names.to_frame("host").with_columns(
            in_service_from=start, gpus=GPUS, rack=pl.format("r{}", pl.int_range(pl.len()) // HOSTS_A_RACK + 1)
        ),
        failures=pl.DataFrame(
            failures, {"slot": pl.Int64, "day": pl.Float64, "back": pl.Float64, "xid": pl.Int64}
        ).select(
            host=place["host"],
            start=time_of_day("day", start),
            end=pl.when(repaired <= end).then(repaired),
            category=pl.col("xid").replace_strict(_XIDS, return_dtype=pl.String),
            xid="xid",
            gpu=place["slot"],
            simulated=True,
        ),
        gpus=pl.DataFrame(installations, schema_overrides={"until": pl.Float64}).select(
            gpu=pl.lit(uuids).gather("card"),
            **place,
            serial=pl.format("165{}", pl.col("card").cast(pl.String).str.zfill(10)),
            in_service_from=time_of_day("since", start),
            in_service_until=time_of_day("until", start),
        ),
        bad_cards=set(uuids.filter(pl.Series(is_bad_card, dtype=pl.Boolean))),
        bad_slots={(names[slot // GPUS], str(slot % GPUS)) for slot in np.flatnonzero(is_bad_slot).tolist()},
    )
