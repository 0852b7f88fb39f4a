"""Silences, boots and marks of made-up hosts, on real servers. Each `site` is a fleet of its own, chosen by `match`."""

import json
import platform
from functools import partial

import polars as pl
import pytest
import requests

from hearank.core import now
from hearank.domain import liveness
from hearank.domain.liveness import ANSWERS, DELETED, GONE, LISTED, TOGETHER
from hearank.history.diagnostics.caveats import record_caveats
from hearank.history.loading import load_history
from hearank.history.observation.gaps import unobserved_hosts
from hearank.history.status.hosts import host_statuses
from hearank.queries.doctor import diagnose
from hearank.settings import Settings
from hearank.store import Store, monitoring
from hearank.tasks.ingest import ingest
from hearank.tasks.polling import poll_sources
from tests.support.clock import set_clock
from tests.support.daemons import daemon, wait_for
from tests.support.diagnostics import codes
from tests.support.gateway import gateway
from tests.support.needs import free_port, program
from tests.support.prometheus import DAY, HOUR, START, TEMP, Series, at, module_server, prometheus, victoria_metrics

END = 3 * HOUR
UTIL, BOOT = "DCGM_FI_DEV_GPU_UTIL", "node_boot_time_seconds"
CORDON, CONDITION, TAINT = "kube_node_spec_unschedulable", "kube_node_status_condition", "kube_node_spec_taint"
LONG_AGO = int(at(-30 * DAY).timestamp())
WAIT = 190 / 60


def report(made, site, host, *stretches, step=1, **labels):
    for start, end in stretches or [(0, END)]:
        made.add(TEMP, host, 50, start, end, step, site=site, **labels)


def main_site(made):
    up, node = partial(report, made, "main"), partial(made.node, site="main")
    up("steady", (0, 22), (40, END))
    up("steady", (22, 40), arrives="late")
    up("dead", (0, 70), step=1 / 6)
    made.add(UTIL, "dead", 0, 0, 60, 1 / 6, site="main")
    made.add(UTIL, "dead", [100, 80], 60, 70, 1 / 6, site="main")
    up("crashed", (0, 59), (75, END), instance="10.0.0.2:9400")
    up("quick", (0, 100), (101.5, END), step=0.5)
    up("exporter", (0, 80), (90, END))
    up("missed", (0, 62), (64, END))
    up("slow", step=10)
    up("new-pod", (0, 65), pod="a", instance="10.1.0.1:9400")
    up("new-pod", (66, END), pod="b", instance="10.1.0.2:9400")
    up("relabelled", (0, 68))
    up("relabelled", (68, END), Hostname=None, hostname="relabelled")
    up("renamed", (0, 72))
    up("renamed", (72, END), Hostname="renamed.example.org")

    def boots(minute, back, **labels):
        node(BOOT, [LONG_AGO, LONG_AGO + 1], 0, minute, **labels)
        node(BOOT, int(at(back - 0.75).timestamp()), back, END, **labels)

    boots(59, 74, instance="10.0.0.2:9100")
    boots(100, 101, instance="10.0.0.3:9100")
    node("node_uname_info", 1, 0, END, instance="10.0.0.3:9100", nodename="QUICK.example.org")
    boots(60, 70, instance="cpu-1:9100")
    node(BOOT, LONG_AGO, 0, 50, instance="10.0.0.4:9100")
    node(BOOT, LONG_AGO + 600, 50, END, instance="10.0.0.4:9100")  # its clock was set
    node("kube_node_info", 1, 0, END, node="exporter", internal_ip="10.0.0.4")

    def mark(metric, name, start, end, **labels):
        for first, last in ((0, 110), (125, END)):  # kube-state-metrics is away between
            for minute in range(first, last):
                if start <= minute < end or metric != TAINT:
                    node(
                        metric,
                        int(start <= minute < end),
                        minute,
                        minute + 1,
                        node="steady",
                        exported_node=name,
                        **labels,
                    )

    mark(CORDON, "missed", 0, END)
    mark(CORDON, "exporter", 77, 115)
    mark(CORDON, "cpu-1", 55, 75)
    mark(CONDITION, "crashed", 60, 76, condition="Ready", status="unknown")
    mark(CONDITION, "steady", 0, END, condition="Ready", status="true")
    mark(CONDITION, "steady", 0, END, condition="KernelDeadlock", status="false")
    mark(CONDITION, "quick", 64, 66, condition="GpuMemWatch", status="true")
    mark(TAINT, "dead", 67, END, key="ToBeDeletedByClusterAutoscaler", effect="NoSchedule")
    mark(TAINT, "steady", 0, END, key="nvidia.com/gpu", effect="NoSchedule")
    mark(TAINT, "steady", 66, END, key="hearank/risky", effect="PreferNoSchedule")


