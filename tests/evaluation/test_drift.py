from dataclasses import replace

import polars as pl

from hearank.domain.observation import OBSERVED
from hearank.evaluation.drift import calibration_drift, feature_drift, fleet_profile
from tests.support.fleets import day, failure, history_of, interval
from tests.support.lists import make_list

SERVICE_INTERVALS = [interval(f"h{number}", model="A100") for number in range(100)]
STEADY = [failure(f"h{number % 100}", number + 0.5) for number in range(120)]
STORM = [failure(f"h{number}", 104 + number / 40) for number in range(40)]


def drift(service_intervals, failures, observed=()):
    history = replace(history_of(service_intervals, failures), observed=pl.DataFrame(observed, OBSERVED, orient="row"))
    return feature_drift(fleet_profile(history.until(day(100))), history.until(day(107)))


def test_a_steady_fleet_has_not_drifted():
    assert drift(SERVICE_INTERVALS, STEADY) == []


def test_a_record_of_a_few_days_does_not_drift_as_it_fills():
    history = history_of(SERVICE_INTERVALS, [failure(f"h{number}", 94 + number / 5) for number in range(100)])
    profile = fleet_profile(history.until(day(100)))
    assert [feature_drift(profile, history.until(day(now))) for now in (100, 103, 110)] == [[], [], []]


def test_a_storm_is_drift():
    assert drift(SERVICE_INTERVALS, STEADY + STORM) == [
        "Incidents have become more frequent: 47 in the last 7 days, where about 7 were usual "
        "when the model was trained."
    ]


def test_a_new_gpu_model_is_drift():
    (finding,) = drift(
        [*SERVICE_INTERVALS, *(interval(f"n{number}", 103, model="B200") for number in range(25))], STEADY
    )
    assert "20% of hosts have a `model` that no host had when the model was trained, such as B200" in finding


def test_a_list_that_expected_too_little_is_drift():
    past = make_list({f"h{number}": 0.07 for number in range(100)}, as_of=day(100))
    assert calibration_drift(past, history_of(SERVICE_INTERVALS, STEADY), []) == []
    (finding,) = calibration_drift(past, history_of(SERVICE_INTERVALS, STEADY + STORM), [])
    assert "expected 7 hosts to fail, and 40 did" in finding
    assert finding.startswith("The probabilities have been too low: ")


def test_a_lull_is_said_to_be_one_unless_the_export_may_have_ended():
    busy = [failure(f"h{number % 100}", number / 4) for number in range(400)]
    assert drift(SERVICE_INTERVALS, busy) == []
    (finding,) = drift(SERVICE_INTERVALS, busy, [("import 1", None, day(0), day(107), False)])
    assert finding.startswith("Incidents have become less frequent: 0 in the last 7 days, where about 28 were usual")
