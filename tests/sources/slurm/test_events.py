import contextlib
from datetime import UTC, datetime

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hearank.core.errors import InputError
from hearank.sources.slurm.events import parse_slurm_events, read_slurm_events
from tests.support.diagnostics import codes

REASON = "Xid 79: GPU has fallen off the bus | ticket=42"
START, END = datetime(2026, 3, 4, 5, 0, tzinfo=UTC), datetime(2026, 3, 4, 6, 0, tzinfo=UTC)
DEFAULT = (
    "Cluster|NodeName|TimeStart|TimeEnd|State|Reason|User\n"
    "test||2026-03-04T01:00:00|Unknown||Cluster Registered TRES|\n"
    f"test|gpu03|2026-03-04T06:00:00|2026-03-04T07:00:00|DRAIN|{REASON}|root(0)\n"
    "test|gpu05|2026-03-04T06:00:00|Unknown|DOWN*|ECC|root(0)\n"
)
ADVISED = (
    "NodeName|TimeStart|TimeEnd|State|User|Reason\n"
    f"gpu03|1772600400|1772604000|DRAIN|root(0)|{REASON}\n"
    "gpu05|1772600400|Unknown|DOWN|root(0)|ECC\n"
)


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "events").write_text(text)
        return read_slurm_events(tmp_path / "events", "Europe/Berlin")

    return read


@pytest.mark.parametrize("text", [DEFAULT, ADVISED])
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("line_end", ["\n", "|\n", "\r\n\r\n"])
def test_with_or_without_header_and_closing_pipes(read, text, header, line_end):
    events = read(line_end.join(text.splitlines()[0 if header else 1 :]) + line_end)
    assert events.select("host", "start", "end", "open", "xid", "detail").rows() == [
        ("gpu03", START, END, False, 79, REASON),
        ("gpu05", START, None, True, None, "ECC"),
    ]


@pytest.mark.parametrize("text", [DEFAULT, ADVISED])
@pytest.mark.parametrize("line_end", ["\n", "|\n"])
def test_a_reason_may_have_several_lines_and_the_output_a_banner(read, text, line_end):
    broken = text.replace("\n", line_end).replace("ticket=42", "ticket=42\nask | Kim\nor Lee")
    events = read(f"Welcome to login1\nBack up | your data\n{broken}Connection to login1 closed.\n")
    assert events.select("host", "detail").rows() == [("gpu03", f"{REASON} ask | Kim or Lee"), ("gpu05", "ECC")]


def test_the_maintenance_state_is_kept_apart(read):
    assert read(ADVISED.replace("DOWN", "MAINT"))["signal"].to_list() == ["slurm_reason", "slurm_maintenance"]


def test_after_a_spreadsheet(read):
    assert read(ADVISED + "|||||\n# the end\n").equals(read(ADVISED))
    saved = "Node events\n" + ADVISED.replace("|", ";").replace(" ; ", " | ")
    assert read(saved).equals(read(ADVISED))


def test_saved_as_a_workbook(read, tmp_path, caplog):
    book = openpyxl.Workbook()
    for line in ADVISED.splitlines():
        book.active.append(line.split("|", 5))
    book.save(tmp_path / "events.xlsx")
    assert read_slurm_events(tmp_path / "events.xlsx").equals(read(ADVISED))
    assert "import.not-utf8" not in codes(caplog)


def test_lined_up_for_people(read):
    text = """\
NodeName  TimeStart    TimeEnd  State       Reason
-------- ---------- ---------- ------ ------------
gpu05    1772600400    Unknown   DOWN   ECC errors
"""
    assert read(text).select("host", "start", "detail").rows() == [("gpu05", START, "ECC errors")]
    with pytest.raises(InputError, match=r"row 3, column 'Reason'.*cut short"):
        read(text.replace("  ECC errors", "maintenance+"))


def test_no_events(read):
    assert read("").is_empty()
    assert read(ADVISED.splitlines()[0]).is_empty()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("   Cluster        NodeName           TimeStart\n---------- -------\n", "sacctmgr -P show event"),
        (ADVISED + "gpu06|1772600400\n", "row 4 has too few columns"),
        (ADVISED.replace("1772604000", "Ystday 07:00"), "row 2, column 'TimeEnd'"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([DEFAULT, ADVISED]), st.integers(0, 250), st.integers(0, 60), st.text("|\n 09-:Té\0", max_size=6)
)
def test_damaged_output_gives_events_or_a_clear_error(read, text, position, length, inserted):
    with contextlib.suppress(InputError):
        events = read(text[:position] + inserted + text[position + length :])
        assert events.select("host", "start").null_count().row(0) == (0, 0)


def test_an_export_without_reasons_does_not_take_its_users_for_them():
    content = b"NodeName|TimeStart|TimeEnd|State|User\nn1|1767600600|1767607800|DRAIN|root(0)\n"
    with pytest.raises(InputError, match=r"Use: .*User,Reason"):
        parse_slurm_events(content, "events.txt")


def test_neither_a_placeholder_nor_a_range_is_a_nodes_name(read):
    text = ADVISED.replace("gpu03", "(null)")
    assert read(text.replace("gpu05", "gpu[05-06]"))["host"].to_list() == ["gpu05", "gpu06"]
    with pytest.raises(InputError, match=r"column 'NodeName'.*over the limit"):
        read(text.replace("gpu05", "gpu[000000-999999]"))
