"""Risk follows the card, from tables to lists and explanations."""

import json
import re
from datetime import timedelta

import polars as pl
import pytest

from hearank import Workspace
from hearank.core import Subject, now
from hearank.history.cards.ledger import blamed_incidents
from hearank.history.diagnostics.caveats import card_caveats
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.corrections import add_correction
from tests.support.cards import Fleet, card
from tests.support.fleets import day

BAD, TODAY = card("h0", 3), day(200)


def risks(workspace, at=TODAY):
    return dict(workspace.rank(at).hosts.select("host", "probability").rows())


@pytest.fixture
def moved(tmp_path, store, once):
    fleet = Fleet()
    fleet.fail("h0", 3, 170, 180, 190)
    fleet.put(card("h0", 3, 1), "h0", 3, 195)
    fleet.put(BAD, "h1", 5, 196)
    once("moved", store, lambda: fleet.store_in(tmp_path).train(day(194)))
    return Workspace(store.path)


def test_a_card_that_failed_three_times_takes_its_risk_to_its_new_host(moved, hearank):
    before, after = moved.rank(day(194)), moved.rank(TODAY)
    assert "h0" in before.top(5)["host"]
    assert "h1" not in before.top(20)["host"]
    assert "h1" in after.top(5)["host"]
    assert "h0" not in after.top(40)["host"]
    assert (
        "3 incidents, last 10 days ago (dbe), on a GPU from another host" in after.hosts.filter(host="h1")["reason"][0]
    )

    old, new = (hearank("explain", host, "--as-of", TODAY.date()).stdout for host in ("h0", "h1"))
    assert f"card {BAD} in slot 3 left for h1, and took away 3 incidents" in old
    assert f"card {BAD} in slot 5 came from h0, and brought 3 incidents" in new
    assert f"The suspect is card {BAD} in slot 5" in new
    assert "suspect" not in old


@pytest.mark.parametrize(
    ("ranker", "renewed"), [("prior", [3]), pytest.param("default", range(8), marks=pytest.mark.long)]
)
def test_a_bad_card_leaves_none_of_its_risk_to_its_old_rack(tmp_path, ranker, renewed):
    fleet = Fleet(hosts=64, background=20)  # with fewer, one host never speaks for its rack
    fleet.fail("h0", 3, *range(20, 124, 4))
    for slot in renewed:
        fleet.put(card("h0", slot, 1), "h0", slot, 195)
    fleet.put(BAD, "h1", 5, 196)
    workspace = fleet.store_in(tmp_path, rack=pl.format("r{}", pl.int_range(64) % 4))
    workspace.train(day(194), ranker=ranker)
    before, after = (workspace.rank(at).hosts for at in (day(194), TODAY))
    assert "rack r0 fails at" in before.filter(host="h4")["reason"].item()
    assert not after["reason"].str.contains("rack r0").any()
    clean = after.filter(incidents=0).row(0, named=True)
    assert clean["host"] == "h1"
    assert clean["reason"].startswith("26 incidents, last 80 days ago (dbe), on a GPU from another host")
    assert after.filter(host="h0")["probability"].item() < 1.25 * after["probability"].median()


@pytest.mark.parametrize("others", [1, pytest.param(3, marks=pytest.mark.long)])
def test_a_slot_answers_for_as_many_of_a_cards_failures_as_other_cards_had_in_it(tmp_path, others):
    fleet = Fleet(hosts=20, background=0)
    fleet.fail("h0", 3, *range(20, 124, 4), *range(150, 150 + 10 * others, 10))
    fleet.put(card("h0", 3, 1), "h0", 3, 130)
    fleet.put(BAD, "h1", 5, 131)
    workspace = fleet.store_in(tmp_path)
    workspace.train(TODAY, ranker="count")
    first, second = workspace.rank(TODAY).hosts["reason"].head(2)
    assert first.startswith("26 incidents,")
    assert second.startswith(f"{2 * others} incidents,")


