"""Both ways, on simulated data: a planted precursor is found, and none is found where there is none."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from hearank.core.errors import NotEnoughDataError
from hearank.settings.ranking import TrainingSettings
from hearank.simulation.telemetry import Precursor, simulate_telemetry
from hearank.studies import hybrid, predictability
from hearank.studies.predictability.readings import sample_readings
from hearank.studies.predictability.signals import describe_signals
from hearank.studies.predictability.windows import split_windows
from hearank.studies.question import Question
from tests.support.fleets import day, simulated, simulated_history

# Some hosts are fragile and failures come in bursts. Neither may pass for a warning in telemetry.
FLEET = simulated(hosts=80, days=150, daily_rate=0.025)
LOADED = ("gpu_util", "gpu_temp", "power")


def question(days, precursor=None, metrics=("fb_used", "gpu_temp", "power"), settings=None, **options):
    telemetry = simulate_telemetry(FLEET, days, precursor=precursor).filter(pl.col("metric").is_in(metrics))
    history = replace(simulated_history(FLEET), telemetry=telemetry.lazy())
    return Question(history, settings or TrainingSettings(), **options)


def test_predictability_finds_a_planted_precursor():
    found = predictability.study(question(45, Precursor("gpu_temp")))
    assert found.finding.startswith("Telemetry does give warning")
    assert "gpu_temp changes most" in found.finding
    classifiers = found.tables[0].frame()
    assert classifiers.select(pl.n_unique("classifier", "hours")).row(0) == (5, 4)
    shortest = classifiers.filter(hours=8)
    assert (shortest["timing_auc_low"] > 0.7).all()
    assert (shortest["f1"] > 5 * shortest["f1_by_chance"]).all()
    assert len(found.figure().axes) == 4


def test_predictability_finds_none_where_there_is_none():
    found = predictability.study(question(45))
    assert found.finding.startswith("No warning")
    assert found.finding.endswith("can't be told from chance.")
    assert found.tables[0].frame()["timing_auc"].mean() == pytest.approx(0.5, abs=0.06)


def test_hybrid_finds_a_planted_precursor():
    asked = question(150, Precursor(rise=25, hours=144), LOADED, start=day(50), step_days=4, retrain_days=50)
    found = hybrid.study(replace(asked, ranker="logistic"))
    assert found.finding.endswith('set training.telemetry = "peers".')
    paper, peers = found.tables[1].frame().to_dicts()
    assert 0 < paper["auc_low"] < paper["auc"] < peers["auc"]
    # Whether or not the default ranker's network has seen enough to use the signal, the study must not deny it.
    assert hybrid.study(asked).finding.startswith(
        ("Telemetry holds a signal", "With telemetry against peers the list gains")
    )


def test_hybrid_finds_none_where_there_is_none():
    found = hybrid.study(question(150, None, LOADED, start=day(50), step_days=4, retrain_days=50))
    assert "leave training.telemetry off" in found.finding
    compared, ranked = map(int, re.findall("[0-9]+", found.notes[-1]))
    assert 60 < compared <= ranked


def test_later_windows_share_no_hour_with_earlier_ones_or_with_an_outage():
    readings = sample_readings(question(45))
    learn, test = split_windows(readings, 24)
    assert learn.hour.max() + 24 < test.hour.min() - 23
    for windows in (learn, test):
        for host, hour, failed in zip(windows.host, windows.hour, windows.failed, strict=True):
            assert not readings.down[host, hour - 23 : hour + 1].any()
            assert failed == readings.fails[host, hour + 1 : hour + 25].any()


@pytest.mark.parametrize("marker", ["fb_used", "gpu_util"])
def test_readings_follow_their_past_within_a_workload_but_not_across(marker):
    rows, _ = describe_signals(sample_readings(question(30, metrics=(marker, "pcie_tx", "power", "sm_clock"))))
    signals = {row["metric"]: row for row in rows}
    assert signals["power"]["tau_within"] > 0.7
    assert abs(signals["power"]["tau_across"]) < 0.3
    assert signals["sm_clock"]["snr_db"] > 20 > 0 > signals["pcie_tx"]["snr_db"]


def test_a_constant_metric_and_no_marker_of_workloads_leave_blanks():
    readings = sample_readings(question(30, metrics=("gpu_temp",)))
    constant = replace(readings, values=readings.values * 0 + 1593, spreads=np.zeros_like(readings.spreads))
    (row,), _ = describe_signals(constant)
    assert row == {"metric": "gpu_temp", "tau_within": None, "tau_across": None, "snr_db": None, "kl": 0}
    assert not split_windows(constant, 8)[0].features.any()


def test_too_little_telemetry_is_refused():
    with pytest.raises(NotEnoughDataError, match="needs 21 days of telemetry"):
        predictability.study(question(10))
    with pytest.raises(NotEnoughDataError, match="needs 15 hosts that failed"):
        predictability.study(question(25, settings=TrainingSettings(target=["row_remap"])))
    with pytest.raises(NotEnoughDataError, match="needs 42 days of it"):
        hybrid.study(question(30))
