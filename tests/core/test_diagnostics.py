import json
import logging
import pickle
import re
from unittest.mock import Mock

import pytest

from hearank.core import Diagnostic, Subject, report, warn
from hearank.core.diagnostics import Repeats, diagnostic_keys, read_diagnostics
from tests.support.diagnostics import codes
from tests.support.needs import ROOT

QUIET = Diagnostic("record.quiet", "warning", Subject("hosts", "a", "b"), "2 hosts are quiet.", "Check them.")


def test_a_report_is_logged_at_its_severity_with_its_code(caplog):
    caplog.set_level(logging.INFO)
    report(QUIET, Diagnostic("store.ok", "ok", Subject("store"), "Fine."))
    warn("store.damaged", Subject("store"), "100% of it.")
    assert codes(caplog) == ["record.quiet", "store.damaged"]
    assert caplog.messages[0] == "2 hosts are quiet. Check them. [record.quiet]"
    assert (caplog.records[0].diagnostic, caplog.records[0].levelname) == (QUIET, "WARNING")


def test_a_repeat_is_dropped_for_an_hour(monkeypatch):
    repeats, record = Repeats(lambda one: one), logging.makeLogRecord({"diagnostic": QUIET})
    monkeypatch.setattr("hearank.core.diagnostics.time", Mock(monotonic=Mock(side_effect=[0, 0, 3599, 3600])))
    assert [repeats.filter(record) for _ in range(4)] == [True, False, False, True]


def test_one_about_hosts_concerns_only_those():
    assert QUIET.concerns(["z", "b"])
    assert not QUIET.concerns(["z"])
    assert Diagnostic("model.untrained", "warning", Subject("model", "prior"), "Untrained.").concerns(["z"])


def test_it_comes_back_from_json_and_from_another_process():
    assert read_diagnostics(json.loads(json.dumps(diagnostic_keys([QUIET])))) == (QUIET,)
    assert pickle.loads(pickle.dumps(QUIET)) == QUIET


def test_its_json_stays_small_however_many_hosts_it_is_about():
    document = Diagnostic("a.b", "warning", Subject("hosts", *map(str, range(100_000))), "Many.").document()
    assert document["subject"]["count"] == 100_000
    assert len(json.dumps(document)) < 500


def test_no_test_can_pass_on_the_absence_of_a_code_that_does_not_exist():
    with pytest.raises(AssertionError, match="No diagnostic has"):
        assert "no.such-code" not in codes([QUIET])


def test_no_warning_is_logged_without_a_code():
    bare = re.compile(r"\b(log|logging|getLogger\(\w*\))\.(warning|error|exception)\b")
    assert [path.name for path in (ROOT / "hearank").rglob("*.py") if bare.search(path.read_text())] == []
