import pytest

from hearank.core.errors import SettingsError
from hearank.history.events.policy import judge_events
from hearank.settings.history import IncidentSettings
from tests.support.events import event, events


def outcomes(*rows, policy=None):
    judged = judge_events(events(*rows), IncidentSettings(policy=policy))
    return [row["category"] if row["verdict"] == "failure" else row["verdict"] for row in judged.to_dicts()]


def drain(reason, start=0, end=None, **fields):
    return event(start, end, source="slurm", signal="slurm_reason", detail=reason, **fields)


@pytest.fixture
def policy(tmp_path):
    def write(text):
        (tmp_path / "policy.toml").write_text(text)
        return tmp_path / "policy.toml"

    return write


@pytest.mark.parametrize(
    ("outcome", "xids"),
    {
        "dbe": [48, 95, 140],
        "gpu_lost": [79, 143, 167],
        "gsp": [119, 120],
        "row_remap": [64],
        "nvlink": [74, 136],
        "other": [46, 62, 158, 169, 173, 175],
        "warning": [63, 92, 94, 144, 150, 176],
        "application": [13, 31, 43, 45, 68],
        "ignored": [154],
        "unknown": [1, 999, None],
    }.items(),
)
def test_default_xids(outcome, xids):
    assert outcomes(*(event(xid=xid) for xid in xids)) == [outcome] * len(xids)


def test_link_errors_count_only_when_fatal():
    xids = [event(xid=149, fatal=fatal) for fatal in (True, False)]
    sxids = [event(signal="sxid", xid=code, fatal=fatal) for code, fatal in [(20034, True), (48, False), (23001, None)]]
    assert outcomes(*xids, *sxids) == ["nvlink", "warning", "nvlink", "warning", "nvlink"]


def test_a_switch_that_shuts_down_or_halts_need_not_say_fatal():
    assert outcomes(*(event(signal="sxid", xid=code) for code in (10006, 26006))) == ["nvlink"] * 2


def test_a_table_row_counts_unless_its_xid_is_excluded():
    rows = [event(signal="reported", xid=xid) for xid in (None, 999, 79, 145, 13, 63, 154)]
    assert outcomes(*rows) == ["other", "other", "gpu_lost", "nvlink", "application", "warning", "ignored"]
    assert outcomes(event(signal="reported", xid=79, category="warning")) == ["warning"]


def test_signals_from_metrics():
    signals = ["ecc_dbe", "row_remap_failure", "health_fail", "ecc_sbe", "health_warn", "gpu_missing", "new"]
    expected = ["dbe", "row_remap", "other", "warning", "warning", "warning", "unknown"]
    assert outcomes(*(event(signal=signal) for signal in signals)) == expected
    assert outcomes(event(signal="health_fail", category="nvlink")) == ["nvlink"]


def test_undated_evidence_is_never_a_failure():
    assert outcomes(event(xid=48, dated=False), event(signal="ecc_dbe", dated=False)) == ["undated"] * 2


@pytest.mark.parametrize(
    ("reason", "xid", "outcome"),
    [
        ("Xid 79: fell off", 79, "gpu_lost"),
        ("xid 13", 13, "application"),
        ("Xid 999", 999, "other"),
        ("Planned firmware fix for Xid 119", 119, "ignored"),
        ("MAINTENANCE", None, "ignored"),
        ("NVLink firmware update", None, "ignored"),
        ("OS reimage", None, "ignored"),
        ("ECC errors, swap scheduled", None, "dbe"),
        ("Reboot ASAP", None, "ignored"),
        ("ECC", None, "dbe"),
        ("gres/gpu count reported lower than configured (7 < 8)", None, "gpu_lost"),
        ("Node unexpectedly rebooted", None, "other"),
        ("unplanned outage", None, "other"),
        (None, None, "warning"),
    ],
)
def test_slurm_reasons(reason, xid, outcome):
    assert outcomes(drain(reason, xid=xid)) == [outcome]


def test_an_edited_reason_does_not_end_a_failure():
    rows = [drain("maintenance", 20, 30), drain("upgrade", 0, 10), drain("ECC", 10, 20), drain("maintenance", 40, 50)]
    assert outcomes(*rows, drain("upgrade", 20, host="b")) == ["dbe", "ignored", "dbe", "ignored", "ignored"]


def test_a_site_overrides_only_what_it_names(policy):
    path = policy(
        'categories = ["fan"]\nonly_if_fatal = []\n[xids]\n94 = "dbe"\n119 = "ignored"\n'
        '[signals]\ngpu_missing = "gpu_lost"\n[[slurm_reasons]]\npattern = "fan"\noutcome = "fan"'
    )
    rows = [*(event(xid=xid) for xid in (94, 119, 145, 48)), event(signal="gpu_missing"), drain("Fan upgrade")]
    assert outcomes(*rows, policy=path) == ["dbe", "ignored", "nvlink", "dbe", "gpu_lost", "fan"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[xids]\n94 = "warnings"', "Did you mean 'warning'"),
        ('[xids]\nninety = "dbe"', "xids.ninety"),
        ('[xids]\n99999999999999999999 = "dbe"', "xids.9999"),
        ('[xid]\n94 = "dbe"', "Did you mean 'xids'"),
        ('[signals]\necc = "dbe"', "unknown signal 'ecc'"),
        ('[[slurm_reasons]]\npattern = "("\noutcome = "dbe"', "not a regular expression"),
        ('[[messages]]\ncontains = "nvme"\noutcome = "warnings"', "Did you mean 'warning'"),
        ('[[messages]]\npattern = "nvme"\noutcome = "warning"', "'messages.0.contains' is required"),
        ('[[messages]]\ncontains = ""\noutcome = "warning"', "at least 3 characters"),
    ],
)
def test_mistakes_in_a_policy_are_named(policy, text, message):
    with pytest.raises(SettingsError, match=message):
        outcomes(policy=policy(text))


def test_no_events():
    assert outcomes() == []
