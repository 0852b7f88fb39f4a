"""A saved state that has been advanced must be what rebuilding it gives, whatever has happened since it was saved."""

import random
import shutil
from dataclasses import fields
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hearank.core import DAY, HOUR
from hearank.domain.attempts import ATTEMPTS
from hearank.domain.cards import IDENTITY_SIGNAL
from hearank.domain.line_filter import LineFilter
from hearank.domain.monitoring import CHANGES, SIGHTINGS, Batch
from hearank.domain.pulled import with_identity
from hearank.domain.records import as_events, as_service_intervals
from hearank.history import loading
from hearank.history.deriving import derive_history
from hearank.history.loading import load_history
from hearank.history.state import FleetState
from hearank.model.survey import take_survey
from hearank.settings import Settings
from hearank.store import Store, corrections, evidence, monitoring
from hearank.store.directory import DATABASE
from hearank.store.sources import add_log_source
from hearank.store.state import path_of
from hearank.tasks import surveying
from hearank.tasks.scoring import build_list
from hearank.tasks.surveying import Surveyor
from hearank.tasks.training import train

BEGAN, MINUTE = datetime(2025, 3, 1, tzinfo=UTC), timedelta(minutes=1)
HOSTS = [f"node-{number}" for number in range(24)]
RACKS = {host: f"r{number // 8}" for number, host in enumerate(HOSTS)}
SETTINGS = Settings(training={"ranker": "prior"})
UNORDERED = "warnings", "readings", "dismissed", "cards", "observed"


class Site:
    """A store, and all that can happen to it."""

    def __init__(self, path, seed=0):
        self.store, self.random = Store.open(path / "store", create=True), random.Random(seed)
        self.backup, self.now, self.read_until, self.drained = path / "backup.db", BEGAN + 60 * DAY, BEGAN, {}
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

    def xid(self, host, time, xid=79, *, dated=True):
        gpu, since = self.random.choice(self.cards.get(host, ["0"])), time - MINUTE / 2 if dated else None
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

    def drain_or_resume(self):
        host = self.random.choice(HOSTS[:2])
        drain = {"host": host, "source": "slurm", "signal": "slurm_reason", "detail": "GPU lost"}
        if start := self.drained.pop(host, None):
            self.log([drain | {"start": start, "end": self.now}])
        else:
            self.log([drain | {"start": self.drained.setdefault(host, self.moment(MINUTE)), "open": True}])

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
        )
        monitoring.add_batch(
            self.store, "sacct", Batch((self.now, self.now), attempts=pl.DataFrame([row], ATTEMPTS, orient="row"))
        )

    def ingest(self):
        first, last = self.read_until + HOUR, self.now.replace(minute=0, second=0)
        if first <= last:
            heard = self.random.sample(HOSTS, len(HOSTS) - 1)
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


def assert_same_history(ours, theirs):
    for name in {field.name for field in fields(ours)} - {"unsettled"} | {"last_monitored"}:
        one, other = getattr(ours, name), getattr(theirs, name)
        if isinstance(one, pl.DataFrame | pl.LazyFrame):
            assert_frame_equal(one, other, check_row_order=name not in UNORDERED, check_exact=True)
        else:
            assert one.equals(other) if isinstance(one, pl.Series) else one == other, name
    assert theirs.unsettled.join(ours.unsettled, on=theirs.unsettled.columns, how="anti").is_empty()


@pytest.fixture
def costly(monkeypatch):
    """The name of each costly step that is taken."""
    taken = []
    for module, name in ((loading, "derive_history"), (surveying, "take_survey")):
        step = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args, step=step: taken.append(step.__name__) or step(*args))
    return taken


def listed(surveyor, as_of):
    return build_list(surveyor, surveyor.state_at(as_of))


