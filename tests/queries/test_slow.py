"""`hearank slow`, and what else a reader is told of a slow card."""

import json

import pytest

from hearank import Workspace
from hearank.core import DAY, HOUR, InputError, format_time
from hearank.domain.monitoring import Batch
from hearank.queries.evidence import gather_evidence
from hearank.queries.slow import list_slowdowns
from hearank.report.evidence import render_evidence
from hearank.store import Store, monitoring
from tests.support.clock import set_clock
from tests.support.liveness import NOON, SETTINGS, Watched, at
from tests.support.slowness import degraded, link_reading, poll

HOT, CAPPED = "node-0001", "node-0002"


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = Watched(tmp_path, hosts=4)
    poll(site.store, degraded(CAPPED, -300, -240, "power", speed=0.8), degraded(CAPPED, -230, -230, None))
    poll(site.store, degraded(HOT, -60, -45), degraded(HOT, -15, 0, speed=0.3))
    set_clock(monkeypatch, at(2))
    return site


def hosts(site, *span):
    return list_slowdowns(site.store, SETTINGS, *span).spells.select("host", "end").rows()


@pytest.mark.long
def test_it_answers_for_now_and_for_a_range_as_it_was_known_then(site):
    assert hosts(site) == hosts(site, at(-240)) == [(HOT, None)]
    assert hosts(site, at(-241)) == [(CAPPED, at(-240)), (HOT, None)]
    assert hosts(site, None, at(-235)) == [(CAPPED, None)]
    assert hosts(site, None, at(-301)) == []
    with pytest.raises(InputError):
        hosts(site, at(0), at(-1))


def test_what_could_not_be_judged_is_said(site, tmp_path, monkeypatch):
    def doubts(*span, store=site.store):
        found = list_slowdowns(store, SETTINGS, *span).diagnostics
        assert {one.code for one in found} <= {"slow.unjudged"}
        return [one.subject.kind for one in found]

    assert (doubts(store=Store.open(tmp_path / "empty", create=True)), doubts()) == (["fleet"], ["source"])
    monitoring.add_batch(site.store, "east", Batch((NOON - DAY, NOON), judges_cards=True))
    assert doubts() == doubts(NOON - DAY) == []
    assert doubts(NOON - 2 * DAY) == doubts(None, NOON) == ["source"]
    assert doubts(NOON - 40 * DAY) == ["fleet", "source"]
    set_clock(monkeypatch, NOON + 3 * HOUR)
    assert doubts() == ["fleet"]


@pytest.mark.long
def test_the_inspection_keeps_its_id_and_stays_until_it_is_answered(site, hearank, monkeypatch):
    def actions():
        return [one for one in Workspace(site.store.path).actions() if one.rule == "slow"]

    def answer(how):
        hearank("actions", how, first.id, "--reason", "why not", "--store", site.store.path)

    (first,) = actions()
    assert (first.action, first.host, first.slot, first.gpu) == ("inspect", HOT, "0", f"GPU-{HOT}")
    assert all(words in first.why for words in ("55% slower", "for 1.2 h", "90 C", "cooling"))
    answer("decline")
    poll(site.store, degraded(HOT, 5, 10))
    set_clock(monkeypatch, at(11))
    assert (actions(), hosts(site)) == ([], [(HOT, None)])

    poll(site.store, [link_reading(HOT, at(15))])
    set_clock(monkeypatch, at(16))
    (second,) = actions()
    assert (second.id, second.slot) == (first.id, None)
    assert all(words in second.why for words in ("cooling", "mlx5_0/1", "cable"))
    answer("done")
    assert hosts(site) == []


@pytest.mark.long
def test_a_repair_can_be_recorded_of_a_host_that_is_only_slow(site, hearank):
    where = "--store", site.store.path
    hearank("correct", "repair", CAPPED, "--reason", "a new fan", *where, status=1)
    hearank("correct", "repair", HOT, "--reason", "a new fan", *where)
    (spell,) = json.loads(hearank("slow", "--from", format_time(NOON), "--format", "json", *where).stdout)
    assert (spell["end"], spell["ended_by"]) == (format_time(at(2)), "repair")


def test_the_evidence_plots_the_card_beside_its_peers_with_a_gap_where_it_idled(site):
    lines = render_evidence(gather_evidence(site.store, SETTINGS, f"GPU-{HOT}")).splitlines()
    assert "    clock        ▅▅▅▅     ▃▃▃▃  420 to 840 MHz" in lines
    assert "      its peers' ████     ████  1,400 MHz" in lines
