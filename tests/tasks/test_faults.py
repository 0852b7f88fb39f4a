"""Faults that stand, from a real Prometheus to statuses, actions and downtime."""

import shutil
from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hearank import Workspace
from hearank.advice.actions.answers import latest_answers
from hearank.advice.actions.rules import load_rules, ruled_actions
from hearank.advice.reliability import measure_fleet
from hearank.core import format_time
from hearank.domain.faults import FROZEN, IS_FAULT
from hearank.domain.liveness import BOOT, as_changes
from hearank.domain.monitoring import Batch
from hearank.edits.corrections import record_repair
from hearank.features.exposure import Service
from hearank.features.index import Index
from hearank.history.incidents.merging import merge_incidents
from hearank.history.loading import load_history
from hearank.history.repairs import told_with_failures
from hearank.history.status.hosts import host_statuses
from hearank.settings import Settings
from hearank.store import Store, corrections
from hearank.store.journal import write_fact
from hearank.store.monitoring import add_batch, read_changes
from hearank.tasks import ingest as ingesting
from hearank.tasks.ingest import ingest
from hearank.tasks.polling import poll_sources
from tests.support.broken_fleet import END, INCIDENTS, ONSET, SERIES, broken_fleet
from tests.support.diagnostics import codes
from tests.support.gateway import gateway
from tests.support.prometheus import DAY, HOUR, START, TEMP, Series, at, module_server, prometheus, victoria_metrics

# So many hosts fail at once here that it would be an outage.
RULES = {"outage_window": "0s"}
SETTINGS = Settings(prometheus={"telemetry": False, "series": SERIES}, incidents=RULES)
MINUTE, SECOND = timedelta(minutes=1), timedelta(seconds=1)
LOST = "frozen", "vanished", "goes-dark", "dark-then-frozen", "lost-before", "renumbered"

url = module_server(broken_fleet)


@pytest.fixture(scope="module")
def ingested(url, tmp_path_factory):
    store = Store.open(tmp_path_factory.mktemp("ingested"), create=True)
    ingest(store, SETTINGS, url=url, start=START, end=at(END))
    return store


@pytest.fixture(scope="module")
def history(ingested):
    return load_history(ingested, SETTINGS, at(END))


@pytest.fixture
def copy(ingested, tmp_path):
    return Store.open(shutil.copytree(ingested.path, tmp_path / "store"))


def spans(history):
    rows = merge_incidents(history.all_failures).select("host", "start", "end").rows()
    assert len({host for host, *_ in rows}) == len(rows)
    return {host: tuple(time and (time - START) / MINUTE for time in times) for host, *times in rows}


def down(history):
    return dict(host_statuses(history).filter(status="down").select("host", "status_cause").rows())


def test_each_incident_lasts_as_long_as_its_fault(history):
    assert spans(history) == INCIDENTS


def test_a_reset_is_due_until_a_fault_is_seen_to_end(history):
    resets = {one.host for one in ruled_actions(history, load_rules(None)) if one.action == "reset"}
    assert resets == {*LOST, "reads-on", "idle-dbe"}


def test_a_host_is_down_of_its_gpu_and_its_fault(history):
    assert down(history) == {
        **dict.fromkeys(LOST, "GPU 1 is lost (Xid 79)"),
        **dict.fromkeys(["remap", "remap-before"], "GPU 1, Row remap failure: 1"),
        "check-flaps": "GPU 1, Health watch NVLINK DCGM_FR_NVLINK_DOWN",
        "deadlock-before": "deadlock",
    }
    assert down(history.until(at(300)))["hung"] == "GPU 1 has no live readings since Xid 119"


def test_whether_a_fault_stands_rests_on_the_past(ingested, history):
    for minute in (ONSET + 1, ONSET + 9, 400, 10 * HOUR):
        then = load_history(ingested, SETTINGS, at(minute))
        assert_frame_equal(history.until(at(minute)).failures, then.failures)
    assert "dark-then-mended" in down(then)  # though its downtime turns out to end at its last sample


