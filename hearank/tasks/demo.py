"""The whole of hearank on a simulated fleet, in a store of its own."""

import logging
import shutil
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from hearank.core import DAY, InputError
from hearank.domain.monitoring import Batch
from hearank.domain.observation import Coverage
from hearank.domain.risk_list import RiskList
from hearank.evaluation.scorecard import Scorecard
from hearank.queries.job import Job, Question, ask_job
from hearank.queries.scorecard import scorecard
from hearank.settings import Settings
from hearank.settings.ranking import TrainingSettings
from hearank.simulation.showcase import DEAD_JOB, SCENARIO, simulate_showcase
from hearank.store import Store, evidence, monitoring
from hearank.store.directory import DATABASE
from hearank.store.journal import is_marked_simulated, mark_simulated
from hearank.tasks.nightly import run_nightly
from hearank.tasks.ranking import REPORT_FILE, published_directory, rank
from hearank.tasks.training import train

log = logging.getLogger(__name__)

# Few sampled rows keep the paper's large network quick on a laptop.
_SETTINGS = Settings(training=TrainingSettings(max_negatives=8000))
_ORIGIN = "simulation"
_EARLIER_LISTS = (56, 49, 42, 35, 28, 21, 14, 7, 1)  # days ago, so that trends and the scorecard have something to show


@dataclass(frozen=True)
class Demo:
    risks: RiskList
    dead_job: Job
    scorecard: Scorecard
    page: Path


def run_demo(directory: Path, today: datetime) -> Demo:
    store = _fresh_store(directory)
    log.info("Simulating %d hosts for %d days.", SCENARIO.hosts, SCENARIO.days)
    fill_with_showcase(store, today)
    log.info("Training, and making the lists of the last %d weeks.", _EARLIER_LISTS[0] // 7)
    train(store, _SETTINGS, today - _EARLIER_LISTS[0] * DAY)
    for days_ago in _EARLIER_LISTS:
        rank(store, _SETTINGS, today - days_ago * DAY)
    return Demo(
        run_nightly(store, _SETTINGS, today),
        ask_job(store, _SETTINGS, _SETTINGS.impact.job(None), Question(str(DEAD_JOB), as_of=today)),
        scorecard(store, _SETTINGS, today, None, "auto"),
        published_directory(store, _SETTINGS) / REPORT_FILE,
    )


def fill_with_showcase(store: Store, today: datetime) -> None:
    fleet = simulate_showcase(today)
    evidence.add_import(
        store,
        _ORIGIN,
        events=fleet.events,
        service_intervals=fleet.service_intervals,
        inventory_records=fleet.cards,
        attempts=fleet.attempts,
        covers=Coverage(today - SCENARIO.days * DAY, today),  # or the record would end at its last failure
        simulated=True,
    )
    monitoring.add_batch(store, _ORIGIN, Batch((today, today), degradation=fleet.readings))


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
