"""The work list, from real Prometheus series and from tables."""

import itertools
import json
import re
from collections import Counter

import numpy as np
import polars as pl
import pytest

from hearank.advice.actions.offenders import SLOT_CARDS_RATE, _strongest
from hearank.advice.actions.rules import load_rules
from hearank.advice.cards import suspect_slot
from hearank.core import SettingsError
from hearank.history.cards.ledger import blamed_incidents
from hearank.history.loading import load_history
from hearank.settings import Settings
from tests.support.cards import Fleet, card, judge_advice
from tests.support.diagnostics import codes
from tests.support.fleets import day
from tests.support.needs import ROOT
from tests.support.prometheus import DAY, HOUR, TEMP, Series, at, module_server

TODAY = day(200)
END = 2 * DAY
RECOVERY = "154, GPU recovery action changed from 0x0 (None) to"


def series():
    made = Series()

    def levels(metric, host, *steps):
        for (start, value), (stop, _) in itertools.pairwise([*steps, (END, None)]):
            made.add(f"DCGM_FI_DEV_{metric}", host, value, start, stop, 10, DCGM_FI_DEV_SERIAL=f"serial-{host}")

    hosts = "flag", "old-flag", "sram", "pages", "few-pages", "rising", "eight-rows", "pending", "applied", "gsp", "app"
    hosts += "retiring", "retired", "beyond-repair", "double-bit", "link", "maybe-fatal"
    for host, gpu in itertools.product(hosts, (0, 1)):
        made.add(TEMP, host, 60, 0, END, 10, gpu=gpu, **({} if gpu else {"DCGM_FI_DEV_SERIAL": f"serial-{host}"}))
    levels("ROW_REMAP_FAILURE", "flag", (0, 0), (DAY, 1))
    levels("UNCORRECTABLE_REMAPPED_ROWS", "flag", (0, 6), (10 * HOUR, 7), (DAY, 8))
    levels("ROW_REMAP_FAILURE", "old-flag", (0, 1))
    levels("THRESHOLD_SRM", "sram", (0, 0), (DAY, 1))
    levels("RETIRED_SBE", "pages", (0, 55))
    levels("RETIRED_DBE", "pages", (0, 7), (DAY, 8))
    levels("RETIRED_SBE", "few-pages", (0, 40))
    levels("RETIRED_DBE", "few-pages", (0, 21), (DAY, 22))
    levels("RETIRED_DBE", "rising", (0, 14), (DAY, 16))
    levels("UNCORRECTABLE_REMAPPED_ROWS", "eight-rows", (0, 0), (DAY, 8))
    levels("ROW_REMAP_PENDING", "pending", (0, 0), (DAY, 1))
    levels("ROW_REMAP_PENDING", "applied", (0, 0), (DAY, 1), (DAY + 5 * HOUR, 0))
    made.xids("gsp", {0: 0, DAY + 3 * HOUR: 119}, END, 10)
    levels("RETIRED_PENDING", "retiring", (0, 0), (DAY, 1))
    levels("RETIRED_PENDING", "retired", (0, 0), (DAY, 1), (DAY + 5 * HOUR, 0))
    levels("MEMORY_UNREPAIRABLE_FLAG", "beyond-repair", (0, 0), (DAY, 1))
    for hours, (host, xid) in enumerate({"double-bit": 48, "link": 74, "maybe-fatal": 149}.items()):
        made.xids(host, {0: 0, DAY + (6 + 3 * hours) * HOUR: xid}, END, 10)
    made.xids("app", {0: 0, DAY: 31}, END, 10)
    return made


url = module_server(series)


def listed(hearank, *more, at=TODAY):
    return json.loads(hearank("actions", "--as-of", at, *more, "--format", "json").stdout)


def repairs(actions):
    return [(one["action"], one["host"], one["gpu"]) for one in actions if one["action"] != "burn-in"]


def kernel_log(folder, said):
    lines = [
        f"{day(198 + hours / 24 + minutes / 1440).isoformat()} {host} kernel: NVRM: Xid (PCI:0000:3b:00): {text}\n"
        for hours, (host, texts) in enumerate(said.items())
        for minutes, text in enumerate(texts)
    ]
    (folder / "kern.log").write_text("".join(lines))
    return folder / "kern.log"


