import json

import pytest

from hearank.advice.placement import CAVEAT, place_job
from hearank.core.errors import InputError
from hearank.core.results import as_document
from hearank.settings import Settings
from tests.support.lists import make_list
from tests.support.outages import silenced

RISKS = make_list(
    {"a": 0.01, "b": 0.02, "c": 0.03, "d": 0.04, "e": 0.3, "f": 0.5},
    down=["broken"],
    metadata={"rack": {"a": "r1", "f": "r1", "c": "r2", "d": "r2", "e": "r3"}},
)
SETTINGS = Settings.model_validate({"fleet": {"pools": {"two": {"rack": ["r2"]}}, "aliases": {"e.example": "e"}}})


def test_the_safest_whole_hosts_beat_a_random_placement():
    placed = place_job(RISKS, SETTINGS, 17)
    assert placed.hosts == ["a", "b", "c"]
    assert placed.safest.tor > placed.random.tor
    assert placed.safest.interval_seconds > placed.random.interval_seconds
    assert placed.monthly_saving == pytest.approx(17 * 730 * 2 * (placed.safest.tor - placed.random.tor), abs=0.01)
    assert CAVEAT in json.loads(json.dumps(as_document(placed), allow_nan=False))["notes"]


def test_down_silent_and_unknown_hosts_are_not_safe():
    placed = place_job(silenced(RISKS, "a"), SETTINGS, 8, candidates=["a", "broken", "new", "e.example", "f"])
    assert placed.hosts == ["e"]
    left_out = {reason: hosts for reason, hosts in placed.left_out.items() if hosts}
    assert left_out == {"unknown": ["new"], "down": ["broken"], "unobserved": ["a"]}


def test_pools_and_racks():
    assert place_job(RISKS, SETTINGS, 8, pool="two").hosts == ["c"]
    placed = place_job(RISKS, SETTINGS, 16, max_racks=1)
    assert (placed.hosts, placed.racks, placed.left_out["no_rack"]) == (["c", "d"], ["r2"], ["b"])


def test_a_job_that_fills_the_fleet_saves_nothing():
    placed = place_job(RISKS, SETTINGS, 48)
    assert placed.monthly_saving == 0
    assert any("no choice" in note for note in placed.notes)


@pytest.mark.parametrize(
    ("gpus", "more", "message"),
    [
        (49, {}, "available hosts have 48.*left out: 1 down"),
        (0, {}, "number of GPUs must be from 1"),
        (8, {"candidates": []}, "available hosts have 0"),
        (8, {"max_racks": 0}, "number of racks must be from 1"),
    ],
)
def test_impossible_requests_are_refused(gpus, more, message):
    with pytest.raises(InputError, match=message):
        place_job(RISKS, SETTINGS, gpus, **more)