@pytest.mark.parametrize(
    "minutes", [(ONSET, 400), pytest.param((ONSET, ONSET + 6, 398, 400, 402, 420, 15 * HOUR), marks=pytest.mark.long)]
)
def test_polls_see_each_start_and_end_at_once_and_as_an_ingest_does(url, ingested, store, minutes):
    ingest(store, SETTINGS, url=url, start=START, end=at(40))
    has_an_error = IS_FAULT & ~pl.col("reading").str.starts_with(FROZEN)  # which only an ingest looks for
    write_fact(store, "glanced_until", {url: format_time(at(ONSET - 1))})
    for minute in minutes:
        assert poll_sources(store, SETTINGS, url, at(minute) + SECOND)[1] == []
        polled, read = (
            read_changes(one).filter(has_an_error, pl.col("time") <= at(minute)) for one in (store, ingested)
        )
        assert_frame_equal(polled, read, check_row_order=False)


@pytest.mark.long
@pytest.mark.parametrize(
    "pulls",
    [
        [(300, 410), (0, 301), (410, END)],
        [(0, cut) for cut in (40, ONSET, ONSET + 3, 399, 400, 401, 419, 890, END)],
        [(600, END), (410, 600), (0, 410)],
    ],
)
def test_it_is_the_same_however_ingests_are_cut(url, store, pulls):
    for start, end in pulls:
        ingest(store, SETTINGS, url=url, start=at(start), end=at(end))
    assert spans(load_history(store, SETTINGS, at(END))) == INCIDENTS


@pytest.mark.long
def test_victoria_metrics_gives_the_same(store, tmp_path):
    with victoria_metrics(tmp_path, broken_fleet()) as address:
        ingest(store, SETTINGS, url=address, start=START, end=at(END))
    assert spans(load_history(store, SETTINGS, at(END))) == INCIDENTS


def test_a_quiet_poll_asks_only_about_the_hosts_that_have_a_fault(url, copy):
    asked = []

    def note(exchange):
        asked.append(exchange.path)
        exchange.forward()

    with gateway(url, note) as proxy:
        write_fact(copy, "glanced_until", {proxy.url: format_time(at(END - 11))})
        assert poll_sources(copy, SETTINGS, proxy.url, at(END - 10))[1] == []
    of_readings = [path for path in asked if "POWER" in path or "ENERGY" in path]
    assert len(of_readings) == 2
    assert all("GPU-frozen-1" in path and "thaws" not in path for path in of_readings)


@pytest.mark.long
def test_an_older_store_has_no_host_down_until_the_server_has_been_asked(url, store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ingesting, "follow_faults", lambda *_: None)
        ingest(store, SETTINGS, url=url, start=START, end=at(END - HOUR))
    assert down(load_history(store, SETTINGS, at(END))) == {}
    ingest(store, SETTINGS, url=url, end=at(END))
    assert spans(load_history(store, SETTINGS, at(END))) == INCIDENTS


@pytest.mark.long
def test_faults_that_the_server_has_forgotten_stand_only_if_it_shows_them_now(url, store, tmp_path, monkeypatch):
    lately = broken_fleet()
    for samples in lately.samples.values():
        for minute in [minute for minute in samples if minute < END - 2 * HOUR]:
            del samples[minute]
    with gateway(url) as proxy:
        with monkeypatch.context() as patch:
            patch.setattr(ingesting, "follow_faults", lambda *_: None)
            ingest(store, SETTINGS, url=proxy.url, start=START, end=at(END - HOUR))
        with prometheus(tmp_path, lately.write(tmp_path / "series.om")) as proxy.upstream:
            ingest(store, SETTINGS, url=proxy.url, end=at(END))
    history, unshown = load_history(store, SETTINGS, at(END)), {"goes-dark", "renumbered"}
    assert set(down(history)) == {host for host, (_, end) in INCIDENTS.items() if end is None} - unshown
    # Its card was seen for hours after the Xid, perhaps at work. That it is missing now still keeps jobs off its host.
    assert host_statuses(history).filter(host="renumbered")["status"].to_list() == ["silent"]


@pytest.mark.long
def test_a_loss_that_only_the_log_has_lasts_as_long_as_its_frozen_readings(url, copy, hearank, tmp_path):
    line = "2025-03-03T03:19:30+0000 LOGGED.example.org kernel: NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off"
    (tmp_path / "kern.log").write_text(line + " the bus.\n")
    hearank("import", "log", tmp_path / "kern.log")
    ingest(copy, SETTINGS, url=url, end=at(END + 1))
    history = load_history(copy, SETTINGS, at(END))
    assert spans(history)["logged"] == (ONSET - 0.5, 400)
    assert down(history.until(at(300)))["logged"] == "GPU 1 is lost (Xid 79)"