SPELLS = [
    ("crashed", "condition", "Ready=Unknown", 59, 60, 76),
    ("crashed", "silent", GONE, 58, 58 + WAIT, 75),
    ("dead", "silent", None, 70 - 1 / 6, 73, None),
    ("dead", "taint", "ToBeDeletedByClusterAutoscaler", 66, 67, None),
    ("exporter", "cordon", None, 76, 77, 125),
    ("exporter", "silent", ANSWERS, 79, 79 + WAIT, 90),
    ("missed", "cordon", None, -1, 0, None),
    ("quick", "condition", "GpuMemWatch=True", 63, 64, 66),
    ("quick", "silent", GONE, 99.5, 101, 101.5),
]
BOOTS = [("crashed", at(73.25), at(74), at(58)), ("quick", at(100.25), at(101), at(99))]


def dark_site(made, site):
    """No GPU is heard from minute 70 to 160, and one host is not heard again."""
    for number in range(3):
        host, node = f"{site}-{number}", partial(made.node, site=site, instance=f"{site}-{number}:9100")
        report(made, site, host, (0, 70), *[(160, END)] * (number > 0))
        if site == "kubernetes":
            node(CONDITION, 1, 71, 160, node=host, condition="Ready", status="unknown")
        else:
            node(BOOT, LONG_AGO, 0, END if site == "exporters" else 70)
            node("up", 1, 0, END if site == "exporters" else 70)
        if site == "power":
            node("up", 0, 70, 160)


def kubernetes_site(made):
    """All but one stop at minute 20. kube-state-metrics is away from minute 40 to 55, and never has `slurm`."""
    listed = {"steady": END, "dead": END, "scaled-in": 15, "scrapped": 120, "unseen": 42, "rejoins": 20}
    for host in (*listed, "slurm"):
        report(made, "nodes", host, (0, END if host == "steady" else 20), *[(100, END)] * (host == "rejoins"))
    for host, end in listed.items():
        for stretch in ((0, min(end, 40)), (55, end), *[(99, END)] * (host == "rejoins")):
            made.node(CORDON, 0, *stretch, site="nodes", node=host) if stretch[0] < stretch[1] else None


def blackout_site(made, site, back):
    """Busy hosts stop at minute 30, and return with new boot times. The server was away too, or `tried` them."""
    for host in (f"{site}-{number}" for number in range(3)):
        node = partial(made.node, site=site, instance=f"{host}:9100")
        report(made, site, host, (0, 30), (back, END))
        made.add(UTIL, host, 95, 0, 30, site=site)
        node(BOOT, LONG_AGO, 0, 30)
        node(BOOT, int(at(back - 1).timestamp()), back, END)
        if site.startswith("tried"):
            node("up", 0, 30, back)


def old_site(made):
    """One host died before the record, and one within it."""
    for number, (host, end) in enumerate((("alive", END), ("lately", 20), ("long-dead", 0))):
        target = {"instance": f"10.2.0.{number}:9400", "job": "pods"}
        if end:
            report(made, "old", host, (0, end), **target)
        if end < END:
            made.node("up", 0, end, END, site="old", **target)
            made.node(CONDITION, 1, end, END, site="old", node=host, condition="Ready", status="unknown")
    made.node("up", 0, 0, END, site="old", instance="10.2.0.9:8080", job="pods")


def series():
    made = Series()
    main_site(made)
    kubernetes_site(made)
    old_site(made)
    for site, back in (("tried", 80), ("tried-long", 150), ("untried", 80), ("untried-long", 150)):
        blackout_site(made, site, back)
    for number in range(6):  # scraped out of step, by a server that is away for 2 minutes, and later for 90
        phase, ends = number / 6, {4: 120, 5: 0}.get(number, END)
        report(made, "gaps", f"gap-{number}", *((a + phase, b) for a, b in ((0, 20), (22, 40), (130, ends)) if a < b))
    report(made, "gaps", "back", (0, 10), (130, END))
    for cluster, end in (("east", END), ("west", 60)):
        for host in "ab":
            stops = 30 if (cluster, host) == ("east", "a") else end
            report(made, "two", host, (0, stops), cluster=cluster, UUID=f"GPU-{cluster}-{host}")
            made.node(CORDON, int(cluster == "west"), 0, 60, site="two", cluster=cluster, node=host)
    for site in ("power", "exporters", "cut-off", "kubernetes"):
        dark_site(made, site)
    for host, end in (("a", END), ("b", 40)):
        report(made, "slowest", host, (0, end), step=20)
    for replica, phase in (("a", 0), ("b", 1)):
        report(made, "slow", "always", (phase, 3 * DAY), step=10, replica=replica)
    report(made, "slow", "away", (0, 5 * HOUR), (2 * DAY, 3 * DAY), step=10)
    return made


