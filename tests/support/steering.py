"""Simulated tests of steering, whose true effect is known."""

from dataclasses import dataclass, replace
from datetime import timedelta

import polars as pl

from hearank.advice.control import draw_control
from hearank.advice.measured import measure_jobs
from hearank.domain.records import METADATA_PREFIX, as_service_intervals
from hearank.history.loading import load_history
from hearank.impact import Recovery
from hearank.settings import Settings
from hearank.simulation.fleet import host_names
from hearank.simulation.jobs import simulate_jobs
from tests.support.fleets import day


@dataclass(frozen=True)
class Site:
    racks: int = 40
    hosts_a_rack: int = 16
    percent: int = 25

    def service_intervals(self):
        names = host_names(self.racks * self.hosts_a_rack)
        racks = [f"r{number // self.hosts_a_rack}" for number in range(len(names))]
        return as_service_intervals(pl.DataFrame({"host": names, "gpus": 8, METADATA_PREFIX + "rack": racks}))

    def settings(self, seed):
        """Each seed begins on another day, and so draws another control."""
        since = (day(0) - timedelta(days=seed)).date()
        return Settings(control={"percent": self.percent, "since": since, "level": "rack"})

    def jobs(self, workload, seed):
        drawn = draw_control(self.service_intervals(), (), self.settings(seed).control)
        return simulate_jobs(workload, drawn["host"], drawn["domain"], ~drawn["control"].to_numpy(), day(0), seed)


def fair_tests(empty_store, site, workload, seeds):
    history = replace(
        load_history(empty_store, Settings()), service_intervals=site.service_intervals(), has_inventory=True
    )
    for seed in seeds:
        yield measure_jobs(site.jobs(workload, seed), history, [], site.settings(seed), Recovery(60, 600)).fair_test
