import polars as pl
import pytest

from hearank.core import SettingsError
from hearank.domain.monitoring import CHANGES, SIGHTINGS
from hearank.history.events.monitored import change_events
from hearank.history.events.policy import judge_events
from hearank.settings.history import IncidentSettings
from tests.history.test_policy import outcomes
from tests.support.events import at, event, events


def check(watch, code, level, start=0, **fields):
    signal = "health_fail" if level == 20 else "health_warn"
    return event(start, source="prometheus", signal=signal, detail=f"Health watch {watch} DCGM_FR_{code}", **fields)


@pytest.mark.parametrize(
    ("watch", "code", "level", "category", "outcome"),
    [
        ("POWER", "CLOCK_THROTTLE_POWER", 10, None, "ignored"),
        ("POWER", "CLOCKS_EVENT_POWER", 10, None, "ignored"),
        ("THERMAL", "CLOCKS_EVENT_THERMAL", 10, None, "warning"),
        ("MEM", "XID_ERROR", 10, None, "application"),
        ("MEM", "UNKNOWN(131)", 10, None, "warning"),
        ("NVLINK", "IMEX_UNHEALTHY", 20, "nvlink", "ignored"),
        ("NVLINK", "FABRIC_PROBE_STATE", 20, "nvlink", "warning"),
        ("NVLINK", "NVLINK_SYMBOL_BER_THRESHOLD", 20, "nvlink", "nvlink"),
        ("DRIVER", "GPU_RECOVERY_RESET", 20, None, "other"),
        ("", "IMEX_UNHEALTHY", 20, None, "ignored"),
    ],
)
def test_a_check_is_judged_by_its_code_or_else_its_level(watch, code, level, category, outcome):
    assert outcomes(check(watch, code, level, category=category)) == [outcome]


@pytest.mark.parametrize(
    ("beside", "outcome"),
    [
        (event(-60, xid=94), "ignored"),
        (event(30, xid=48, source="prometheus"), "ignored"),
        (event(-60, xid=45), "other"),
        (event(-7200, xid=94), "other"),
        (event(600, xid=94), "other"),
        (event(-60, xid=94, host="b"), "other"),
    ],
)
def test_a_check_that_an_xid_failed_is_left_to_that_xid(beside, outcome):
    assert outcomes(check("ALL", "XID_ERROR", 20), beside)[0] == outcome


def test_a_site_lists_codes_of_its_own(tmp_path):
    path = tmp_path / "policy.toml"
    path.write_text('[health_codes]\nDCGM_FR_NVLINK_DOWN = "warning"\nimex_unhealthy = "gsp"')
    rows = [
        check("NVLINK", code, 20, category="nvlink") for code in ("NVLINK_DOWN", "IMEX_UNHEALTHY", "FIELD_VIOLATION")
    ]
    assert outcomes(*rows, policy=path) == ["warning", "gsp", "warning"]
    path.write_text('[health_codes]\nNVLINK_DOWN = "warnings"')
    with pytest.raises(SettingsError, match="Did you mean 'warning'"):
        outcomes(policy=path)


def test_a_check_that_was_stored_without_its_code_in_the_reading_is_not_doubled():
    row = dict.fromkeys(CHANGES) | {"signal": "health_fail", "xid": 0, "host": "a", "gpu": "GPU-1", "value": 20.0}
    row |= {"time": at(0), "since": at(-60), "dated": True, "detail": "Health watch MEM DCGM_FR_FAULTY_MEMORY"}
    readings = ["DCGM_EXP_GPU_HEALTH_STATUS MEM", "DCGM_EXP_GPU_HEALTH_STATUS MEM DCGM_FR_FAULTY_MEMORY"]
    changes = pl.DataFrame([row | {"reading": reading} for reading in readings], schema=CHANGES)
    assert change_events(changes, SIGHTINGS.to_frame()).height == 1


def test_the_outcomes_of_a_sites_series_are_applied_and_checked():
    rows = events(event(signal="series:disk"), event(signal="series:dropped"))
    judged = judge_events(rows, IncidentSettings(), {"series:disk": "other"})
    assert judged["verdict"].to_list() == ["failure", "unknown"]
    with pytest.raises(SettingsError, match=r"prometheus.series.*Did you mean 'warning'"):
        judge_events(rows, IncidentSettings(), {"series:disk": "warnings"})
