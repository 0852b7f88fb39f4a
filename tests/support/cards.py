"""Fleets whose cards are known, put into a store as users would."""

from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from hearank import Workspace
from hearank.domain.records import TIME
from hearank.queries.actions import list_actions
from hearank.settings import Settings
from hearank.simulation.cards import CardScenario, simulate_cards
from hearank.store import Store
from tests.support.fleets import day


def import_tables(folder, **tables):
    """Frames named `hosts`, `failures` and `gpus`, into the store in a folder."""
    folder.mkdir(exist_ok=True)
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
            counts[f"{'right' if right else 'wrong'} {action.action}"] += 1
            counts["right" if right else "wrong"] += 1
    counts["fleets with a wrong one"] = int(counts["wrong"] > 0)
    return counts


def card(host, slot, number=0):
    """The UUID of the card that a slot of a host such as `h7` had first, or had as its `number`th."""
    return f"GPU-{int(host[1:]):08x}-{slot:04x}-4000-8000-{number:012x}"


class Fleet:
    """Hosts of 8 cards with a thin, even scatter of failures, to which a test adds its own story."""

    def __init__(self, hosts=100, days=200, background=60):
        self.hosts, random = [f"h{number}" for number in range(hosts)], np.random.default_rng(0)
        self.installations = {
            (host, slot): [[card(host, slot), None, None]] for host in self.hosts for slot in range(8)
        }
        self.failures = []
        for number in range(background):  # the first ten hosts are left to the story
            self.fail(f"h{random.integers(10, hosts)}", str(random.integers(8)), days * (number + 0.5) / background)

    def fail(self, host, gpu, *times, xid=48, hours=2):
        for time in times:
            end = day(time + hours / 24) if hours is not None else day(time)
            self.failures.append({"host": host, "start": day(time), "end": end, "xid": xid, "gpu": str(gpu)})

    def put(self, gpu, host, slot, time):
        self.installations[host, slot][-1][2] = day(time)
        self.installations[host, slot].append([gpu, day(time), None])

    def store_in(self, folder, *, with_cards=True, **metadata):
        installations = [
            (gpu, *place, since, until) for place, held in self.installations.items() for gpu, since, until in held
        ]
        columns = {
            "gpu": pl.String,
            "host": pl.String,
            "slot": pl.Int64,
            "in_service_from": TIME,
            "in_service_until": TIME,
        }
        serial = pl.format("0{}", pl.col("gpu").rank("dense") + 320_000_000_000)
        gpus = (
            {"gpus": pl.DataFrame(installations, columns, orient="row").with_columns(serial=serial)}
            if with_cards
            else {}
        )
        hosts = pl.DataFrame({"host": self.hosts}).with_columns(in_service_from=day(0), gpus=8, **metadata)
        return import_tables(folder, hosts=hosts, failures=pl.DataFrame(self.failures), **gpus)