def test_a_missing_gpu_that_the_policy_counts_keeps_its_host_down_until_it_is_back(ingested, tmp_path):
    (tmp_path / "policy.toml").write_text('signals = {gpu_missing = "gpu_lost"}')
    strict = Settings(incidents=RULES | {"policy": tmp_path / "policy.toml"})
    missing = load_history(ingested, strict, at(END)).failures.filter(signal="gpu_missing")
    ends = dict(missing.select("host", "end").rows())
    assert (ends["returns"], ends["vanished"]) == (at(7 * HOUR), None)
    assert set(missing.filter("open")["host"]) == {"vanished", "renumbered"}


def reboot(store, boots):
    """`boots` gives the minutes at which each host booted, and at which that was seen."""
    facts = [(BOOT, host, at(seen), at(booted).timestamp()) for host, (booted, seen) in boots.items()]
    changes = as_changes(pl.DataFrame(facts, ["signal", "host", "time", "value"], orient="row"), "other")
    add_batch(store, "other", Batch((at(END), at(END)), changes=changes))


def test_a_reboot_ends_a_loss_but_no_flag_and_a_stale_boot_time_adds_no_downtime(copy):
    reboot(copy, {"idles-on": (405, 407), "replaced": (410, 412), "remap": (410, 412), "dark-then-mended": (600, 900)})
    ended = {"idles-on": (ONSET, 405), "replaced": (ONSET, 410)}
    assert spans(history := load_history(copy, SETTINGS, at(END))) == INCIDENTS | ended
    assert ["idles-on" in down(history.until(at(minute))) for minute in (419, 421)] == [True, False]


def test_a_gpu_that_a_reboot_does_not_bring_back_keeps_its_host_down_to_be_inspected(copy):
    reboot(copy, {"vanished": (320, 322), "renumbered": (410, 412), "returns": (300, 302)})
    history = load_history(copy, SETTINGS, at(END))
    assert spans(history) == INCIDENTS
    own = history.failures.filter(host="returns").select("category", "start", "end")
    assert own.rows() == [("gpu_lost", at(ONSET), at(300)), ("gpu_lost", at(332), at(400))]
    assert down(history)["vanished"] == down(history)["renumbered"] == "GPU 1 is missing after a reboot"
    actions = ruled_actions(history, load_rules(None))
    assert {(one.action, one.gpu) for one in actions if one.host in ("vanished", "renumbered", "returns")} == {
        ("inspect", "GPU-vanished-1"),
        ("inspect", "GPU-renumbered-1"),
    }
    for minute in (323, 352, 353):
        then = load_history(copy, SETTINGS, at(minute))
        assert "vanished" in down(then)
        assert_frame_equal(history.until(at(minute)).failures, then.failures)


@pytest.mark.parametrize("minute", [300, 330, 500])
def test_a_repair_ends_a_loss_for_good_though_the_gpu_is_not_back_after_a_reboot(copy, minute):
    reboot(copy, {"vanished": (320, 322)})
    record_repair(copy, SETTINGS, "vanished", at(minute), "The card was pulled")
    assert spans(load_history(copy, SETTINGS, at(END)))["vanished"] == (ONSET, minute)


@pytest.mark.parametrize(
    ("host", "rebooted", "stands"), [("remap", True, True), ("vanished", True, False), ("vanished", False, True)]
)
def test_a_repair_says_when_it_leaves_its_host_down(copy, caplog, host, rebooted, stands):
    if rebooted:
        reboot(copy, {host: (320, 322)})
    record_repair(copy, SETTINGS, host, at(300), "Mended")
    assert ("repair.fault-stands" in codes(caplog)) == (host in down(load_history(copy, SETTINGS, at(END)))) == stands
    assert host in down(load_history(copy, SETTINGS, at(END)).until(at(321)))


def test_no_repair_ends_a_fault_that_monitoring_still_sees(copy):
    for host in ("remap", "frozen", "thaws", "check-flaps", "deadlock-before", "dark-then-frozen"):
        corrections.add_correction(copy, "repair", host, at(310), at(310), "A mistake")
    history = load_history(copy, SETTINGS, at(END))
    assert spans(history) == INCIDENTS
    assert {"remap", "frozen", "dark-then-frozen"} <= set(down(load_history(copy, SETTINGS, at(311))))


