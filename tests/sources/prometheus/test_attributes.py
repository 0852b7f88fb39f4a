"""Drivers, VBIOS and kernels, from the labels of a real Prometheus with no settings."""

import polars as pl
import pytest

from hearank.domain.records import as_service_intervals
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.store.evidence import add_import
from hearank.tasks.ingest import ingest
from tests.support.exporters import amd, smi, smi_info
from tests.support.prometheus import DAY, HOUR, TEMP, Series, at, module_server

END = 5 * HOUR


def made_up():
    series = Series()
    for start, end, driver in ((0, 100, "550.54"), (100, 200, "570.86"), (200, END, "550.54")):
        series.add(TEMP, "back", 50, start, end, DCGM_FI_DRIVER_VERSION=driver, DCGM_FI_DEV_VBIOS_VERSION="96.00.74")
    series.add(TEMP, "renamed", 50, 0, 130, DCGM_FI_DRIVER_VERSION="570.86")
    series.add(TEMP, "renamed", 50, 130, END, DCGM_FI_SYSTEM_DRIVER_VERSION="570.86")
    series.add(TEMP, "bare", 50, 0, END, DCGM_FI_DEV_VBIOS_VERSION="<<<NULL>>>")
    smi(series, "temperature_gpu", "smi", 50, 0, END)
    for start, end, driver in ((0, 130, "535.1"), (130, END, "550.54")):
        smi_info(series, "smi", start, end, driver_version=driver)
        amd(series, "gpu_junction_temperature", "amd", 50, start, end, driver_version=f"6.{driver[1]}")
    for name, start, end, release in (("back.example.com", 0, 70, "5.15.0-99"), ("back", 75, END, "6.8.0-1")):
        series.node("node_uname_info", 1, start, end, instance="10.0.0.1:9100", nodename=name, release=release)
    series.node("node_uname_info", 1, 0, END, instance="10.0.0.2:9100", nodename="login", release="4.18.0")
    return series


url = module_server(made_up)


@pytest.mark.parametrize("spans", [[(0, 5)], [(3, 5), (0, 2), (2, 3)]])
def test_labels_give_each_attribute_a_history_and_swap_no_hardware(url, store, spans):
    settings = Settings(prometheus={"url": url, "telemetry": False})
    for start, end in spans:
        ingest(store, settings, start=at(start * HOUR), end=at(end * HOUR))
    history = load_history(store, settings, at(END))
    assert history.service_intervals.select("host", "in_service_from", "meta.driver").rows() == [
        ("amd", None, "6.5"),
        ("back", None, "550.54"),
        ("bare", None, None),
        ("renamed", None, "570.86"),
        ("smi", None, "550.54"),
    ]
    assert history.spans.filter(host="back").select("start", "meta.driver", "meta.kernel", "meta.vbios").rows() == [
        (None, None, None, None),
        (at(0), "550.54", "5.15.0-99", "96.00.74"),
        (at(120), "570.86", "6.8.0-1", "96.00.74"),
        (at(300), "550.54", "6.8.0-1", "96.00.74"),
    ]
    assert history.service_intervals["meta.vbios"].count() == history.service_intervals["meta.kernel"].count() == 1
    assert history.spans.filter(host="renamed")["start"].to_list() == [None, at(0)]
    assert history.spans.filter(host="smi")["meta.driver"].to_list() == [None, "535.1", "550.54"]
    assert history.failures.is_empty()
    assert history.swaps.is_empty()
    earlier = load_history(store, settings, at(150))
    assert history.until(at(150)).spans.equals(earlier.spans)


def test_a_table_speaks_until_a_label_does_and_its_rollout_installs_no_host(url, store):
    settings = Settings(prometheus={"url": url, "telemetry": False})
    ingest(store, settings, start=at(0), end=at(END))
    rows = {"host": ["renamed", "bare"], "in_service_from": [None, at(3 * DAY)], "meta.driver": ["535.1", "570.86"]}
    add_import(store, "hosts", service_intervals=as_service_intervals(pl.DataFrame(rows)))
    spans = load_history(store, settings, at(4 * DAY)).spans.filter(pl.col("host").is_in(rows["host"]))
    assert spans.select("host", "in_service_from", "start", "meta.driver").rows() == [
        ("bare", at(60), at(60), None),
        ("bare", at(60), at(3 * DAY), "570.86"),
        ("renamed", None, None, "535.1"),
        ("renamed", None, at(0), "570.86"),
    ]