def test_gpus_and_explain_give_the_card_by_uuid_or_serial(moved, hearank):
    at = "--as-of", TODAY.date(), "--format", "json"
    cards = json.loads(hearank("gpus", *at).stdout)
    first = cards[0]
    assert (first["gpu"], first["host"], first["slot"], first["incidents"]) == (BAD, "h1", "5", 3)
    assert (cards[-1]["gpu"], cards[-1]["host"], cards[-1]["probability"]) == (card("h1", 5), None, None)
    spared = 1.0
    for other in cards:
        spared *= 1 - other["probability"] if other["host"] == "h1" else 1
    assert 0.9 * risks(moved)["h1"] < 1 - spared < risks(moved)["h1"]  # the rest is the chassis's

    by_serial, by_uuid = (json.loads(hearank("explain", name, *at).stdout) for name in (first["serial"], BAD.upper()))
    assert by_serial == by_uuid
    assert [place["host"] for place in by_uuid["places"]] == ["h0", "h1"]
    assert (by_uuid["rank"], len(by_uuid["incidents"])) == (1, 3)
    assert "No GPU has the UUID or serial" in hearank("explain", card("h999", 0), *at, status=1).output


def test_a_swap_clears_that_cards_record_and_no_other(tmp_path):
    fleet = Fleet()
    for host in ("h0", "h1", "h2"):
        fleet.fail(host, 5, 160 + int(host[1]) / 20)
    for host in ("h0", "h2"):
        fleet.fail(host, 3, 185 + int(host[1]) / 20)
    fleet.put(card("h0", 3, 1), "h0", 3, 186)
    workspace = fleet.store_in(tmp_path)
    workspace.train(TODAY, ranker="prior")
    found = risks(workspace)
    assert found["h0"] == pytest.approx(found["h1"], rel=0.01)
    assert found["h3"] < 0.9 * found["h1"] < 0.6 * found["h2"]


@pytest.mark.parametrize("story", ["one card after another", "all cards at once"])
def test_what_points_at_the_host_stays_with_it(tmp_path, story):
    fleet = Fleet()
    for number, time in enumerate((170, 180, 190)):
        for gpu in range(8) if story == "all cards at once" else [3]:
            fleet.fail("h0", gpu, time)
        fleet.put(card("h0", 3, number + 1), "h0", 3, time + 1)
    workspace = fleet.store_in(tmp_path)
    workspace.train(TODAY, ranker="prior")
    assert "h0" in workspace.rank(TODAY).top(5)["host"]
    advised = [action for action in workspace.actions(TODAY) if action.action != "burn-in"]
    assert [(action.action, action.host, action.gpu) for action in advised] == [("inspect", "h0", None)]
    assert advised[0].slot == (None if story == "all cards at once" else "3")


def test_cards_that_never_moved_change_no_risk(tmp_path):
    found = []
    for with_cards in (True, False):
        workspace = Fleet().store_in(tmp_path / str(with_cards), with_cards=with_cards)
        workspace.train(TODAY)
        found.append(workspace.rank(TODAY).hosts)
    assert found[0].equals(found[1])


@pytest.mark.parametrize("name", ["3", "GPU3", "0000:3B:00.0", "PCI:0000:3b:00", BAD, BAD[4:].upper(), "0320000000001"])
def test_a_failure_may_name_its_card_in_any_way(tmp_path, hearank, name):
    (tmp_path / "smi.csv").write_text(
        f"index, uuid, serial, pci.bus_id\n3, {BAD}, 0320000000001, 00000000:3B:00.0\n"
        f"4, {card('h0', 4)}, 0320000000002, 00000000:4B:00.0\n"
    )
    fleet = Fleet(background=0)
    fleet.fail("h0", name, 190)
    workspace = fleet.store_in(tmp_path, with_cards=False)
    hearank("import", "gpus", tmp_path / "smi.csv", "--host", "H0")
    assert workspace.gpus(TODAY).select("gpu", "slot", "incidents").rows() == [
        (BAD, "0000:3b:00", 1),
        (card("h0", 4), "0000:4b:00", 0),
    ]


@pytest.mark.parametrize("with_cards", [True, False])
def test_a_swap_is_recorded_in_one_line_and_can_be_undone(tmp_path, hearank, with_cards):
    fleet = Fleet()
    fleet.fail("h0", 3, 170, 180)
    fleet.fail("h0", 3, 190, hours=24 * 30)
    workspace = fleet.store_in(tmp_path, with_cards=with_cards)
    workspace.train(TODAY, ranker="prior")
    assert risks(workspace)["h0"] is None
    hearank("correct", "swap", "H0", "--gpu", 3, "--new", "1650000000777", "--at", day(195), "--reason", "RMA")
    later = day(230)
    found = risks(workspace, later)
    assert found["h0"] == pytest.approx(found["h1"], rel=0.05)
    assert ("1650000000777", "3") in workspace.gpus(later, host="h0").select("gpu", "slot").rows()
    hearank("correct", "undo", 1)
    assert risks(workspace, later)["h0"] > 1.5 * found["h0"]


