"""A simulated fleet for the notebooks, in a store that is deleted when the kernel stops."""

import atexit
import shutil
import tempfile

from hearank import Workspace
from hearank.core.times import now
from hearank.simulation.fleet import Scenario, simulate
from hearank.simulation.telemetry import simulate_telemetry
from hearank.store import Store, evidence, telemetry
from hearank.store.journal import mark_simulated


def example_workspace(hosts: int, days: int, telemetry_days: int = 0) -> Workspace:
    directory = tempfile.mkdtemp(prefix="hearank-notebook-")
    atexit.register(shutil.rmtree, directory, ignore_errors=True)
    store = Store.open(directory, create=True)
    mark_simulated(store)
    # Failures are more frequent than on most real fleets, so that a small one has enough to learn from.
    fleet = simulate(Scenario(hosts, days, daily_rate=0.008), now().replace(hour=0, minute=0, second=0))
    evidence.add_import(
        store, "simulation", events=fleet.events, service_intervals=fleet.service_intervals, simulated=True
    )
    if telemetry_days:
        telemetry.add_telemetry(store, simulate_telemetry(fleet, telemetry_days))
    return Workspace(directory)