url = module_server(series)


def settings_of(url, site, **more):
    return Settings(prometheus={"url": url, "match": {"site": site}, "telemetry": False, "retries": 0, **more})


def spells(store):
    found = liveness.spells(monitoring.read_changes(store))
    return found.sort("host", "signal", "start").select("host", "signal", "detail", "start", "known", "end").rows()


def timed(rows):
    return [(*row[:3], *(None if one is None else at(round(one * 60) / 60) for one in row[3:])) for row in rows]


def rows(store):
    return monitoring.read_changes(store).sort(pl.all()).rows()


def poll(store, settings, *minutes):
    for minute in minutes:
        assert poll_sources(store, settings, None, at(minute)) == ([], [])


@pytest.fixture(scope="module")
def whole(url, tmp_path_factory):
    store = Store.open(tmp_path_factory.mktemp("whole"), create=True)
    ingest(store, settings_of(url, "main"), start=START, end=at(END))
    return store


def test_an_ingest_finds_each_fact_and_no_other(whole):
    changes = monitoring.read_changes(whole)
    assert spells(whole) == timed(SPELLS)
    assert liveness.boots(changes).rows() == BOOTS
    assert liveness.spells(changes).drop_nulls("busy").select("host", "busy").rows() == [("dead", 0.9)]


@pytest.mark.long
def test_windows_may_be_cut_anywhere_and_read_again(url, whole, store):
    settings = settings_of(url, "main", window="1h")
    for end in (60.5, END):
        ingest(store, settings, start=START, end=at(end))
    assert rows(store) == rows(whole)
    assert ingest(store, settings, end=at(END), again=True)[0].changes == 0


def test_polls_know_of_a_silence_within_minutes_and_catch_up_after_a_pause(url, whole, store):
    ingest(store, settings := settings_of(url, "main"), start=START, end=at(57))
    for minute in (61, 62, 73.1, 78.3, 79.3, 140):
        poll(store, settings, minute)
        assert rows(store) == [row for row in rows(whole) if row[4] <= at(minute)]


@pytest.mark.long
@pytest.mark.parametrize("site", ["main", "gaps"])
def test_a_poll_each_minute_gives_the_rows_of_an_ingest(url, store, tmp_path, site):
    settings, other = settings_of(url, site), Store.open(tmp_path / "other", create=True)
    ingest(other, settings, start=START, end=at(140))
    ingest(store, settings, start=START, end=at(5))
    poll(store, settings, *(minute + 0.3 for minute in range(5, 140)))
    assert rows(store) == rows(other)


@pytest.mark.long
def test_victoria_metrics_gives_the_same(store, tmp_path):
    with victoria_metrics(tmp_path, series()) as address:
        ingest(store, settings := settings_of(address, "main"), start=START, end=at(57))
        poll(store, settings, 62, 63, 74, 75, 140)
    assert spells(store) == timed(SPELLS)
    assert liveness.boots(monitoring.read_changes(store)).rows() == BOOTS


@pytest.mark.parametrize("how", ["ingest", "poll"])
def test_a_gap_of_the_server_makes_silent_only_the_hosts_that_do_not_come_back(url, store, how):
    settings = settings_of(url, "gaps", window="1h")
    ingest(store, settings, start=START, end=at(END if how == "ingest" else 18))
    poll(store, settings, *([24, 45, 131, 135] if how == "poll" else []))
    assert spells(store) == timed(
        [
            ("back", "silent", None, 9, 9 + WAIT, 130),
            ("gap-4", "silent", TOGETHER, 39 + 4 / 6, 131 + WAIT, None),
            ("gap-5", "silent", TOGETHER, 39 + 5 / 6, 131 + WAIT, None),
        ]
    )


def test_each_cluster_of_a_server_has_its_own_peers_and_names(url, store):
    ingest(store, settings_of(url, "two", cluster_label="cluster", qualify_hosts=True), start=START, end=at(END))
    cordons = [(f"west/{host}", "cordon", None, -1, 0, None) for host in "ab"]
    assert spells(store) == timed([("east/a", "silent", None, 29, 29 + WAIT, None), *cordons])