def test_the_vendors_criteria_are_read_from_the_exporter(url, hearank, tmp_path):
    hearank("ingest", "--url", url, "--from", at(HOUR), "--to", at(END))
    found = {one["host"]: one for one in listed(hearank, at=at(END)) if one["action"] != "burn-in"}
    assert {host: (one["action"], one["rule"]) for host, one in found.items()} == {
        "flag": ("return", "row-remap-failure"),
        "old-flag": ("return", "row-remap-failure"),
        "sram": ("return", "sram-threshold"),
        "pages": ("return", "retired-pages"),
        "rising": ("return", "retired-pages-rising"),
        "pending": ("reset", "pending-remap"),
        "gsp": ("reset", "xid-asks-for-reset"),
        "retiring": ("reset", "pending-retirement"),
        "beyond-repair": ("inspect", "unrepairable-memory"),
        "double-bit": ("reset", "xid-asks-for-reset"),
        "link": ("reset", "fatal-nvlink"),
    }
    assert all(one["gpu"] == f"GPU-{host}-0" and "NVIDIA" in one["source"] for host, one in found.items())

    # The card is sent back after it has been taken out.
    hearank("correct", "swap", "flag", "--gpu", "serial-flag", "--at", at(END), "--reason", "RMA")
    assert "flag" not in {host for _, host, _ in repairs(listed(hearank, at=at(END + 1)))}
    assert "meets a criterion" in hearank("evidence", "SERIAL-FLAG", "--out", tmp_path / "card.txt").stdout
    text = (tmp_path / "card.txt").read_text()
    for part in ("UUID: GPU-flag-0", "Serial: serial-flag", "flag, slot 0: from", "RMA Policy", "Row remap failure: 1"):
        assert part in text
    assert re.findall("Rows remapped for uncorrectable errors: (.)", text) == ["6", "7", "8"]


def test_a_reset_is_due_until_the_host_is_repaired_or_it_is_old(tmp_path, hearank):
    fleet = Fleet(background=0)
    fleet.fail("h0", 1, 199, xid=119, hours=None)
    fleet.fail("h1", 1, 199.1, xid=119)
    fleet.fail("h2", 1, 190, xid=119, hours=None)
    fleet.fail("h3", 1, 199.2, xid=169, hours=None)
    for gpu in (1, 2):
        fleet.fail("h4", gpu, 199.3, xid=79, hours=None)
    fleet.store_in(tmp_path)
    assert repairs(listed(hearank)) == [("reset", "h4", None), ("reset", "h0", card("h0", 1))]


def test_people_read_rma_and_reboot_and_can_answer_as_they_are_told(tmp_path, hearank):
    said = {
        "asks": ["119, Timeout waiting for RPC from GSP", f"{RECOVERY} 0x2 (Node Reboot Required)"],
        "lost": ["79, GPU has fallen off the bus."],
        "mild": [f"{RECOVERY} 0x1 (GPU Reset Required)"],
        "worn": ["64, Row Remapper Error"],
    }
    hearank("import", "log", kernel_log(tmp_path, said))
    (tmp_path / "rules.toml").write_text('[rules.ours]\naction = "return"\nxids = [64]\nwhy = "Worn"\nsource = "Us"')
    (tmp_path / "site.toml").write_text('actions.rules = "rules.toml"')
    site = "--config", tmp_path / "site.toml"
    found = {one["host"]: (one["action"], one["task"]) for one in listed(hearank, *site)}
    resets = dict.fromkeys(("asks", "lost"), ("reset", "reboot")) | {"mild": ("reset", "reset")}
    assert found == {"worn": ("return", "RMA"), **resets}

    table = hearank("actions", "--as-of", TODAY, *site).stdout
    ids = re.findall(r"^(\w{8}) +(?:RMA|reboot) ", table, re.MULTILINE)
    lines = re.findall("hearank (actions .*)", table)
    answers = [hearank(*line.replace("ID", one).split(), *site).stdout for line, one in zip(lines, ids, strict=False)]
    assert [text.split()[:2] for text in answers] == [["Done:", "RMA"], ["Declined:", "reboot"]]
    assert " RMA" in hearank("correct", "list").stdout
    assert '"return"' in hearank("correct", "list", "--format", "json").stdout


