"""Fleets whose cards are known, put into a store as users would."""

from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

from hearank import Workspace
from hearank.jobs.actions import list_actions
from hearank.settings import Settings
from hearank.simulation.cards import CardScenario, simulate_cards
from hearank.store import Store
from tests.support.fleets import day


def import_tables(folder, **tables):
    """Frames named `hosts`, `failures` and `gpus`, into the store in a folder."""
    workspace = Workspace(folder / "store")
    for name, table in tables.items():
        table.write_csv(folder / f"{name}.csv")
        getattr(workspace, f"import_{name}")(folder / f"{name}.csv")
    return workspace


def judge_advice(**scenario):
    """Counts of the `replace` and `inspect` advice on a simulated fleet's last day, against what was planted."""
    scenario = CardScenario(**scenario)
    fleet = simulate_cards(scenario, day(scenario.days))
    with TemporaryDirectory() as folder:
        import_tables(Path(folder), hosts=fleet.hosts, failures=fleet.failures, gpus=fleet.gpus)
        actions = list_actions(Store.open(Path(folder, "store")), Settings(), day(scenario.days)).actions
    present = set(fleet.gpus.filter(fleet.gpus["in_service_until"].is_null())["gpu"])
    counts = Counter(cards=len(fleet.bad_cards & present), slots=len(fleet.bad_slots), fleets=1)
    for action in actions:
        if action.action in ("replace", "inspect"):
            right = (
                action.gpu in fleet.bad_cards
                if action.action == "replace"
                else (action.host, action.slot) in fleet.bad_slots
            )
            counts[f"{'right' if right else 'wrong'} {action.rule}"] += 1
            counts["right" if right else "wrong"] += 1
    counts["fleets with a wrong one"] = int(counts["wrong"] > 0)
    return counts
