"""An answer covers the evidence that it was given on, and no later fault."""

from datetime import timedelta

import pytest

from hearank.advice.actions import repairs_due
from hearank.features.index import Index
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.store.corrections import add_correction
from hearank.store.evidence import add_import
from tests.support.cards import card
from tests.support.fleets import day, frames, interval

A, B = card("h0", 1), card("h0", 2)


def hour(number):
    return day(100) + timedelta(hours=number)


class Host:
    def __init__(self, store):
        self.store = store

    def has(self, at, gpu, xid=79, source="log", signal="xid"):
        event = {"host": "h0", "start": hour(at), "source": source, "signal": signal, "xid": xid, "gpu": gpu}
        intervals, events = frames([interval("h0") | {"gpus": 8}], [event | {"open": False}])
        add_import(self.store, f"{source} {at} {gpu}", service_intervals=intervals, events=events)

    def due(self, at):
        return repairs_due(Index.of(load_history(self.store, Settings(), hour(at))), Settings())

    def said(self, at):
        return [(action.action, action.gpu or action.slot) for action in self.due(at)]

    def answer(self, at, kind):
        action = self.due(at)[0]
        host, part = action.subject
        add_correction(self.store, kind, host, hour(at), hour(at), "Seen", gpu=part, action=action.action)


@pytest.fixture
def host(store):
    return Host(store)


@pytest.mark.parametrize(
    ("at", "gpu"), [(30, "3"), *(pytest.param(at, None, marks=pytest.mark.long) for at in (0, 9.1, 30))]
)
def test_a_reset_stays_done_when_its_ticket_comes(host, at, gpu):
    host.has(9, "0000:3b:00")
    (before,) = host.due(11)
    host.answer(11, "done")
    host.has(at, gpu, source="table", signal="reported")
    assert host.said(31) == []
    assert [(action.id, "GPUs" in action.why) for action in host.due(10.9)] == [(before.id, False)]


@pytest.mark.long
def test_a_reset_covers_no_relapse_and_no_other_card(host):
    host.has(9, A)
    host.answer(9.2, "done")
    host.has(9.1, B)
    assert host.said(9.3) == [("reset", B)]
    host.answer(9.3, "done")
    host.has(9.4, A)
    assert host.said(10) == [("reset", A)]


@pytest.mark.long
def test_a_reset_of_two_cards_stays_done_when_one_of_their_faults_is_old(host):
    host.has(0, A)
    host.has(24, B)
    assert "2 GPUs" in host.due(25)[0].why
    host.answer(25, "done")
    assert host.said(26) == host.said(80) == []


@pytest.mark.parametrize(
    ("kind", "left"), [("declined", [("reset", A)]), pytest.param("done", [], marks=pytest.mark.long)]
)
def test_an_answered_return_hides_no_later_fault_of_its_card(host, kind, left):
    host.has(0, A, xid=None, signal="row_remap_failure")
    host.has(1, A, xid=119)
    assert host.said(2) == [("return", A)]
    host.answer(2, kind)
    assert host.said(3) == left
    host.has(100, A)
    assert [(action.action, action.evidence_at) for action in host.due(101)] == [("reset", hour(100))]
    host.has(102, A, xid=None, signal="sram_threshold")
    assert [action.rule for action in host.due(103)] == ["sram-threshold"]
