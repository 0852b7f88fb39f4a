"""The whole of hearank on a simulated fleet, in a store of its own."""

import logging
import shutil
from datetime import datetime
from pathlib import Path

import polars as pl

from hearank.core import DAY, InputError
from hearank.domain.degradation import STEP, Cause, as_readings
from hearank.domain.monitoring import Batch
from hearank.domain.observation import Coverage
from hearank.domain.risk_list import RiskList
from hearank.evaluation.backtest import Backtest
from hearank.queries.backtest import backtest
from hearank.settings import Settings
from hearank.settings.ranking import TrainingSettings
from hearank.simulation.fleet import Scenario, simulate
from hearank.store import Store, evidence, monitoring
from hearank.store.directory import DATABASE
from hearank.store.journal import is_marked_simulated, mark_simulated
from hearank.tasks.nightly import run_nightly
from hearank.tasks.ranking import rank
from hearank.tasks.training import train

log = logging.getLogger(__name__)

SCENARIO = Scenario(hosts=400, days=365)
# Few sampled rows keep the paper's large network quick on a laptop.
_SETTINGS = Settings(training=TrainingSettings(max_negatives=8000))
_BACKTEST_DAYS = 126
_ORIGIN = "simulation"
_EARLIER_LISTS = (56, 49, 42, 35, 28, 21, 14, 7, 1)  # days ago, so that trends and the scorecard have something to show


def run_demo(directory: Path, today: datetime) -> tuple[RiskList, Backtest]:
    store = _fresh_store(directory)
    log.info("Simulating %d hosts for %d days.", SCENARIO.hosts, SCENARIO.days)
    fleet = simulate(SCENARIO, today)
    whole = Coverage(today - SCENARIO.days * DAY, today)  # or the record would end at its last failure
    evidence.add_import(
        store, _ORIGIN, events=fleet.events, service_intervals=fleet.service_intervals, covers=whole, simulated=True
    )
    monitoring.add_batch(store, _ORIGIN, Batch((today, today), degradation=_hot_card(today)))
    train(store, _SETTINGS, today - _EARLIER_LISTS[0] * DAY)
    for days_ago in _EARLIER_LISTS:
        rank(store, _SETTINGS, today - days_ago * DAY)
    risks = run_nightly(store, _SETTINGS, today)
    return risks, backtest(store, _SETTINGS, start=today - _BACKTEST_DAYS * DAY, retrain_days=_BACKTEST_DAYS)


def _hot_card(today: datetime) -> pl.DataFrame:
    """Its cooling has failed bit by bit over three days, and it idles for a part of each."""
    time, step = pl.col("time"), 2 * STEP
    speed = 0.9 - 0.55 * pl.int_range(pl.len()) / pl.len()
    rows = pl.datetime_range(today - 3 * DAY, today, step, eager=True).to_frame("time").with_columns(speed=speed)
    rows = rows.with_columns(since=time - step, clock=1980 * speed, temperature=97 - 15 * speed, power=650 * speed)
    same: dict[str, object] = {
        "host": "gpu-0030",
        "slot": "5",
        "gpu": "5",
        "cause": Cause.THERMAL.value,
        "peers": "siblings",
    }
    same |= {"peer_clock": 1980, "peer_temperature": 61, "peer_power": 650}
    rows = rows.with_columns(pl.lit(value).alias(name) for name, value in same.items())
    return as_readings(rows.filter(~time.dt.hour().is_between(3, 6)))


def _fresh_store(directory: Path) -> Store:
    """Only an earlier demo's store is ever replaced."""
    if directory.exists() and any(directory.iterdir()):
        if not ((directory / DATABASE).exists() and _holds_only_a_demo(Store.open(directory))):
            raise InputError(
                f"{directory} holds something other than a demo, and was left alone. Choose another --out."
            )
        shutil.rmtree(directory)
    store = Store.open(directory, create=True)
    mark_simulated(store)
    return store


def _holds_only_a_demo(store: Store) -> bool:
    added = set(evidence.list_imports(store)["origin"]) - {_ORIGIN} or monitoring.read_spans(store)
    return is_marked_simulated(store) and not added
