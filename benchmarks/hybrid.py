"""The hybrid study on simulated fleets, for docs/results.md.

python -m benchmarks.hybrid [SEED]
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import polars as pl

from hearank.core import parse_time
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.simulation.fleet import Scenario, simulate
from hearank.simulation.telemetry import Precursor, simulate_telemetry
from hearank.store import Store, evidence
from hearank.studies import hybrid
from hearank.studies.question import Question

END, DAYS = parse_time("2025-03-06"), 240
PLANTED = {"Nothing": None, "12 C over 36 hours": Precursor(), "6 C over 6 days": Precursor(rise=6, hours=144)}


def main(seed: int = 0) -> None:
    fleet, settings = simulate(Scenario(hosts=300, days=DAYS, seed=seed, daily_rate=0.01), END), Settings()
    with tempfile.TemporaryDirectory() as folder:
        store = Store.open(Path(folder), create=True)
        evidence.add_import(store, "simulation", events=fleet.events, service_intervals=fleet.service_intervals)
        history = load_history(store, settings, END)
    print(f"{fleet.failures.height} failures\n\n| Planted | Ranker | AUC | hit@5% |\n|---|---|---|---|")
    for planted, precursor in PLANTED.items():
        telemetry = simulate_telemetry(fleet, DAYS, precursor=precursor, seed=seed).sort("time")
        read = telemetry.filter(pl.col("metric").is_in(["gpu_temp", "gpu_util", "power", "sm_clock"])).lazy()
        found = hybrid.study(
            Question(replace(history, telemetry=read), settings.training, step_days=3, retrain_days=60)
        )
        for row in found.tables[1].rows:
            print(f"| {planted} | {row['ranker']} | {row['auc']:+z.3f} | {row['hit@5%']:+z.3f} |")
        print(f"| | {found.finding} | | |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
