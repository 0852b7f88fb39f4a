"""An answer covers the evidence that it was given on, and no later fault."""

import pytest

from tests.support.one_host import A, B, Host, hour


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