@pytest.mark.parametrize("name", ["gpu", pytest.param("serial", marks=pytest.mark.long)])
def test_a_card_from_an_undated_table_takes_its_record_along_when_swaps_move_it(tmp_path, hearank, name):
    fleet = Fleet(hosts=12, background=0)
    fleet.fail("h0", 3, 170, 180)
    workspace, bad = fleet.store_in(tmp_path, with_cards=False), BAD if name == "gpu" else "1650000000777"
    hearank("import", "gpus", "-", "--at", day(190), stdin=f"host,slot,{name}\nh0,3,{bad}\n")
    hearank("correct", "swap", "h0", "--gpu", 3, "--at", day(195), "--reason", "Moved")
    hearank("correct", "swap", "h1", "--gpu", 5, "--new", bad, "--at", day(196), "--reason", "Moved")
    assert workspace.gpus(TODAY).select("gpu", "host", "incidents").rows() == [(bad, "h1", 2)]


@pytest.mark.long
def test_a_later_table_names_the_card_that_a_swap_put_in(tmp_path, hearank):
    fleet = Fleet(hosts=12, background=0)
    fleet.fail("h0", 3, 170, 180, 187)
    workspace = fleet.store_in(tmp_path, with_cards=False)
    hearank("correct", "swap", "h0", "--gpu", 3, "--at", day(185), "--reason", "RMA")
    hearank("import", "gpus", "-", "--at", day(190), stdin=f"host,slot,gpu\nh0,3,{BAD}\n")
    assert workspace.gpus(TODAY).select("gpu", "in_service_from", "incidents").rows() == [(BAD, day(185), 1)]


def test_a_swap_ends_an_open_failure_and_a_new_board_is_new_hardware(tmp_path, hearank):
    fleet = Fleet()
    fleet.fail("h0", 3, 190)
    fleet.failures[-1]["end"] = None
    workspace = fleet.store_in(tmp_path)
    hearank("correct", "swap", "h0", "--all", "--at", day(195), "--reason", "New baseboard")
    workspace.train(TODAY, ranker="prior")
    assert workspace.rank(TODAY).down.is_empty()
    assert workspace.explain("h0").hardware_changes == [day(195)]
    assert workspace.gpus(TODAY).filter(pl.col("last_host") == "h0")["host"].to_list() == [None] * 8


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["h0"], 2, "either --gpu"),
        (["h0", "--gpu", card("h1", 0)], 1, "was not in h0"),
        (["h0", "--gpu", "9"], 1, "has no slot '9'"),
        (["h0", "--gpu", BAD, "--new", BAD], 1, "cannot replace itself"),
        (["h0", "--gpu", "3", "--new", BAD], 1, "cannot replace itself"),
        (["h0", "--gpu", "3", "--new", "4"], 1, "looks like a slot"),
        (["h0", "--gpu", "3", "--at", "2098-01-01"], 1, "in the future"),
        (["nowhere", "--gpu", "3"], 1, "No source names the host"),
    ],
)
def test_a_swap_that_cannot_be_is_refused(tmp_path, hearank, arguments, status, complaint):
    Fleet(hosts=12, background=1).store_in(tmp_path)
    assert complaint in hearank("correct", "swap", *arguments, "--reason", "x", status=status).output
    assert json.loads(hearank("correct", "list", "--format", "json").stdout) == []


def test_a_later_list_with_shifted_indexes_leaves_earlier_failures_with_their_card(tmp_path, hearank):
    fleet = Fleet(background=0)
    fleet.fail("h0", 3, 160, 170, 177)  # the last may be of either numbering, so it is no card's
    fleet.fail("h0", 2, 190)
    workspace = fleet.store_in(tmp_path, with_cards=False)
    for time, slots in ((100, range(8)), (175, range(8)), (180, [0, 1, 3, 4, 5, 6, 7])):
        rows = [f"{index}, {card('h0', slot)}, 00000000:{slot}B:00.0" for index, slot in enumerate(slots)]
        (tmp_path / "smi.csv").write_text("\n".join(["index, uuid, pci.bus_id", *rows]))
        workspace.import_gpus(tmp_path / "smi.csv", host="h0", at=day(time))
    assert workspace.gpus(TODAY).filter(pl.col("incidents") > 0).select("gpu", "incidents").rows() == [(BAD, 3)]
    workspace.run(TODAY)
    assert (workspace.explain("h0").moves, workspace.explain("h0").hardware_changes) == ([], [])


