"""An action keeps its id, and so its ticket, while more is learnt of the trouble."""

import polars as pl
import pytest

from hearank import Workspace
from hearank.core import ConflictError, UnknownNameError
from hearank.domain.actions import action_id
from hearank.edits.answers import answer_action
from hearank.settings import Settings
from tests.support.cards import card
from tests.support.one_host import A, B, Host, hour

SERIAL = "1650000004203"
UNREPAIRABLE, REMAP_FAILED = ({"xid": None, "signal": name} for name in ("memory_unrepairable", "row_remap_failure"))


@pytest.fixture
def host(store):
    return Host(store)


def put(host, gpu, slot, since=None, **more):
    row = (
        {"gpu": [gpu], "host": "h0", "slot": slot} | more | ({} if since is None else {"in_service_from": hour(since)})
    )
    Workspace(host.store.path).import_gpus(pl.DataFrame(row), **({"at": hour(2)} if since is None else {}))


def done(host, typed, at, *, is_done=True):
    return answer_action(host.store, Settings(), typed, done=is_done, reason="Seen", as_of=hour(at))


@pytest.mark.parametrize(
    ("first", "second"),
    [({"xid": 119}, {"xid": 119}), ({"xid": 119}, {"xid": 79}), (UNREPAIRABLE, UNREPAIRABLE)],
    ids=["the same reset", "a reboot", "an inspection"],
)
def test_a_second_gpu_joins_its_hosts_action_and_one_answer_covers_both(host, first, second):
    host.has(0, A, **first)
    host.has(2, B, **second)
    (alone,), (both,) = host.due(1), host.due(3)
    assert (alone.gpu, both.gpu, both.id, both.evidence_at) == (A, None, alone.id, hour(2))
    assert both.reboot == (second["xid"] == 79)
    assert "2 GPUs" in both.why or (A in both.why and B in both.why)
    host.answer(3, "done")
    assert host.due(4) == []


@pytest.mark.parametrize("fault", [{"xid": 119}, REMAP_FAILED], ids=["reset", "return"])
def test_naming_the_card_keeps_the_id(host, fault):
    host.has(0, "1", **fault)
    (before,) = host.due(1)
    put(host, A, 1)
    (after,) = host.due(3)
    assert (before.gpu, after.gpu, after.id) == (None, A, before.id)


def test_learning_a_serials_uuid_keeps_the_id(host):
    host.has(0, SERIAL, **REMAP_FAILED)
    (before,) = host.due(1)
    put(host, A, 1, serial=SERIAL)
    (after,) = host.due(3)
    assert (before.gpu, after.gpu, after.id) == (SERIAL, A, before.id)


@pytest.mark.parametrize(("first", "older"), [(None, A), ("1", A), (A, "1")])
def test_the_id_that_a_ticket_was_given_answers_its_rma_whatever_is_learnt_of_the_card(host, first, older):
    host.has(0.5, first, source="table", **REMAP_FAILED)
    (before,) = host.due(1)
    put(host, A, 1)
    host.has(0, older, **REMAP_FAILED)
    assert host.said(3) == [("return", A)]
    assert done(host, before.id, 3).made.new
    assert host.due(4) == []
    assert not done(host, before.id, 4).made.new


def test_the_id_of_a_card_that_has_left_does_not_answer_for_the_next(host):
    host.has(0, "1", **REMAP_FAILED)
    put(host, A, 1)
    (first,) = host.due(3)
    put(host, card("h0", 1, 1), 1, since=5)
    host.has(6, "1", **REMAP_FAILED)
    with pytest.raises(UnknownNameError):
        done(host, first.id, 7)


def test_a_slots_next_card_is_another_ticket(host):
    host.has(0, "1", **REMAP_FAILED)
    put(host, A, 1)
    (first,) = host.due(3)
    assert done(host, first.id, 3).made.new
    assert not done(host, first.id, 4).made.new
    put(host, card("h0", 1, 1), 1, since=5)
    host.has(6, "1", **REMAP_FAILED)
    (second,) = host.due(7)
    assert second.id != first.id


def test_an_earlier_releases_id_answers_its_action(host):
    host.has(0, A)
    (action,), earlier = host.due(1), action_id("reset", "h0", A)
    assert done(host, earlier, 1).made.new
    assert host.due(2) == []
    assert not done(host, action.id, 2).made.new
    with pytest.raises(ConflictError):
        done(host, earlier, 2, is_done=False)