def check_against_a_rebuild(site, surveyor):
    advanced, risks = load_history(site.store, SETTINGS, site.now), listed(surveyor, site.now)
    rebuilt, _ = derive_history(site.store, SETTINGS, site.now)
    assert_same_history(advanced, rebuilt)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(surveying, "take_survey", take_survey)
        assert risks.says_the_same_as(build_list(Surveyor(site.store, SETTINGS), FleetState.of(rebuilt)))


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(1, 8))])
def test_advancing_the_state_gives_what_rebuilding_it_gives(tmp_path, seed, costly):
    site = Site(tmp_path, seed)
    surveyor = Surveyor(site.store, SETTINGS)
    polls = [site.xids, site.late_xids, site.xid_by_a_fast_clock, site.undated_xid, site.xid_under_another_name]
    polls += [site.flap, site.log_lines, site.kill_job, site.wait, *[site.half_an_outage, site.drain_or_resume] * 2]
    others = [
        site.move_cards,
        site.import_ticket,
        site.undo_import,
        site.dismiss,
        site.undo_correction,
        site.forget_log,
    ]
    steps = site.random.sample([*polls, *polls[:2], *polls[-3:], *others, site.move_cards, site.restore], 26)
    advanced = 0
    for happen in [site.xids, *steps]:
        site.now += MINUTE
        happen()
        costly.clear()
        check_against_a_rebuild(site, surveyor)
        advanced += "derive_history" not in costly
    assert advanced >= 5


@pytest.mark.parametrize("news", ["xids", "undated_xid", "xid_by_a_fast_clock", "drain_or_resume"])
def test_everyday_news_needs_no_rebuild_and_no_survey_even_in_another_process(tmp_path, costly, news):
    site = Site(tmp_path)
    surveying.survey_ahead(site.store, SETTINGS, site.now)
    costly.clear()
    for _ in range(2):
        site.now += 2 * MINUTE
        getattr(site, news)()
        check_against_a_rebuild(site, Surveyor(site.store, SETTINGS))
    assert costly == []


def test_a_log_that_names_a_card_where_it_is_needs_no_rebuild_and_one_that_moves_it_does(tmp_path, costly):
    site = Site(tmp_path)
    surveying.survey_ahead(site.store, SETTINGS, site.now)
    costly.clear()
    site.now += HOUR
    site.log([site.identity(HOSTS[0], site.now - MINUTE)])
    assert_same_history(load_history(site.store, SETTINGS, site.now), derive_history(site.store, SETTINGS, site.now)[0])
    assert costly == []
    site.log([site.identity(HOSTS[0], site.now - MINUTE / 2) | {"host": HOSTS[2]}])
    cards = load_history(site.store, SETTINGS, site.now).cards.filter(pl.col("until").is_null())
    assert cards.filter(gpu=site.cards[HOSTS[0]][0])["host"].item() == HOSTS[2]
    assert costly == ["derive_history"]


@pytest.mark.parametrize(("name", "step"), [("fleet", "derive_history"), ("survey", "take_survey")])
def test_a_missing_or_damaged_state_changes_no_list_and_is_saved_anew(tmp_path, costly, name, step):
    site = Site(tmp_path)
    site.now += 10 * MINUTE
    surveying.survey_ahead(site.store, SETTINGS, site.now)
    site.now += MINUTE
    site.xids()
    right, path = listed(Surveyor(site.store, SETTINGS), site.now), path_of(site.store, name)
    middle = path.stat().st_size // 2
    for damage in (
        None,
        lambda sound: b"",
        lambda sound: sound[:middle],
        lambda sound: sound[:900] + bytes(middle) + sound[900 + middle :],
    ):
        path.write_bytes(damage(path.read_bytes())) if damage else path.unlink()
        costly.clear()
        assert listed(Surveyor(site.store, SETTINGS), site.now).says_the_same_as(right)
        assert step in costly
        costly.clear()
        listed(Surveyor(site.store, SETTINGS), site.now)
        assert costly == []


def test_another_policy_applies_at_once(tmp_path):
    site, policy = Site(tmp_path), tmp_path / "policy.toml"
    settings = SETTINGS.with_values(incidents={"policy": policy})
    policy.write_text("")
    assert 79 in Surveyor(site.store, settings).state_at(site.now).recent.failures["xid"]
    policy.write_text('[xids]\n79 = "ignored"')
    assert 79 not in load_history(site.store, settings, site.now).failures["xid"]


def test_a_refresh_holds_no_old_warning_sign_and_a_question_sees_them_all(tmp_path):
    site = Site(tmp_path)
    surveying.survey_ahead(site.store, SETTINGS, site.now)
    state = Surveyor(site.store, SETTINGS).state_at(site.now)
    assert state.recent.warnings.filter(pl.col("start") < site.now - 8 * DAY).is_empty()
    assert state.history.warnings.filter(pl.col("start") < site.now - 8 * DAY).height > 3
