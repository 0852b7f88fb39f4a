"""A made-up fleet of three exporters, read with no settings from a real server."""

import json
from datetime import timedelta
from urllib.parse import unquote

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from hearank.advice.actions.rules import load_rules, ruled_actions
from hearank.history.incidents.merging import merge_incidents
from hearank.history.loading import load_events, load_history
from hearank.history.status.hosts import host_statuses
from hearank.queries.doctor import diagnose
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.cards import read_inventory_records
from hearank.store.monitoring import read_changes, read_sightings
from hearank.store.telemetry import scan_telemetry
from hearank.tasks.ingest import ingest
from hearank.tasks.polling import poll_sources
from tests.support.exporters import amd, card, smi, smi_info
from tests.support.gateway import gateway
from tests.support.prometheus import HOUR, START, TEMP, Series, at, module_server, prometheus, victoria_metrics

END = 3 * HOUR
SETTINGS = Settings(incidents={"outage_window": "0s"})


def steps(add, made, metric, host, levels, *place, **labels):
    for (start, level), end in zip(levels.items(), [*list(levels)[1:], END], strict=True):
        add(made, metric, host, level, start, end, *place, **labels)


def amd_hosts(made):
    for host in ("amd-ecc", "amd-worn", "amd-sick", "amd-short"):
        for slot in (0, 1):
            end = 60 if (host, slot) == ("amd-short", 1) else END
            amd(made, "gpu_junction_temperature", host, 52, 0, end, slot, serial_number=f"{host}-{slot}")
    steps(amd, made, "gpu_ecc_uncorrect_total", "amd-ecc", {0: 0, 100: 2}, 1)
    steps(amd, made, "gpu_ecc_uncorrect_total", "amd-worn", {0: 1})
    steps(amd, made, "gpu_ecc_correct_total", "amd-worn", {0: 0, 90: 3})
    steps(amd, made, "gpu_health", "amd-sick", {0: 1, 110: 0}, 1)
    steps(amd, made, "gpu_health", "amd-worn", {0: 1})
    amd(made, "gpu_edge_temperature", "amd-worn", 0, 0, END)  # a sensor that it lacks
    for part in range(4):
        own = {"slot": part, "prefix": "amd_", "gpu_partition_id": part, "serial_number": "690000000090"}
        amd(made, "gpu_power_usage", "amd-split", 0 if part else 500, 0, END, **own)
        steps(amd, made, "gpu_ecc_uncorrect_total", "amd-split", {0: 0, 70: 1}, **own)
        amd(made, "gpu_gfx_activity", "amd-split", 0 if part else 80, 0, END, **own)
    for slot in (0, 1):  # one board, with two GPUs and no UUIDs
        own = {"gpu_uuid": None, "gpu_partition_id": "NA", "serial_number": "690000000250"}
        amd(made, "gpu_edge_temperature", "amd-old", 40, 0, END, slot, **own)
    steps(amd, made, "gpu_health", "amd-old", {0: 0, 80: 1}, 1, gpu_uuid=None, gpu_partition_id="NA")


def smi_hosts(made):
    for host, end in {"smi-ecc": END, "smi-remap": END, "smi-lost": 120, "smi-quiet": 140, "smi-xid": END}.items():
        for slot in (0, 1):
            until = 131 if (host, slot) == ("smi-xid", 1) else end
            smi(made, "temperature_gpu", host, [41, 43], 0, until, slot)
            smi_info(made, host, 0, 50, slot, driver_version="550")
            smi_info(made, host, 50, until, slot, driver_version="570")
    steps(smi, made, "ecc_errors_uncorrected_volatile_total", "smi-ecc", {0: 0, 130: 1})
    steps(smi, made, "remapped_rows_failure", "smi-remap", {0: 0, 150: 1}, 1)
    steps(smi, made, "command_exit_code", "smi-lost", {0: 0, 120: 15}, uuid=None)
    steps(smi, made, "command_exit_code", "smi-quiet", {0: 0, 140: 9}, uuid=None)
    steps(smi, made, "xid_errors_total", "smi-xid", {130: 1}, 1, xid=79)
    steps(smi, made, "gpu_recovery_action", "smi-ecc", {0: 0, 20: 3, 30: 0})
    smi(made, "temperature_gpu", "smi-due", 41, 0, END)  # with no series of its identity
    steps(smi, made, "gpu_recovery_action", "smi-due", {0: 0, 85: 1})
    for metric, value in (("clocks_current_sm_clock_hz", 1.98e9), ("utilization_gpu_ratio", 0.5)):
        smi(made, metric, "smi-ecc", value, 0, END)


