import pytest

from hearank.core.errors import InputError
from hearank.impact import TimeSpent, from_phases
from hearank.sources.tables import TableOptions
from hearank.sources.tables.job_records import read_phases, read_series


@pytest.fixture
def file_of(tmp_path):
    def write(text):
        (tmp_path / "job.csv").write_text(text)
        return tmp_path / "job.csv"

    return write


@pytest.mark.parametrize(
    "text",
    [
        "phase,duration,speed\nslow_recovery,10s,0.5\nhealthy,9m,\nsaving,18s,\nrolled_back,12s,1\nrepair,20s,\n",
        "Stage;Seconds;Speed\nWarm-up;10;50%\nTraining;540,0;\nCheckpoint;18;\nRolled back;12;\nRestart;20;\n",
        "phase,duration,speed\nwarmup,0:00:10,.5\ntrain,0:09:00,\nsave,0:00:18,\nlost,0:00:12,\ndown,0:00:20,\n",
    ],
)
def test_phases_as_people_write_them(file_of, text):
    spent = from_phases(read_phases(file_of(text), TableOptions()))
    assert spent == TimeSpent(useful=545, slow_recovery=5, saving=18, rolled_back=12, repair=20)


def test_time_between_dated_phases_is_not_useful(file_of):
    text = "phase,start,end\nrepair,2025-01-01 02:00,2025-01-01 03:00\nhealthy,2025-01-01 00:00,2025-01-01 01:30\n"
    assert from_phases(read_phases(file_of(text), TableOptions())) == TimeSpent(5400, repair=3600, stalled=1800)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("phase,duration\n", "no rows"),
        ("phase,speed\nhealthy,1\n", "needs a `duration`"),
        ("phase,duration\nhealthy,1h\nlunch,1h\n", "row 3.*'lunch' is not a phase"),
        ("phase,duration\nhealthy,90\n", "row 2.*head the column `seconds`"),
        ("phase,duration\nhealthy,-1h\n", "'-1h' is not a duration"),
        ("phase,duration\nhealthy,\n", "an empty cell is not a duration"),
        ("phase,seconds\nhealthy,-5\n", "zero or more"),
        ("phase,duration\ndegraded,1h\n", "needs a `speed`"),
        ("phase,duration,speed\ndegraded,1h,40\n", "0 to 1, or a percentage"),
        ("phase,start,end\nhealthy,2025-01-02,2025-01-01\n", "at or after the start"),
        (
            "phase,start,end\nhealthy,2025-01-01,2025-01-03\nsaving,2025-01-02,2025-01-04\n",
            "row 3.*one phase at a time",
        ),
    ],
)
def test_bad_phases_are_refused(file_of, text, message):
    with pytest.raises(InputError, match=message):
        read_phases(file_of(text), TableOptions())


def test_a_series_is_sorted_and_rid_of_blanks(file_of):
    text = "elapsed,global_step\n30,9\n0,1\n15,\n30,10\n"
    assert read_series(file_of(text), "step", TableOptions()).rows() == [(0, 1), (30, 10)]


def test_a_tensorboard_export_serves_for_steps_and_for_throughput(file_of):
    path = file_of("Wall time,Step,Value\n1735689600.5,10,900\n1735689660.5,20,950\n")
    assert read_series(path, "step", TableOptions()).rows() == [(1735689600.5, 10), (1735689660.5, 20)]
    assert read_series(path, "throughput", TableOptions())["value"].to_list() == [900, 950]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step,loss\n1,2\n", "needs a `time`"),
        ("elapsed;step\n0;900\n5;1.100\n", "row 3.*not a whole number"),
        ("elapsed,step\n0,1\n", "two or more times"),
        ("elapsed,step\n0,1\n,2\n", "row 3.*no time"),
        ("elapsed,step\n0,1\n5,-2\n", "row 3.*is not from 0"),
    ],
)
def test_bad_series_are_refused(file_of, text, message):
    with pytest.raises(InputError, match=message):
        read_series(file_of(text), "step", TableOptions())
