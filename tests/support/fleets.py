"""Small histories, written out or simulated, with no store behind them."""

from datetime import UTC, datetime, timedelta

import polars as pl

from hearank.core.times import LATEST
from hearank.domain.records import METADATA_PREFIX, as_events, as_service_intervals
from hearank.history.fleet import History
from hearank.history.incidents.deriving import derive_incidents
from hearank.settings.history import IncidentSettings
from hearank.simulation.fleet import Scenario, simulate
from hearank.store.evidence import add_import

START = datetime(2024, 1, 1, tzinfo=UTC)


def day(number):
    return None if number is None else START + timedelta(days=number)


def interval(host, since=0, until=None, **metadata):
    fields = {METADATA_PREFIX + name: value for name, value in metadata.items()}
    return {"host": host, "in_service_from": day(since), "in_service_until": day(until), **fields}


def failure(host, start, end=None, category="dbe", open=False):
    reported = {"source": "table", "signal": "reported"}
    return {"host": host, "start": day(start), "end": day(end), "category": category, "open": open, **reported}


def frames(service_intervals, failures):
    return as_service_intervals(pl.DataFrame(service_intervals, infer_schema_length=None)), as_events(
        pl.DataFrame(failures, infer_schema_length=None)
    )


def history_of(service_intervals, failures=(), warnings=()):
    service_intervals, events = frames(service_intervals, [*failures])
    return _history(service_intervals, events, as_events(pl.DataFrame([*warnings])))


def fill(store, service_intervals, failures=()):
    service_intervals, events = frames(service_intervals, [*failures])
    add_import(store, "test", service_intervals=service_intervals, events=events)


def simulated(**scenario):
    """A simulated fleet that begins at START, with its true risks."""
    scenario = Scenario(**scenario)
    return simulate(scenario, day(scenario.days), keep_truth=True)


def simulated_history(fleet):
    return _history(fleet.service_intervals, fleet.failures, fleet.events.filter(xid=63))


def fill_simulated(store, **scenario):
    fleet = simulated(**scenario)
    add_import(store, "simulation", service_intervals=fleet.service_intervals, events=fleet.events, simulated=True)
    return fleet


def _history(service_intervals, failures, warnings):
    """Every failure is its host's own, however many come together or follow each other."""
    rules = IncidentSettings(outage_window="0s", flapping_at=10**6)
    marks = dict.fromkeys(["ruling", "back_because"], pl.lit(None, pl.String))
    incidents = derive_incidents(failures.with_columns(**marks), service_intervals, rules)._asdict()
    return History(
        LATEST, service_intervals.sort("host", "in_service_from"), warnings=warnings, rules=rules, **incidents
    )