def test_no_answer_is_shown_without_its_reason():
    places = [path for name in ("hearank", "docs", "pipelines") for path in (ROOT / name).rglob("*")]
    texts = (path.read_text() for path in places if path.suffix in (".py", ".html", ".js", ".md", ".yaml", ".json"))
    shown = [line for text in texts for line in re.findall(r"hearank actions (?:done|decline) .*", text)]
    assert shown
    assert [line for line in shown if "--reason" not in line] == []


def test_a_logs_nvlink_xid_asks_for_a_reset_only_if_it_was_fatal(tmp_path, hearank):
    said = {
        "fatal": ["149, NETIR_LINK_EVT Fatal XC0 i0 Link 02 (0x025001c6 0x00000000)"],
        "harmless": ["145, RLW_RXPIPE Nonfatal XC0 i0 Link 02 (0x00000003 0x00000000)"],
        "older": ["74, NVLink: fatal error detected on link 3(0x0, 0x0, 0x10000)"],
        "lone": ["48, An uncorrectable double bit error (DBE) has been detected on GPU"],
        "remapped": ["48, An uncorrectable double bit error (DBE) has been detected on GPU", "63, Row Remapper"],
    }
    hearank("import", "log", kernel_log(tmp_path, said))
    assert {one["host"]: one["rule"] for one in listed(hearank) if one["action"] == "reset"} == {
        "fatal": "fatal-nvlink",
        "older": "fatal-nvlink",
        "lone": "xid-asks-for-reset",
        "remapped": "remap-after-memory-error",
    }


def test_a_site_can_add_a_rule_or_turn_one_off(tmp_path, hearank):
    fleet = Fleet(background=0)
    fleet.fail("h0", 1, 199, xid=119, hours=None)
    fleet.fail("h1", 1, 100, xid=64)
    fleet.store_in(tmp_path)
    (tmp_path / "site.toml").write_text('[actions]\nrules = "rules.toml"')
    rule = '[rules.xid-asks-for-reset]\noff = true\n[rules.ours]\naction = "return"\nxids = [64]\nwhy = "We say so"\n'
    (tmp_path / "rules.toml").write_text(rule)
    assert (
        "rules.toml: rules.ours: a rule needs"
        in hearank("actions", "--config", tmp_path / "site.toml", status=1).output
    )
    (tmp_path / "rules.toml").write_text(f'{rule}source = "Our contract"')
    assert repairs(listed(hearank, "--config", tmp_path / "site.toml")) == [("return", "h1", card("h1", 1))]


def test_a_ticket_of_a_vendors_criterion_asks_for_an_rma_until_its_card_may_be_gone(tmp_path, hearank):
    fleet = Fleet(hosts=10, background=0)
    fleet.fail("h9", 1, 1)
    fleet.put(returned := card("h0", 1, 1), "h0", 1, 50)
    workspace = fleet.store_in(tmp_path)
    (tmp_path / "tickets.csv").write_text(
        "host,start,end,gpu,category\n"
        f"h0,{day(100)},,1,row_remap_failure\n"
        f"h1,{day(110)},,,Row remapping failed\n"
        f"h2,{day(120)},{day(121)},{card('h2', 1)},SRAM threshold\n"
        f"h3,{day(130)},{day(131)},1,row_remap_failure\n"
        f"h4,{day(140)},{day(141)},1650123456789,row_remap_failure\n"
        f"h5,{day(150)},,1,row_remap\n"
    )
    (tmp_path / "no-ends.csv").write_text(
        f"host,start,category\nh6,{day(160)},row_remap_failure\nh7,{day(199)},row_remap_failure\n"
    )
    for name in ("tickets.csv", "no-ends.csv"):
        workspace.import_failures(tmp_path / name)
    found = listed(hearank)
    assert sorted(repairs(found)) == [
        ("return", "h0", returned),
        ("return", "h1", None),
        ("return", "h2", card("h2", 1)),
        ("return", "h7", None),
    ]
    assert "(says a ticket, " in found[0]["why"]

    hearank("correct", "swap", "h0", "--gpu", 1, "--at", day(190), "--reason", "RMA")
    assert "h0" not in {host for _, host, _ in repairs(listed(hearank))}
    for gpu in (returned, "1650123456789"):  # only its closed ticket knows the second
        assert "meets a criterion" in hearank("evidence", gpu, "--out", tmp_path / "card.txt").stdout