def made_up():
    made = Series()
    amd_hosts(made)
    smi_hosts(made)
    made.add(TEMP, "dcgm", 50, 0, END)
    # Both of NVIDIA's exporters, of which one knows the host only by its address.
    made.add(TEMP, "both", 50, 0, END, UUID=f"GPU-{card('both', 0)}", instance="10.0.0.7:9400")
    smi(made, "temperature_gpu", "both", 50, 0, END, instance="10.0.0.7:9835")
    steps(smi, made, "ecc_errors_uncorrected_aggregate_total", "both", {0: 4, 160: 5}, instance="10.0.0.7:9835")
    made.node("gpu_health", 0, 0, END, instance="other-program")
    return made


url = module_server(made_up)
INCIDENTS = [
    ("amd-ecc", "dbe", 100, 100),
    ("amd-old", "other", 0, 80),
    ("amd-sick", "other", 110, None),
    ("amd-split", "dbe", 70, 70),
    ("both", "dbe", 160, 160),
    ("smi-due", "other", 85, None),
    ("smi-ecc", "dbe", 130, 130),
    ("smi-lost", "gpu_lost", 120, None),
    ("smi-remap", "row_remap", 150, None),
    ("smi-xid", "gpu_lost", 130, None),
]


@pytest.fixture(scope="module")
def ingested(url, tmp_path_factory):
    store = Store.open(tmp_path_factory.mktemp("ingested"), create=True)
    ingest(store, SETTINGS, url=url, start=START, end=at(END))
    return store


@pytest.fixture(scope="module")
def history(ingested):
    return load_history(ingested, SETTINGS, at(END))


def incidents(history):
    rows = merge_incidents(history.all_failures).select("host", "category", "start", "end").sort("host").rows()
    return [(*names, *(time and (time - START) / timedelta(minutes=1) for time in (a, b))) for *names, a, b in rows]


def test_failures_are_found_and_last_as_long_as_their_faults(history):
    assert incidents(history) == INCIDENTS


def test_lesser_errors_are_warning_signs(ingested):
    signs = load_events(ingested, SETTINGS).filter(pl.col("host").is_in(["amd-worn", "smi-ecc"]), "dated")
    assert sorted(signs.select("host", "signal", "start").rows()) == [
        ("amd-worn", "ecc_sbe", at(90)),
        ("smi-ecc", "ecc_dbe", at(130)),
        ("smi-ecc", "health_warn", at(20)),
    ]


def test_statuses_name_the_slot(history):
    troubled = {host: rest for host, *rest in host_statuses(history).select("host", "status", "status_cause").rows()}
    assert {host: status for host, (status, _) in troubled.items() if status != "up"} == {
        **dict.fromkeys(["amd-sick", "smi-due", "smi-lost", "smi-remap", "smi-xid"], "down"),
        **dict.fromkeys(["amd-short", "smi-quiet"], "silent"),
    }
    assert all("GPU 1" in troubled[host][1] for host in ("amd-sick", "smi-remap", "smi-xid"))


def test_what_the_driver_asks_for_is_in_the_work_list(history):
    due = {one.host: one.action for one in ruled_actions(history, load_rules(None))}
    assert due == {"smi-remap": "return"} | dict.fromkeys(["smi-due", "smi-lost", "smi-xid"], "reset")


def test_hosts_have_their_cards_model(history):
    models = dict(history.service_intervals.select("host", "meta.gpu_model").rows())
    assert [models[host] for host in ("amd-split", "smi-ecc", "dcgm")] == ["102-G30211-0C", *["NVIDIA H100"] * 2]


