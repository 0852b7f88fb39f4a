"""A made-up site to which things happen at random: polls, ingests, imports, corrections and moves of cards."""

import random
import shutil
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import polars as pl

from hearank.core import DAY, HOUR
from hearank.domain.attempts import ATTEMPTS
from hearank.domain.cards import IDENTITY_SIGNAL
from hearank.domain.faults import Fault, as_changes
from hearank.domain.line_filter import LineFilter
from hearank.domain.liveness import CONDITION, CORDON, DELETED, ENDS, NODE
from hearank.domain.monitoring import CHANGES, SIGHTINGS, Batch
from hearank.domain.pace import HOST_HOURS, hour_number, hour_start
from hearank.domain.pulled import with_identity
from hearank.domain.records import as_events, as_service_intervals
from hearank.settings import Settings
from hearank.store import Store, corrections, evidence, monitoring
from hearank.store.directory import DATABASE
from hearank.store.sources import add_log_source
from hearank.tasks.training import train
from tests.support import liveness, slowness

BEGAN, MINUTE = datetime(2025, 3, 1, tzinfo=UTC), timedelta(minutes=1)


HOSTS = [f"node-{number}" for number in range(24)]


RACKS = {host: f"r{number // 8}" for number, host in enumerate(HOSTS)}


SETTINGS = Settings(training={"ranker": "prior"})


