"""A site that runs the nightly run by a clock that the test sets, and may sync a one-node stand-in for Slurm."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from hearank.store import Store
from tests.released.stand_ins import stand_ins
from tests.support.clock import set_clock
from tests.support.fleets import day, failure, fill, interval

HOSTS = [f"gpu-{number:04}" for number in range(40)]
SYNCING = "sync.slurm.after_run = true"


@dataclass(frozen=True)
class Site:
    store: Store
    config: Path
    hearank: object
    monkeypatch: pytest.MonkeyPatch

    def __call__(self, *args, **options):
        return self.hearank(*args, "--config", self.config, **options)

    def json(self, *args, **options):
        return json.loads(self(*args, "--format", "json", **options).stdout)

    def configure(self, *lines):
        quick = 'training = {ranker = "count", retrain_after = "1y"}', "report.after_run = false"
        self.config.write_text("\n".join([*quick, *lines]))

    def set_day(self, number):
        set_clock(self.monkeypatch, day(number))

    def night(self, number, **options):
        """What `run` says on that day."""
        self.set_day(number)
        return self("run", **options).stderr

    def latest(self):
        return json.loads((self.store.path / "published/latest.json").read_text())

    def files(self, pattern):
        return {path: path.read_bytes() for path in self.store.path.glob(pattern)}


@pytest.fixture
def site(store, hearank, tmp_path, monkeypatch):
    """On day 99, with no list yet. Ten of its hosts fail every 20 days."""
    site = Site(store, tmp_path / "hearank.toml", hearank, monkeypatch)
    site.configure()
    site.set_day(99)
    failures = [failure(host, start + 2 * turn) for turn, host in enumerate(HOSTS[:10]) for start in range(0, 99, 20)]
    fill(store, [interval(host) for host in HOSTS], failures)
    with stand_ins(tmp_path):
        yield site
