"""A host that joins an inventory with no start gets no credit for years in which it was not there."""

from datetime import UTC, datetime

import pytest

from hearank.core import DAY, HOUR
from tests.support.diagnostics import codes
from tests.support.importing import DATED, FROM, UNDATED

TODAY = datetime(2025, 3, 10, 12, tzinfo=UTC)


@pytest.fixture
def send_at(send, monkeypatch):
    def sent(time, *arguments):
        for module in ("hearank.store.evidence", "hearank.edits.newcomers"):
            monkeypatch.setattr(f"{module}.now", lambda: time)
        return send(*arguments)

    return sent


@pytest.mark.parametrize(
    ("first", "ago", "start"), [(DATED, HOUR, "03-10"), (UNDATED, 2 * DAY, "03-10"), (UNDATED, HOUR, "")]
)
def test_newcomers_start_at_their_import(send_at, service_intervals, first, ago, start):
    send_at(TODAY - ago, "hosts", first)
    before, table = service_intervals(), "host,rack A.example.com,1 d,2"
    assert ("import.newcomers-dated" in codes(send_at(TODAY, "hosts", table))) == bool(start)
    assert "Nothing changed" in send_at(TODAY + 3 * DAY, "hosts", table).stdout
    assert service_intervals() == f"{before} d,{start},,2"


def test_a_newcomer_keeps_its_failures_and_can_be_given_its_true_start(send_at, service_intervals):
    send_at(TODAY, "hosts", DATED)
    send_at(TODAY, "failures", "host,start D.example.com,2025-02-01")
    send_at(TODAY, "hosts", "host d e")
    assert service_intervals().endswith(" d,02-01,, e,03-10,,")
    send_at(TODAY, "hosts", f"{FROM} d,2025-01-01 e,2025-01-01")
    assert service_intervals().endswith("c,06-01,,1 d,01-01,, e,01-01,,")
