import os
import pkgutil
import pty
import re
import subprocess
import sys
import termios

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearank.cli import GROUPS, commands
from hearank.cli.layout import Column, fit, table_lines, width_of, wrap
from hearank.store import Store
from hearank.store.lists import save_list
from tests.support.lists import make_list

WORDS = st.text("ab-9漢", min_size=1, max_size=12)
PROSE = st.lists(WORDS, max_size=20).map(" ".join)
REASON = "4 incidents in 30 days, last 8.4 days ago (row_remap); lot-01 fails at 1.7x the usual rate; rack r13 at 2x"


@st.composite
def tables(draw):
    rows = draw(st.integers(1, 3))
    kinds = draw(st.lists(st.sampled_from([WORDS, PROSE, st.text("x", max_size=130)]), min_size=1, max_size=9))
    cells = [draw(st.lists(kind, min_size=rows, max_size=rows)) for kind in kinds]
    return [Column(f"{draw(WORDS)} h", column, draw(st.booleans())) for column in cells]


@given(tables(), st.integers(20, 130))
def test_any_table_fits_any_terminal_and_loses_nothing(columns, width):
    lines = list(table_lines(columns, width, "="))
    assert max(map(width_of, lines)) <= width
    for letter in "x漢":
        assert "".join(lines).count(letter) >= sum(cell.count(letter) for column in columns for cell in column.cells)


@given(PROSE, st.integers(24, 60))
def test_prose_is_wrapped_between_words(text, width):
    assert " ".join(wrap(text, width)) == text


def test_a_hostlist_in_a_note_stays_whole(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    hosts = "gpu-[01,03,05,07,09,11,13]"
    assert fit(f"Hosts: {hosts} and no more.", sys.stdout).splitlines() == ["Hosts:", hosts, "and no more."]


def test_what_has_no_room_goes_under_its_row_and_names_stay_whole():
    gpu = "GPU-" + "0" * 36
    columns = [Column("gpu", [gpu] * 2), Column("slot", [""] * 2), Column("why", [REASON, ""]), Column("host", "ab")]
    lines = list(table_lines(columns, 60, "-"))
    assert [line.split() for line in lines if "GPU" in line] == [[gpu, "a"], [gpu, "b"]]
    assert " ".join(" ".join(lines[3:-1]).split()) == f"why: {REASON}"


def test_figures_that_have_no_room_get_a_second_table():
    columns = [Column("ranker", ["a", "b"]), *(Column(f"metric{n}", [f"{n}.1", f"{n}.2"], True) for n in range(4))]
    second = list(table_lines(columns, 34, "-"))[5:]
    assert [line.split() for line in second if "-" not in line] == [["ranker", "metric3"], ["a", "3.1"], ["b", "3.2"]]


@pytest.fixture
def long_list(store):
    risks = make_list({f"gpu-{number:04}": number / 1000 for number in range(300)})
    risks.hosts.replace_column(3, risks.hosts["reason"].str.replace("made up", REASON))
    save_list(store, risks)


@pytest.mark.usefixtures("long_list")
def test_in_a_pipe_a_row_is_one_line_unless_columns_is_set(hearank, monkeypatch):
    assert hearank("top", "--percent", 100).stdout.count(REASON) == 300
    monkeypatch.setenv("COLUMNS", "60")
    lines = hearank("top", "--percent", 100).output.splitlines()
    assert max(map(len, lines)) == 60
    assert sum("gpu-" in line for line in lines) == 300


@pytest.mark.usefixtures("long_list")
def test_a_table_fits_a_real_terminal(store):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 72))
    command = [sys.executable, "-m", "hearank", "top", "-n", "2", "--store", store.path]
    subprocess.run(command, stdout=theirs, check=True)
    shown = re.sub(r"\x1b\[\d+m", "", os.read(ours, 4096).decode())
    os.close(ours)
    os.close(theirs)
    assert max(map(len, shown.splitlines())) == 72


def test_doctor_is_wrapped_in_a_pipe_too_but_cuts_no_path(hearank, tmp_path):
    assert max(map(len, hearank("doctor").stdout.splitlines())) == 100
    store = Store.open(tmp_path / ("long" * 30), create=True)
    assert str(store.path) in hearank("doctor", "--store", store.path).stdout


def test_help_has_every_command_once_with_daily_work_first(hearank):
    shown = hearank("--help").stdout
    names = re.findall(r"^  ([a-z]+)  ", shown, re.MULTILINE)
    assert sorted(names) == sorted(module.name.rstrip("_") for module in pkgutil.iter_modules(commands.__path__))
    assert names.index("top") < names.index("init") < names.index("study")
    assert re.findall(r"^(\S.*):$", shown, re.MULTILINE) == ["Options", *GROUPS]