def test_each_card_is_seen_once_in_its_slot(ingested):
    def lineup(host, *slots):
        return " ".join(f"{slot}=GPU-{card(host, slot or 0)}" for slot in slots)

    first = dict(read_sightings(ingested).filter(first=at(HOUR)).select("host", "gpus").rows())
    pairs = ["amd-ecc", "amd-worn", "amd-sick", "amd-short", "smi-ecc", "smi-remap", "smi-lost", "smi-quiet", "smi-xid"]
    assert first == {host: lineup(host, 0, 1) for host in pairs} | {
        "amd-split": lineup("amd-split", 0),
        "amd-old": "0=0 1=1",
        "smi-due": lineup("smi-due", ""),
        "both": lineup("both", 0),
        "dcgm": "0=GPU-dcgm-0",
    }
    cards = read_inventory_records(ingested).filter(pl.col("host").is_in(["amd-split", "amd-old", "smi-ecc"]))
    assert sorted(cards.select("host", "index", "address", "serial").rows()) == [
        ("amd-split", "0", None, "690000000090"),
        ("smi-ecc", "0", "0000:3b:00", None),
        ("smi-ecc", "1", "0000:3c:00", None),
    ]


def test_telemetry_is_in_one_unit_and_from_the_sensors_that_a_card_has(ingested):
    hour = scan_telemetry(ingested).filter(time=at(2 * HOUR)).collect()
    means = {(host, metric): mean for host, metric, mean in hour.select("host", "metric", "mean").rows()}
    expected = {
        ("amd-worn", "gpu_temp"): 52,
        ("amd-old", "gpu_temp"): 40,
        ("amd-split", "power"): 500,
        ("amd-split", "gpu_util"): 80,
        ("smi-ecc", "sm_clock"): 1980,
        ("smi-ecc", "gpu_util"): 50,
    }
    assert {key: means[key] for key in expected} == pytest.approx(expected)


@pytest.mark.long
def test_polls_find_what_an_ingest_does(url, ingested, store):
    ingest(store, SETTINGS, url=url, start=START, end=at(HOUR))
    for minute in (*range(64, END, 4), END):
        assert poll_sources(store, SETTINGS, url, at(minute))[1] == []
    polled, read = (read_changes(one).filter(pl.col("signal") != "ecc_sbe") for one in (store, ingested))
    assert_frame_equal(polled.drop("since"), read.drop("since"), check_row_order=False)


@pytest.mark.long
def test_victoria_metrics_gives_the_same(ingested, store, tmp_path):
    with victoria_metrics(tmp_path, made_up()) as url:
        ingest(store, SETTINGS, url=url, start=START, end=at(END))
    assert incidents(load_history(store, SETTINGS, at(END))) == INCIDENTS
    assert_frame_equal(*(read_sightings(one).drop("source") for one in (store, ingested)), check_row_order=False)


def test_doctor_names_each_exporter(url):
    found = diagnose(None, SETTINGS, at(END), url)
    assert [one.message for one in found if one.code == "exporter.ok"] == [
        "dcgm-exporter before 4.9.0 reports on 2 hosts.",
        "nvidia_gpu_exporter reports on 6 hosts.",
        "AMD's device-metrics-exporter reports on 6 hosts.",
    ]
    # The others' counters do not make up for those that dcgm-exporter lacks.
    (off,) = (one for one in found if one.code == "error-metrics.off")
    assert any(line.startswith("DCGM_FI_DEV_ECC_DBE_VOL_TOTAL") for line in off.lines)


@pytest.mark.long
def test_init_needs_no_settings_for_a_mixed_fleet(url, hearank, tmp_path):
    out = tmp_path / "hearank.toml"
    said = hearank("init", "--url", url, "--out", out, "--as-of", at(END).isoformat(), "--format", "json")
    found = json.loads(said.stdout)
    assert len(found["exporters"]) == 3
    assert "\nhost_label" not in out.read_text()
    assert {one["host"] for one in found["incidents"]} == {host for host, *_ in INCIDENTS}


@pytest.mark.long
def test_a_site_with_dcgm_alone_is_asked_nothing_of_the_others(store, tmp_path):
    made, asked = Series(), []
    made.add(TEMP, "dcgm", 50, 0, 10)
    made.node("gpu_health", 0, 0, 10, instance="other-program")

    def note(exchange):
        asked.append(unquote(exchange.path))
        exchange.forward()

    with prometheus(tmp_path, made.write(tmp_path / "series.om")) as url, gateway(url, note) as proxy:
        for minute in (8, 9):
            assert poll_sources(store, SETTINGS, proxy.url, at(minute))[1] == []
    assert any("DCGM_EXP_XID_ERRORS_TOTAL" in query for query in asked)
    assert not [query for query in asked if any(word in query for word in ("nvidia_smi", "gpu_id", "gpu_health"))]
