"""Each exporter's series come out in one unit and with one set of labels, against a real Prometheus."""

from datetime import timedelta

import pytest

from hearank.settings import Settings
from hearank.sources.prometheus.client import Client
from hearank.sources.prometheus.exporters import Signal
from hearank.sources.prometheus.scope import Scope, ranged
from hearank.sources.prometheus.signals import held_back, reading
from tests.support.exporters import amd, smi, smi_info
from tests.support.prometheus import Series, at, module_server

END, FIVE = 20, timedelta(minutes=5)


def made_up():
    series = Series()
    series.add("DCGM_FI_DEV_SM_CLOCK", "old", 1400, 0, END, gpu=2)
    series.add("DCGM_FI_DEV_GPU_UTIL", "old", 90, 0, END, gpu=2)
    series.add("DCGM_FI_DEV_THERMAL_VIOLATION", "old", [30e9 * minute for minute in range(END)], 0, END, gpu=2)
    for host, util, mask in (("new", 0.9, 0x44), ("percent", 90, 0x84)):
        series.add("DCGM_FI_DEV_SM_CLOCK_HERTZ", host, 1.4e9, 0, END, gpu=2)
        series.add("DCGM_FI_DEV_GPU_UTIL_RATIO", host, util, 0, END, gpu=2)
        series.add("DCGM_FI_DEV_CLOCKS_EVENT_REASONS", host, mask, 0, END, gpu=2)
    smi_info(series, "smi", 0, END, 2)
    for metric, value in (("clocks_current_sm_clock_hz", 1.4e9), ("utilization_gpu_ratio", 0.9)):
        smi(series, metric, "smi", value, 0, END, 2)
    smi(series, "clocks_throttle_reasons_active", "smi", 0x20, 0, END, 2)
    for host, prefix, kind in (("amd", "", "system"), ("prefixed", "amd_", "GPU_CLOCK_TYPE_SYSTEM")):
        for index, (which, clock) in enumerate([(kind, 1400), (kind, 132), ("memory", 1900)]):
            amd(series, "gpu_clock", host, clock, 0, END, 2, prefix, clock_type=which, clock_index=index)
        amd(series, "gpu_gfx_activity", host, 90, 0, END, 2, prefix)
        amd(series, "gpu_gfx_activity", host, 0, 0, END, 3, prefix, gpu_partition_id=1)
    amd(series, "gpu_violation_socket_thermal_residency_accumulated", "amd", 0, 0, END, 2)
    amd(series, "gpu_violation_hbm_thermal_residency_accumulated", "amd", [15e3 * m for m in range(END)], 0, END, 2)
    series.node("gpu_clock", 300, 0, END, instance="other", clock_type="system")  # another program's
    return series


url = module_server(made_up)


@pytest.fixture
def scope(url):
    with Client(Settings(prometheus={"url": url}).prometheus.resolve()[0]) as client:
        yield Scope(client, (at(0), at(END)))


def mean(metric):
    return ranged("avg", metric, FIVE)


@pytest.mark.parametrize(("signal", "value"), [(Signal.SM_CLOCK, 1400), (Signal.GPU_UTIL, 90)])
def test_a_signal_has_one_unit_and_one_series_a_card(scope, signal, value):
    found = scope.at(reading(scope, signal, mean), at(END)).sort("host")
    hosts = ["amd", "new", "old", "percent", "prefixed", "smi"]
    assert found.select("host", "index", "value").rows() == [(host, "2", pytest.approx(value)) for host in hosts]


def test_signals_match_card_by_card_and_models_span_exporters(scope):
    clock, load = reading(scope, Signal.SM_CLOCK, mean), reading(scope, Signal.GPU_UTIL, mean)
    assert sorted(scope.at(f"count by {scope.by_model} ({clock} * {load})", at(END))["value"]) == [2, 4]
    assert reading(scope, Signal.PCIE_WIDTH, mean) is None


def test_counters_and_masks_both_give_the_share_of_time_that_was_throttled(scope):
    heat = scope.at(held_back(scope, Signal.HELD_BY_HEAT, FIVE), at(END - 1))
    assert dict(heat.select("host", "value").rows()) == pytest.approx(
        {"old": 0.5, "new": 1, "percent": 0, "smi": 1, "amd": 0.25}
    )
