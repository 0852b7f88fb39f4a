"""A small simulated fleet: tables for its past, and a real Prometheus for its last days."""

from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from hearank.core.times import format_time
from hearank.simulation.files import write_kernel_log, write_tables
from hearank.simulation.fleet import Scenario, simulate
from hearank.simulation.paperwork import Paperwork
from tests.support.faults import invoke
from tests.support.prometheus import DAY, HOUR, START, TEMP, Series, at, prometheus

SCENARIO = Scenario(hosts=40, days=90, daily_rate=0.02)
YESTERDAY, TODAY = (format_time(at(minutes)) for minutes in (23 * HOUR, 3 * DAY + HOUR))


@dataclass(frozen=True)
class SmallFleet:
    folder: Path
    url: str
    store: Path  # with the tables, two hours of monitoring, a model and a list. Copy it before changing it.

    @property
    def config(self):
        return self.folder / "hearank.toml"

    def args(self, line):
        """A command's arguments, with {folder} and the like filled in."""
        values = {"folder": self.folder, "today": TODAY}
        return ["--config", self.config, *(word.format(**values) for word in line.split())]


@contextmanager
def small_fleet(folder):
    fleet = simulate(SCENARIO, START)
    write_tables(Paperwork.of(fleet).tables(), folder)
    write_kernel_log(Paperwork.of(fleet), folder / "kernel.log")
    (folder / "health.csv").write_text("host,time,score\ngpu-0001,2025-01-20,3\ngpu-0002,2025-02-20,7\n")
    series = Series()
    for host in fleet.hosts[:3]:
        series.add(TEMP, host, [50, 55, 60], 21 * HOUR, 4 * DAY, 5)
    series.xids(fleet.hosts[1], {21 * HOUR: 0, 30 * HOUR: 79, 2 * DAY + HOUR: 48}, 4 * DAY, 5)
    with prometheus(folder / "prometheus", series.write(folder / "series.txt")) as url:
        small = SmallFleet(folder, url, folder / "store")
        # These faults do not depend on the ranker, and this one needs no torch.
        small.config.write_text(f"""training = {{ranker = "decayed-count", retrain_after = "2d"}}
retention.lists = "2d"
report.after_run = false
prometheus = {{url = "{url}", window = "2d", retries = 0, health_query = "max by (Hostname) ({TEMP})"}}
""")
        for line in (
            "import hosts {folder}/hosts.csv",
            "import failures {folder}/failures.csv",
            f"run --as-of {YESTERDAY}",
        ):
            done = invoke(small.store, *small.args(line))
            assert done.exit_code == 0, done.output
        yield small