def test_a_repair_of_a_pulled_card_holds_once_its_host_is_back_without_it(copy):
    reboot(copy, {"renumbered": (418, 420)})
    corrections.add_correction(copy, "repair", "renumbered", at(410), at(410), "The card was pulled")
    history = load_history(copy, SETTINGS, at(END))
    assert spans(history)["renumbered"] == (ONSET, 410)
    for minute, is_down in ((415, True), (470, True), (481, False)):
        then = load_history(copy, SETTINGS, at(minute))
        assert ("renumbered" in down(then)) == ("renumbered" in down(history.until(at(minute)))) == is_down


def test_an_operators_word_stands_when_all_is_read_again(url, copy):
    reboot(copy, {"vanished": (490, 492)})
    corrections.add_correction(copy, "repair", "vanished", at(500), at(500), "The card was pulled")
    corrections.add_correction(copy, "dismissal", "frozen", at(ONSET), at(ONSET), "A drill")
    ingest(copy, SETTINGS, url=url, start=at(END - 2 * HOUR), end=at(END), again=True)
    expected = INCIDENTS | {"vanished": (ONSET, 500)}
    del expected["frozen"]
    assert spans(load_history(copy, SETTINGS, at(END))) == expected


def test_exposure_impact_and_repair_times_use_the_real_downtime(history):
    lengths = [(end or END) - start for start, end in INCIDENTS.values()]
    hosts, begins = history.serving.height, START.timestamp() / 86400
    assert Service.of(Index.of(history)).up_days(begins, begins + 1) == pytest.approx(hosts - sum(lengths) / DAY, 1e-3)

    repaired = {host: end - start for host, (start, end) in INCIDENTS.items() if end and end > start}
    measured = measure_fleet(history, SETTINGS)
    assert measured.repair_seconds == pytest.approx(60 * sum(repaired.values()) / len(repaired))
    assert measured.host_seconds <= 60 * (hosts * DAY - sum(lengths))
    assert {at(INCIDENTS[host][1]) for host in repaired} == set(told_with_failures(history)["time"])


def test_after_two_weeks_a_lost_gpu_and_a_failed_remap_still_have_their_hosts_down(store, tmp_path):
    series, end = Series(), 15 * DAY
    for host in ("lost", "remap", "mended", "sound"):
        series.add(TEMP, host, [50, 55], 0, end, 10)
        series.add(TEMP, host, [50, 55], 0, DAY if host in ("lost", "mended") else end, 10, gpu=1)
    for host in ("lost", "mended"):
        series.xids(host, {0: 0, DAY: 79}, DAY + 10, 10, gpu=1)
    series.add(TEMP, "mended", [50, 55], end - HOUR, end, 10, gpu=1)
    series.add("DCGM_FI_DEV_ROW_REMAP_FAILURE", "remap", [0] * 144 + [1] * 14 * 144, 0, end, 10, gpu=1)
    settings = Settings(prometheus={"telemetry": False, "window": "31d"})
    with prometheus(tmp_path, series.write(tmp_path / "series.om")) as address:
        ingest(store, settings, url=address, start=START, end=at(end))

    actions = ruled_actions(load_history(store, settings, at(end)), load_rules(None))
    assert {(one.action, one.gpu) for one in actions} == {("reset", "GPU-lost-1"), ("return", "GPU-remap-1")}
    for kind, minutes_ago, is_due in (("done", 90, True), ("declined", 80, False), ("done", 30, False)):
        corrections.add_correction(store, kind, "lost", *[at(end - minutes_ago)] * 2, "", action="reset")
        history = load_history(store, settings, at(end))
        due = ruled_actions(history, load_rules(None), latest_answers(history))
        assert ("reset" in {one.action for one in due}) == is_due
    workspace = Workspace(store.path)
    workspace.train(at(end), ranker="prior")
    listed = workspace.rank(at(end)).hosts
    statuses = dict(listed.select("host", "status").rows())
    assert statuses == {"lost": "down", "remap": "down", "mended": "up", "sound": "up"}
    # Counted from the Xid, it would have been over long ago.
    assert listed.filter(host="mended")["probation_until"].item() >= at(end - HOUR) + settings.probation.at_least