@pytest.mark.parametrize("answer", ["done", pytest.param("decline", marks=pytest.mark.long)])
def test_an_answered_action_stays_away_until_there_is_new_evidence(tmp_path, hearank, answer):
    fleet = Fleet()
    fleet.fail("h0", 3, 150, 160, 170, 180, 205)
    fleet.put(card("h0", 3), "h1", 0, 202)
    fleet.failures[-1] |= {"host": "h1", "gpu": "0"}
    fleet.store_in(tmp_path)
    (action,) = (one for one in listed(hearank) if one["action"] != "burn-in")
    assert (action["action"], action["gpu"]) == ("replace", card("h0", 3))
    assert "up to 5% may only be unlucky" in action["why"]
    hearank("actions", answer, action["id"], "--as-of", TODAY, "--reason", "Looked at")
    assert repairs(listed(hearank)) == repairs(listed(hearank, at=day(204))) == []
    assert repairs(listed(hearank, at=day(206))) == [("replace", "h1", card("h0", 3))]
    hearank("correct", "undo", 1)
    assert repairs(listed(hearank)) == [("replace", "h0", card("h0", 3))]
    assert "No open action" in hearank("actions", answer, "nonsense", "--reason", "x", status=1).output


def test_a_host_whose_failures_name_no_card_is_inspected(tmp_path, hearank):
    fleet = Fleet()
    fleet.fail("h0", "", *range(130, 195, 5))
    fleet.store_in(tmp_path, with_cards=False)
    assert repairs(listed(hearank)) == [("inspect", "h0", None)]


@pytest.mark.parametrize(
    ("named", "slot", "with_cards"),
    [
        ("0000:3B:00.0", "0000:3b:00", False),
        pytest.param("GPU3", "3", False, marks=pytest.mark.long),
        pytest.param("0000:3B:00.0", "0000:3b:00", True, marks=pytest.mark.long),
    ],
)
def test_a_slot_whose_card_no_source_knows_is_named_until_a_swap(tmp_path, store, hearank, named, slot, with_cards):
    fleet = Fleet()
    fleet.fail("h0", named, *range(130, 180, 5))
    fleet.store_in(tmp_path, with_cards=with_cards)

    def advised():
        return [(one["action"], one["host"], one["slot"]) for one in listed(hearank) if one["action"] != "burn-in"]

    assert advised() == [("replace", "h0", slot)]
    blamed = blamed_incidents(load_history(store, Settings(), TODAY), 8)
    assert suspect_slot(blamed, "h0", TODAY) == slot
    hearank("correct", "swap", "h0", "--gpu", 3, "--at", day(190), "--reason", "RMA")
    assert advised() == []


@pytest.mark.long
def test_a_slot_that_failed_before_its_card_was_first_seen_is_named(tmp_path, hearank):
    fleet = Fleet()
    fleet.fail("h0", 3, *range(130, 195, 5))
    fleet.installations["h0", 3][0][1] = day(198)
    fleet.store_in(tmp_path)
    assert [(one["host"], one["slot"]) for one in listed(hearank) if one["action"] == "inspect"] == [("h0", "3")]


@pytest.mark.parametrize("seeds", [3, pytest.param(100, marks=pytest.mark.long)])
def test_planted_cards_and_slots_are_found_and_sound_ones_left_alone(seeds):
    planted, sound = (
        sum((judge_advice(seed=1000 + seed, **scenario) for seed in range(seeds)), Counter())
        for scenario in ({}, {"bad_cards": 0, "bad_slots": 0})
    )
    assert planted["right"] >= 0.85 * (planted["right"] + planted["wrong"])
    assert planted["right"] >= 0.2 * (planted["cards"] + planted["slots"])
    assert sound["wrong replace"] <= 0.05 * seeds
    assert sound["fleets with a wrong one"] <= np.ceil(SLOT_CARDS_RATE * seeds)


