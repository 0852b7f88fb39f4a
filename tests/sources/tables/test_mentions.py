"""Which hosts a ticket's text blames."""

import csv

import pytest

from hearank.sources.inputs import InMemory
from hearank.sources.tables import TableOptions
from hearank.sources.tables.fleet import read_failures
from tests.support.diagnostics import codes

KNOWN = {"gpu010", "gpu011", "gpu012"}
ONLY_THE_FIRST = [
    "gpu010: Xid 79, job moved to gpu011",
    "Job requeued on gpu[011-012] after Xid 79 on gpu010",
    "Moved the failed job to gpu011 because gpu010 is dead",
    "Migrated to node gpu011 from gpu010 (Xid 79)",
    "Xid 79 on gpu010, gpu011 took over",
    "Moved job from gpu010 to gpu011 after Xid 48",
    "Xid 79: migrated the training run off node gpu010 onto node gpu011",
    "Failed over from gpu010 (fell off the bus) to gpu011",
    "gpu010 fell off the bus. gpu011 and gpu012 are fine",
    "gpu010 crashed, failed over to gpu011",
    "gpu010 replaced by gpu011",
    "gpu010: Xid 79 (same as gpu011 last week)",
    "Unlike gpu011, gpu010 hangs",
    "gpu010 has ECC errors, not gpu011",
    "gpu010: bad PSU; use gpu011 instead",
    "gpu010: Xid 79; no errors on gpu011",
    "gpu010 down, gpu011 has no errors",
    "gpu010 -> gpu011 after Xid 79",
    "gpu010: Xid 79. Rebooted gpu010",
    "Job restarted on gpu010 crashed again",
    "gpu010 is fine after a reseat",
    "GPU replacement: gpu010, job moved to gpu011",
    "Jobs moved to gpu011, gpu010 has no power",
]
BOTH = [
    "gpu010 and gpu011 lost power",
    "Xid 79 on gpu010, gpu011",
    "Xid 79 on gpu010, gpu011 after the reboot",
    "gpu010/gpu011",
    "gpu[010-011]: fans failed, jobs moved to gpu012",
    "Xid 79 on gpu010, and later on gpu011 too",
    "gpu010 is down and gpu011 is unreachable",
    "gpu010: riser. gpu011: cable",
    "gpu010: Xid 79, job moved to gpu011 which crashed too",
]
UNCLEAR = ["gpu010 cannot reach gpu011", "gpu010 lost its link to gpu011", "gpu010: Xid 79. Check gpu011"]


@pytest.fixture
def read(tmp_path):
    def run(texts, heading="Summary", **options):
        with (tmp_path / "tickets.csv").open("w", newline="") as file:
            csv.writer(file).writerows(
                [("Created", heading, "gpu"), *(("2025-01-01", *row) for row in zip(texts, texts, strict=True))]
            )
        known = lambda names: {name: name for name in names if name in KNOWN}  # noqa: E731
        return read_failures(tmp_path / "tickets.csv", TableOptions(**options), known).events

    return run


def blamed(events):
    return {text: sorted(set(hosts)) for text, hosts in events.group_by("gpu").agg("host").rows()}


@pytest.mark.parametrize("pattern", [None, r"gpu(?:\d+|\[[\d-]+\])"])
def test_a_host_that_is_named_in_passing_has_not_failed(read, caplog, pattern):
    expected = {text: ["gpu010"] for text in ONLY_THE_FIRST} | {text: ["gpu010", "gpu011"] for text in BOTH}
    assert blamed(read(expected, host_pattern=pattern)) == expected
    assert "import.unclear-hosts" not in codes(caplog)


def test_an_unclear_text_says_so(read, caplog):
    assert blamed(read(UNCLEAR)) == {text: ["gpu010"] for text in UNCLEAR}
    assert codes(caplog) == ["import.unclear-hosts"]
    assert "row 2, 3, 4" in caplog.text.replace(" and", ",")


def test_each_host_has_its_own_xids(read):
    events = read(["gpu010: Xid 79; gpu011: Xid 13", "Xid 48 on gpu010 and Xid 74 on gpu012"])
    assert events.select("host", "xid").rows() == [("gpu010", 79), ("gpu011", 13), ("gpu010", 48), ("gpu012", 74)]


def test_the_spare_is_not_blamed_for_a_host_that_the_inventory_lacks(read, caplog):
    assert read(["gpu999: Xid 79, job moved to gpu011", "gpu012 is down"])["host"].to_list() == ["gpu012"]
    assert "import.rows-skipped" in codes(caplog)


def test_a_remark_in_the_hosts_own_cell(read):
    assert read(["gpu010 (job moved to gpu011)"], "Host")["host"].to_list() == ["gpu010"]


@pytest.mark.parametrize("word", ["Multiple", "various nodes", "all", "localhost"])
def test_a_word_for_no_one_host_leaves_it_to_the_text(word):
    table = InMemory("t.csv", f"host,start,summary\n{word},2025-01-03,n1 fell off the bus\n".encode())

    def hosts(*known):
        found = read_failures(
            table, TableOptions(text_from=["summary"]), lambda words: {n: n for n in words & {*known}}
        )
        return found.events["host"].to_list()

    assert hosts("n1") == ["n1"]
    assert hosts("n1", word) == [word]
