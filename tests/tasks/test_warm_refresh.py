"""A refresh that remembers must give what a first one would, whatever happened since the last."""

import random
import shutil
from dataclasses import fields, replace
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hearank.core import DAY, HOUR
from hearank.core.memory import remembering
from hearank.domain.line_filter import LineFilter
from hearank.domain.monitoring import CHANGES, SIGHTINGS, Batch
from hearank.domain.pulled import with_identity
from hearank.domain.records import as_events, as_service_intervals
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.store import Store, corrections, evidence, monitoring
from hearank.store.directory import DATABASE
from hearank.tasks.ranking import build_list
from hearank.tasks.training import train

BEGAN = datetime(2025, 3, 1, tzinfo=UTC)
HOSTS = [f"node-{number}" for number in range(12)]
UNORDERED = "unsettled", "warnings"
SETTINGS = Settings(training={"ranker": "prior"})


class Site:
    """A store, and all that can happen to it."""

    def __init__(self, path, seed):
        self.store, self.random = Store.open(path / "store", create=True), random.Random(seed)
        self.backup, self.now, self.read_until, self.cards = path / "backup.db", BEGAN + 60 * DAY, BEGAN, {}
        self.ingest()
        self.xids(60 * DAY, 30)
        shutil.copy(self.store.path / DATABASE, self.backup)

    def host(self):
        return self.random.choice([*HOSTS, "NODE-3", "node-4.example.org", "stranger"])

    def moment(self, within):
        return self.now - timedelta(seconds=self.random.randint(1, int(within.total_seconds())))

    def xids(self, within=HOUR / 60, count=2):
        times = [self.moment(within) for _ in range(count)]
        rows = [
            ("xid", self.random.choice([79, 48, 63]), self.host(), "a", time, "XID", 0.5, time, True, None, None)
            for time in times
        ]
        batch = Batch((self.now, self.now), changes=pl.DataFrame(rows, CHANGES, orient="row"))
        monitoring.add_batch(self.store, "east", batch)

    def late_xids(self):
        self.xids(30 * DAY)

    def ingest(self):
        first, last = self.read_until + HOUR, max(self.now.replace(minute=0, second=0), self.read_until + HOUR)
        self.cards[self.random.choice(HOSTS)] = self.random.choice(["0=a", "0=a 1=c", "0=d 1=b"])
        heard = self.random.sample(HOSTS, len(HOSTS) - 1)
        rows = [(host, "", self.cards.get(host, "0=a 1=b"), "{}", first, last) for host in heard]
        monitoring.add_batch(
            self.store, "east", Batch((self.read_until, last), pl.DataFrame(rows, SIGHTINGS, orient="row"))
        )
        self.read_until = last

    def log_line(self):
        line = pl.DataFrame(
            [{"host": self.host(), "start": self.moment(DAY), "source": "log", "signal": "xid", "xid": 79}]
        )
        span = self.now - HOUR, self.now
        monitoring.add_batch(
            self.store, "loki", Batch(span, events=with_identity(as_events(line), LineFilter()), heard=(span,))
        )

    def forget_log(self):
        monitoring.forget_log_source(self.store, "loki")

    def import_ticket(self):
        ticket = {"host": self.host(), "start": self.moment(9 * DAY), "source": "table", "signal": "reported"}
        ending = self.random.choice([{"open": True}, {"end": self.now + HOUR}])
        evidence.add_import(self.store, "failures", events=as_events(pl.DataFrame([ticket | ending])))

    def import_hosts(self):
        rows = [{"host": host, "meta.rack": self.random.choice("ab")} for host in self.random.sample(HOSTS, 8)]
        evidence.add_import(self.store, "hosts", service_intervals=as_service_intervals(pl.DataFrame(rows)))

    def undo_import(self):
        for number in evidence.list_imports(self.store)["id"].head(1):
            evidence.undo_import(self.store, number)

    def correct(self):
        corrections.add_correction(self.store, "dismissal", self.host(), BEGAN, self.now, "a drill")

    def restore(self):
        shutil.copy(self.backup, self.store.path / DATABASE)

    def wait(self):
        self.now += self.random.choice([HOUR, 7 * HOUR, 3 * DAY, -2 * HOUR])


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 20))])
def test_the_warm_history_and_list_equal_the_cold_ones(tmp_path, seed):
    site, memory = Site(tmp_path, seed), {}
    train(site.store, SETTINGS, site.now - 3 * DAY)
    adding = [site.xids, site.late_xids, site.ingest, site.log_line, site.import_ticket, site.import_hosts, site.wait]
    others = [site.forget_log, site.undo_import, site.correct, site.wait, site.ingest, site.xids]

    def scored():
        history = load_history(site.store, SETTINGS, site.now)
        return history, build_list(site.store, SETTINGS, history)

    for happen in [site.xids, *site.random.sample(adding, 7), *site.random.sample(others, 6), site.restore]:
        site.now += HOUR / 60
        happen()
        with remembering(memory):
            warm_history, warm = scored()
        cold_history, cold = scored()

        # Within an hour, only a host that has just failed is sure to have its reason put anew.
        carried = pl.when(pl.col("last_failure") > site.now - DAY).then("reason").alias("reason")
        warm, cold = (replace(risks, hosts=risks.hosts.with_columns(carried)) for risks in (warm, cold))
        assert warm.says_the_same_as(cold), happen.__name__
        for field in fields(cold_history):
            ours, theirs = (getattr(history, field.name) for history in (warm_history, cold_history))
            if isinstance(ours, pl.DataFrame | pl.LazyFrame):
                assert_frame_equal(ours, theirs, check_row_order=field.name not in UNORDERED, check_exact=True)
            elif isinstance(ours, pl.Series):
                assert ours.equals(theirs)
            else:
                assert ours == theirs