@pytest.mark.parametrize("how", ["ingest", pytest.param("poll", marks=pytest.mark.long)])
def test_kubernetes_still_lists_a_silent_host_or_has_deleted_it(url, store, how):
    ingest(store, settings := settings_of(url, "nodes"), start=START, end=at(END if how == "ingest" else 18))
    poll(store, settings, *([23.5, 50, 101, 170] if how == "poll" else []))
    words = [(host, word, known, end) for host, signal, word, _, known, end in spells(store) if signal == "node"]
    assert words == [
        ("dead", LISTED, at(83), None),
        ("rejoins", DELETED, at(25), at(99)),
        ("rejoins", LISTED, at(99), at(100)),
        ("scaled-in", DELETED, at(23), None),
        ("scrapped", LISTED, at(83), at(125)),
        ("scrapped", DELETED, at(125), None),
        ("unseen", DELETED, at(55), None),
    ]
    causes = dict(host_statuses(load_history(store, settings, at(170))).select("host", "status_cause").rows())
    assert {host for host, cause in causes.items() if cause == DELETED} == {"scaled-in", "scrapped", "unseen"}


def statuses(store, settings, minute):
    poll(store, settings, minute)
    history = load_history(store, settings, at(minute))
    assert history.all_failures.is_empty()
    return dict(host_statuses(history).select("host", "status").rows()), codes(list(record_caveats(history)))


@pytest.mark.parametrize(
    ("site", "status"), [("power", "silent"), ("kubernetes", "silent"), ("cut-off", "unobserved"), ("exporters", None)]
)
def test_hosts_that_all_stop_are_judged_within_minutes_by_what_else_the_server_has(url, store, site, status):
    ingest(store, settings := settings_of(url, site), start=START, end=at(68))
    dark = ({f"{site}-{n}": status for n in range(3)}, []) if status else ({}, ["hosts.mostly-unheard"])
    assert statuses(store, settings, 72) == ({}, [])
    assert statuses(store, settings, 75.5) == dark
    if site == "power":
        assert statuses(store, settings, 150) == statuses(store, settings, 162) == dark
        assert statuses(store, settings, 166) == ({"power-0": "silent"}, [])


@pytest.mark.parametrize(
    ("site", "first", "silent"),
    [("power", 90, 3), pytest.param("power", 150, 3, marks=pytest.mark.long), ("exporters", 90, 0)],
)
def test_an_ingest_that_ends_at_the_present_judges_them_as_a_poll_does(url, store, monkeypatch, site, first, silent):
    def ingested(minute):
        set_clock(monkeypatch, at(minute))
        ingest(store, settings := settings_of(url, site), start=START)
        return load_history(store, settings, at(minute))

    history = ingested(first)
    assert (history.unheard.height, host_statuses(history)["status"].to_list()) == (3, ["silent"] * silent)
    assert ingested(170).unheard.is_empty()


@pytest.mark.parametrize(
    ("site", "how", "back"),
    [
        ("tried", "ingest", 80),
        ("tried-long", "poll", 150),
        ("untried", "ingest", None),
        pytest.param("tried", "poll", 80, marks=pytest.mark.long),
        pytest.param("tried-long", "ingest", 150, marks=pytest.mark.long),
        pytest.param("tried-long", "hourly", 150, marks=pytest.mark.long),
        pytest.param("untried-long", "ingest", None, marks=pytest.mark.long),
    ],
)
def test_a_whole_site_that_lost_power_had_an_outage_if_its_server_went_on_trying(url, store, site, how, back):
    settings = settings_of(url, site, **({"window": "1h"} if how == "hourly" else {}))
    ingest(store, settings, start=START, end=at(28 if how == "poll" else END))
    for minute in (back - 1, back + 0.5, back + 5) if how == "poll" else ():
        poll_sources(store, settings, None, at(minute))
    history = load_history(store, settings, at(END))
    assert history.failures.is_empty()
    assert history.outages.select("start", "end").rows() == ([(at(29), at(back))] * 3 if back else [])


def test_one_cluster_of_a_server_may_be_unheard_though_polls_paused(url, store):
    settings = settings_of(url, "two", cluster_label="cluster", qualify_hosts=True)
    ingest(store, settings, start=START, end=at(61))
    poll(store, settings, 170)
    assert unobserved_hosts(load_history(store, settings, at(170)))["host"].to_list() == ["west/a", "west/b"]


def test_a_slow_scrape_is_no_silence_and_a_long_absence_ends(url, store):
    ingest(store, settings := settings_of(url, "slow", window="24h"), start=START, end=at(3 * DAY))
    assert monitoring.read_gaps(store, settings.servers()[0].key).is_empty()
    assert spells(store) == timed([("away", "silent", None, 290, 320 + 1 / 6, 2 * DAY)])