def test_cards_that_only_their_failures_name_are_judged_against_all_cards(tmp_path, hearank):
    fleet = Fleet()
    for failure in fleet.failures:
        failure["gpu"] = card(failure["host"], int(failure["gpu"]))
    fleet.fail("h0", card("h0", 3), 130, 145, 160, 175, 190)
    fleet.fail("h1", card("h1", 3), 193, 195)
    fleet.store_in(tmp_path, with_cards=False)
    assert repairs(listed(hearank)) == [("replace", "h0", card("h0", 3))]


def test_a_failure_soon_after_another_is_new_evidence_and_a_run_of_them_counts_by_the_day(tmp_path, hearank):
    fleet = Fleet()
    fleet.fail("h0", 3, *np.arange(195.1, 200.2, 0.5))
    fleet.store_in(tmp_path)
    (action,) = (one for one in listed(hearank) if one["action"] == "replace")
    assert "on 5 occasions" in action["why"]
    hearank("actions", "done", action["id"], "--as-of", TODAY, "--reason", "Reseated")
    assert repairs(listed(hearank, at=day(200.5))) == [("replace", "h0", card("h0", 3))]


def test_a_table_of_cards_is_enough_without_one_of_hosts(tmp_path, hearank):
    fleet = Fleet()
    fleet.fail("h0", 3, 150, 160, 170, 180)
    fleet.put(card("h0", 3), "h1", 0, 190)
    fleet.fail("h2", "0-7", 191)
    fleet.store_in(tmp_path)
    hearank("import", "undo", 1)
    assert repairs(listed(hearank)) == [("replace", "h1", card("h0", 3)), ("inspect", "h2", None)]
    said = hearank("actions", "--as-of", TODAY)
    assert "in 90 days in h0," in said.stdout
    assert "inventory.missing" in codes(said)


def test_a_host_with_more_cards_than_gpus_is_named(tmp_path, hearank):
    fleet = Fleet(background=0)
    fleet.fail("h7", "1650000009999", 190)
    fleet.store_in(tmp_path)
    assert "More cards than GPUs are on record for 1 host (h7)" in hearank("actions", "--as-of", TODAY).stderr


@pytest.mark.parametrize(
    ("rule", "complaint"),
    [
        ("[rules.gpu_lost]\noff = true", "no rule 'gpu_lost' to turn off"),
        ('[rules.x]\nsignals = ["row_remap_pendng"]\nwhy = "a"\nsource = "b"', "unknown signal 'row_remap_pendng'"),
        ('[rules.x]\nxids = [48]\nat_least = 3\nwhy = "a"\nsource = "b"', "cannot go with `xids`"),
    ],
)
def test_a_rule_that_could_never_work_is_refused(tmp_path, rule, complaint):
    (tmp_path / "rules.toml").write_text(rule)
    with pytest.raises(SettingsError, match=complaint):
        load_rules(tmp_path / "rules.toml")


def test_rounding_does_not_choose_between_windows_that_hold_the_same_failures():
    chances = {90: 1.7080599918418906e-06, 365: 1.7080599918418873e-06}
    windows = {days: pl.DataFrame({"card": ["a"], "chance": [chance]}) for days, chance in chances.items()}
    assert _strongest(windows, ["card"]).select("days", "chance").rows() == [(90, 2 * 1.70806e-06)]


def test_a_host_whose_every_card_fails_again_and_again_is_inspected(tmp_path):
    fleet = Fleet(background=300)
    for number in range(48):
        fleet.fail("h0", number % 8, 4 * number + 1)
    due = fleet.store_in(tmp_path).actions(as_of=TODAY)
    (inspection,) = (action for action in due if action.host == "h0")
    assert inspection.rule == "bad-host"
    assert "on 48 occasions" in inspection.why