@pytest.mark.parametrize("addresses", [True, False])
def test_an_index_names_the_new_card_from_the_reboot_that_renumbered_its_host(tmp_path, addresses):
    fleet = Fleet(hosts=4, background=0)
    fleet.fail("h0", 2, 150, xid=79)
    for hours, host in enumerate(fleet.hosts):  # or they would be an outage
        fleet.fail(host, 2, 110 + hours / 4, 160 + hours / 4)  # the first is before the last table with the old numbers
        fleet.fail(host, 0, 165 + hours / 4)
    workspace = fleet.store_in(tmp_path, with_cards=False)
    for time, slots in ((100, range(4)), (120, range(4)), (180, [0, 1, 3])):
        rows = [
            {"host": host, "index": index, "uuid": card(host, slot), "pci.bus_id": f"00000000:{slot}B:00.0"}
            for host in fleet.hosts
            for index, slot in enumerate(slots)
        ]
        pl.DataFrame(rows).drop([] if addresses else "pci.bus_id").write_csv(tmp_path / "smi.csv")
        workspace.import_gpus(tmp_path / "smi.csv", at=day(time))
    store = Store.open(tmp_path / "store")
    for host, time in ("h1", 105), ("h1", 155), ("h2", 155), ("h2", 170):
        add_correction(store, "repair", host, day(time), day(time), "Rebooted")

    def slots_blamed(history):
        blamed = blamed_incidents(history, 8).group_by("host").agg("card")
        return {host: [gpu and int(gpu.split("-")[2]) for gpu in cards] for host, cards in blamed.rows()}

    history = load_history(store, Settings(), TODAY)
    assert slots_blamed(history) == {"h0": [2, 2, 3, 0], "h1": [2, 3, 0], "h2": [2, None, 0], "h3": [2, None, 0]}
    assert [one.subject for one in card_caveats(history)] == [Subject("hosts", "h3")]
    assert slots_blamed(history.until(day(175)))["h1"] == [2, 2, 0]


def test_explain_blames_the_slot_and_not_its_newest_victim(tmp_path, hearank):
    fleet = Fleet()
    fleet.fail("h0", 3, 170, 180, 190)
    for number, time in enumerate((171, 181)):
        fleet.put(card("h0", 3, number + 1), "h0", 3, time)
    fleet.store_in(tmp_path).run(TODAY)
    said = hearank("explain", "h0", "--as-of", TODAY).stdout
    assert "Slot 3 keeps failing" in said
    assert "The suspect" not in said


def test_a_swap_by_index_names_the_cards_that_are_known_only_by_address(tmp_path, hearank):
    (tmp_path / "gpus.csv").write_text("host,slot,serial,in_service_from\nh0,0000:3b:00,1650123456789,2020-01-01\n")
    (tmp_path / "hosts.csv").write_text("host\nh0\n")
    for kind in ("hosts", "gpus"):
        hearank("import", kind, tmp_path / f"{kind}.csv")
    said = hearank("correct", "swap", "h0", "--gpu", 2, "--reason", "RMA").stdout
    assert "h0 still has 1650123456789 at 0000:3b:00. If the one that left" in said


@pytest.mark.parametrize(
    ("with_cards", "which", "said"),
    [
        (True, ["--gpu", 3], rf"Card {BAD} \(serial 0320\d+\) left h0, slot 3\."),
        (True, ["--gpu", BAD], rf"Card {BAD} \(serial 0320\d+\) left h0, slot 3\."),
        (True, ["--all"], rf"8 cards left h0: {card('h0', 0)}, .*, {card('h0', 7)}\."),
        (False, ["--gpu", 3], r"No source says which card left h0\."),
    ],
)
def test_a_swap_says_which_card_left(tmp_path, hearank, with_cards, which, said):
    Fleet(hosts=12, background=1).store_in(tmp_path, with_cards=with_cards)
    at = now() + timedelta(seconds=1)  # after the table of cards was taken
    told = hearank("correct", "swap", "H0", *which, "--at", at, "--reason", "RMA").stdout
    assert re.fullmatch(rf"Recorded a swap at \S+ {said} To take this back: hearank correct undo 1\n", told)


def test_evidence_is_printed_for_a_dash(tmp_path, hearank, monkeypatch):
    Fleet(hosts=12, background=1).store_in(tmp_path)
    monkeypatch.chdir(tmp_path)
    hearank("evidence", BAD, "--as-of", TODAY, "--out", "card.txt")
    assert hearank("evidence", BAD, "--as-of", TODAY, "--out", "-").stdout == (tmp_path / "card.txt").read_text()
    assert not (tmp_path / "-").exists()