def test_the_slowest_scrape_is_waited_for_three_times(url, store):
    ingest(store, settings_of(url, "slowest"), start=START, end=at(END))
    assert spells(store) == timed([("b", "silent", None, 20, 80 + 1 / 6, None)])


def test_a_host_that_fell_silent_before_the_record_or_an_upgrade_is_known_to_be(url, store, tmp_path):
    settings, dead = settings_of(url, "main"), timed(SPELLS[2:3])
    ingest(store, settings, start=at(2 * HOUR), end=at(150))
    assert [row for row in spells(store) if row[1] == "silent" and not row[-1]] == dead

    ingest(older := Store.open(tmp_path / "older", create=True), settings, start=START, end=at(150))
    with older.writing() as connection:
        connection.execute("DELETE FROM changes")
    poll(older, settings, 151)
    assert [row for row in spells(older) if row[1] == "silent"] == dead


def test_late_samples_take_a_silence_back(url, store):
    def without_the_late(exchange):
        exchange.path = exchange.path.replace("site%3D%22main%22", "site%3D%22main%22,arrives%3D%22%22")
        exchange.forward()

    with gateway(url) as proxy:
        ingest(store, settings := settings_of(proxy.url, "main"), start=START, end=at(20))
        proxy.respond = without_the_late
        poll(store, settings, 30)
        assert [row[0] for row in spells(store) if row[1] == "silent"] == ["steady"]
        proxy.respond = lambda exchange: exchange.forward()
        poll(store, settings, 45)
    assert [row[0] for row in spells(store) if row[1] == "silent"] == []


@pytest.mark.parametrize(
    ("site", "expected"),
    [
        ("main", ["ok", "hosts-unmatched", "hosts-unmatched"]),
        ("two", ["ok", "no-boot-times", "ok", "no-node-states"]),
        ("slow", ["slow-scrape", "no-boot-times", "no-node-states"]),
    ],
)
def test_doctor_says_what_was_found_and_what_would_help(url, site, expected):
    found = [one for one in diagnose(None, settings_of(url, site, first_pull="1d"), at(HOUR)) if "liveness" in one.code]
    assert [one.code.removeprefix("liveness.") for one in found] == expected
    assert all(one.remedy for one in found if one.severity != "ok")


def test_doctor_names_a_host_that_died_before_all_that_the_server_retains(url):
    found = diagnose(None, settings_of(url, "old", first_pull="1d"), at(END))
    (message,) = (one.message for one in found if one.code == "liveness.never-heard")
    names = "10.2.0.2:9400", "long-dead", "10.2.0.1", "lately", "10.2.0.9"
    assert [name in message for name in names] == [True, True, False, False, False]


@pytest.mark.real_clock
def test_the_real_node_exporter_tells_of_a_boot_under_its_kernels_name(store, tmp_path):
    host, address, booted = platform.node(), f"127.0.0.1:{free_port()}", int(now().timestamp())
    flags = "--collector.disable-defaults", "--collector.stat", "--collector.uname", f"--path.procfs={tmp_path}"
    command = program("prometheus-node-exporter"), *flags, f"--web.listen-address={address}"

    def expose(exchange):
        exchange.reply(200, f'{TEMP}{{Hostname="{host}",gpu="0"}} 50\n'.encode(), Content_Type="text/plain")

    def scraped(query):
        wait_for(lambda: requests.get(f"{live}/api/v1/query", {"query": query}).json()["data"]["result"])

    with gateway(respond=expose) as gpus, daemon(tmp_path / "exporter.log", *command):
        targets = [{"job_name": "all", "static_configs": [{"targets": [address, gpus.url.removeprefix("http://")]}]}]
        config = json.dumps({"global": {"scrape_interval": "500ms"}, "scrape_configs": targets})
        with prometheus(tmp_path / "live", None, "--scrape.discovery-reload-interval=100ms", config=config) as live:
            for btime in (booted - 30 * 86400, booted):
                (tmp_path / "next").write_text(f"btime {btime}\n")
                (tmp_path / "next").replace(tmp_path / "stat")
                scraped(f"{BOOT} == {btime} and on() {TEMP}")
            seen = now()
            wait_for(lambda: now() > seen)
            ingest(store, Settings(prometheus={"telemetry": False, "first_pull": "1h"}), url=live)
    ((found, time, _, last_seen),) = liveness.boots(monitoring.read_changes(store)).rows()
    assert (found, time.timestamp(), bool(last_seen)) == (host, booted, True)