class Site:
    """A store, and all that can happen to it."""

    def __init__(self, path, seed=0):
        self.store, self.random = Store.open(path / "store", create=True), random.Random(seed)
        self.backup, self.now, self.read_until, self.drained = path / "backup.db", BEGAN + 60 * DAY, BEGAN, {}
        self.silent, self.marks = set(), set()
        self.lost = {}
        self.cards = {
            host: [f"GPU-{number:08x}-0000-4000-8000-{slot:012}" for slot in (0, 1)]
            for number, host in enumerate(HOSTS)
        }
        hosts = pl.DataFrame({"host": list(RACKS), "meta.rack": list(RACKS.values())})
        evidence.add_import(self.store, "hosts", service_intervals=as_service_intervals(hosts))
        add_log_source(self.store, "loki")
        self.ingest()
        self.xids(60 * DAY, 40)
        self.log([self.identity(host, BEGAN + DAY) for host in HOSTS[::2]], (BEGAN, self.now))
        train(self.store, SETTINGS, self.now - 3 * DAY)
        shutil.copy(self.store.path / DATABASE, self.backup)

    def host(self):
        return self.random.choice(HOSTS)

    def moment(self, within):
        return self.now - timedelta(seconds=self.random.randint(1, int(within.total_seconds())))

    def xid(self, host, time, xid=79, *, dated=True, gpu=None):
        gpu, since = gpu or self.random.choice(self.cards.get(host, ["0"])), time - MINUTE / 2 if dated else None
        row = ("xid", xid, host, gpu, time, "XID", float(xid), since, dated, None, None)
        monitoring.add_batch(
            self.store, "east", Batch((self.now, self.now), changes=pl.DataFrame([row], CHANGES, orient="row"))
        )

    def log(self, rows, span=None):
        events = with_identity(as_events(pl.DataFrame(rows)), LineFilter())
        monitoring.add_batch(
            self.store, "loki", Batch(span or (self.now, self.now), events=events, heard=((self.now - HOUR, self.now),))
        )

    def identity(self, host, time):
        line = {"host": host, "start": time, "source": "log", "signal": IDENTITY_SIGNAL}
        return line | {"gpu": "0000:3b:00", "detail": self.cards[host][0]}

    def xids(self, within=MINUTE, count=2):
        for _ in range(count):
            self.xid(self.host(), self.moment(within), self.random.choice([79, 48, 63, 13]))

    def late_xids(self):
        self.xids(self.random.choice([2 * HOUR, 3 * DAY, 30 * DAY]))

    def xid_by_a_fast_clock(self):
        self.xid(self.host(), self.now + MINUTE)

    def undated_xid(self):
        self.xid(self.host(), self.moment(MINUTE), dated=False)

    def xid_under_another_name(self):
        self.xid(self.random.choice(["NODE-3", "node-4.example.org", "stranger"]), self.moment(MINUTE))

    def flap(self):
        for hours in range(12):
            self.xid(HOSTS[0], self.moment(MINUTE) - 2 * hours * HOUR)

    def half_an_outage(self):
        for host in self.random.sample(HOSTS[8:16], 3):
            self.xid(host, self.moment(MINUTE))

    def log_lines(self):
        host, time = self.host(), self.moment(MINUTE)
        xid = {"host": host, "start": time, "source": "log", "signal": "xid", "xid": 79, "gpu": "0000:3b:00"}
        self.log([self.identity(host, time), xid])

    def log_chatter(self, away, *, is_poll):
        """Every host but one has ordinary lines. A poll finds this hour's, and an ingest those of two days."""
        hour = hour_number(self.now - MINUTE)
        first = hour if is_poll else hour - 48
        rows = [(host, first, hour) for host in HOSTS if host != away]
        span = (self.now, self.now) if is_poll else (hour_start(first), self.now)
        hours = pl.DataFrame(rows, HOST_HOURS, orient="row")
        monitoring.add_batch(self.store, "loki", Batch(span, heard=((hour_start(first), self.now),), host_hours=hours))

    def drain_or_resume(self):
        host = self.random.choice(HOSTS[:2])
        reason = "GPU lost" if host == HOSTS[0] else "testing"
        drain = {"host": host, "source": "slurm", "signal": "slurm_reason", "detail": reason}
        if start := self.drained.pop(host, None):
            self.log([drain | {"start": start, "end": self.now}])
        else:
            self.log([drain | {"start": self.drained.setdefault(host, self.moment(MINUTE)), "open": True}])

    def wave(self):
        self.silence_or_return(self.random.sample(HOSTS[16:], 6))

    def silence_or_return(self, hosts=HOSTS[2:4]):
        for host in hosts:
            if host in self.silent:
                facts = liveness.back(host, self.now - MINUTE / 2, rebooted=self.random.random() < 0.7)
            else:
                facts = liveness.lost(host, self.now - MINUTE / 2 - liveness.PATIENCE)
            liveness.poll(self.store, facts)
            self.silent ^= {host}

    def reboot_while_idle(self):
        """A crash and then three times, so that it takes two polls to make a loop."""
        for busy in (1.0, 0.0, 0.0, 0.0):
            down = liveness.lost(HOSTS[6], self.now + MINUTE / 10, busy=busy, overdue=self.now + MINUTE / 5)
            liveness.poll(self.store, [*down, *liveness.back(HOSTS[6], self.now + MINUTE, rebooted=True)])
            self.now += 2 * MINUTE

    def cordon_or_release(self):
        host, signal, detail = mark = self.random.choice(
            [(HOSTS[2], CORDON, None), (HOSTS[5], CONDITION, "Ready=False"), (HOSTS[3], NODE, DELETED)]
        )
        signal = ENDS[signal] if mark in self.marks else signal
        liveness.poll(self.store, [{"signal": signal, "host": host, "time": self.now - MINUTE / 2, "detail": detail}])
        self.marks ^= {mark}

    def lose_or_regain_gpu(self):
        for host in HOSTS[3:5]:
            if fault := self.lost.pop(host, None):
                fault = replace(fault, end=self.now - MINUTE / 4, lasted_until=fault.time)
            else:
                fault = self.lost[host] = Fault("xid", 79, "", host, self.cards[host][0], self.moment(MINUTE))
                self.xid(host, fault.time, gpu=fault.gpu)
            monitoring.add_batch(self.store, "east", Batch((self.now, self.now), changes=as_changes([fault])))

    def slow_down_or_recover(self, within=MINUTE):
        """Two cards and a link, each found degraded or sound, or not judged."""
        time, causes = self.moment(within), ["thermal", "thermal", "clock", None]
        rows = [
            slowness.reading(
                host, time, self.random.choice(causes), speed=self.random.random(), gpu=self.cards[host][0]
            )
            for host in self.random.sample(HOSTS[:3], 2)
        ]
        slowness.poll(
            self.store, [*rows, slowness.link_reading(HOSTS[0], time, self.random.choice(["link_rate", None]))]
        )

    def late_reading(self):
        self.slow_down_or_recover(HOUR)

    def repair(self):
        corrections.add_correction(self.store, "repair", HOSTS[0], self.now, self.now, "a new fan")

    def kill_job(self):
        row = (
            None,
            str(self.random.random()),
            "node-[0-7]",
            self.now - HOUR,
            self.moment(MINUTE),
            "NODE_FAIL",
            None,
            8,
            "ada",
            "train",
            None,
        )
        monitoring.add_batch(
            self.store, "sacct", Batch((self.now, self.now), attempts=pl.DataFrame([row], ATTEMPTS, orient="row"))
        )

    def ingest(self, missing=1):
        first, last = self.read_until + HOUR, self.now.replace(minute=0, second=0)
        if first <= last:
            heard = self.random.sample(HOSTS, len(HOSTS) - missing)
            rows = [(host, "", "0={} 1={}".format(*self.cards[host]), "{}", first, last) for host in heard]
            monitoring.add_batch(
                self.store, "east", Batch((self.read_until, last), pl.DataFrame(rows, SIGHTINGS, orient="row"))
            )
            self.read_until = last

    def move_cards(self):
        one, other = (self.cards[host] for host in self.random.sample(HOSTS, 2))
        one[0], other[0] = other[0], one[0]
        self.now += HOUR
        self.ingest()

    def forget_log(self):
        monitoring.forget_log_source(self.store, "loki")

    def import_ticket(self):
        ticket = {"host": self.host(), "start": self.moment(9 * DAY), "source": "table", "signal": "reported"}
        ending = self.random.choice([{"open": True}, {"end": self.now + 3 * MINUTE}])
        evidence.add_import(self.store, "failures", events=as_events(pl.DataFrame([ticket | ending])))

    def roll_out(self, hosts=HOSTS[::3]):
        rows = pl.DataFrame(
            {"host": hosts, "in_service_from": self.moment(9 * DAY), "meta.driver": f"{self.now:%j.%H}"}
        )
        evidence.add_import(self.store, "hosts", service_intervals=as_service_intervals(rows), on_conflict="add")

    def undo_import(self):
        for number in evidence.list_imports(self.store)["id"].slice(1).tail(1):
            evidence.undo_import(self.store, number)

    def dismiss(self):
        corrections.add_correction(self.store, "dismissal", self.host(), BEGAN, self.now + HOUR, "a drill")

    def undo_correction(self):
        for number in corrections.read_corrections(self.store)["id"].head(1):
            corrections.remove_correction(self.store, number)

    def restore(self):
        shutil.copy(self.backup, self.store.path / DATABASE)
        self.read_until, self.drained = BEGAN + 60 * DAY, {}
        self.xids()

    def wait(self):
        self.now += self.random.choice([20 * MINUTE, HOUR, 7 * HOUR, 3 * DAY])
