import json
from dataclasses import replace
from datetime import timedelta

import polars as pl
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


@pytest.mark.parametrize(("limits", "chance"), [({}, 2 / 6), ({"max_racks": 1}, 1 / 3)])
def test_a_slow_host_is_never_chosen_and_the_random_placement_pays_for_it(limits, chance):
    risks, racks = dict.fromkeys("abcdef", 0.01), {"rack": dict(zip("abcdef", "112233", strict=True))}
    placed = place_job(make_list(risks, slow=["f"], metadata=racks), SETTINGS, 16, **limits)
    assert "f" not in placed.hosts
    assert (placed.safest.speed, placed.random.speed) == pytest.approx((1, 1 - 0.5 * chance))
    assert placed.random.tor == pytest.approx(placed.safest.tor * placed.random.speed)
    assert placed.random.ettr == pytest.approx(placed.safest.ettr)


def test_a_random_placement_includes_no_slow_host_of_another_model():
    models = {"gpu_model": dict.fromkeys("abcd", "H100") | dict.fromkeys("ef", "MI300X")}
    placed = place_job(make_list(dict.fromkeys("abcdef", 0.01), slow=["d", "f"], metadata=models), SETTINGS, 16)
    assert (placed.left_out["slow"], placed.random_slow_hosts) == (["d", "f"], ["d"])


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


def fleet_of(topology=(), **kinds):
    """Each kind of host is a number of them, their GPUs, their risk, and metadata."""
    hosts = {f"{name}{number:02}": kind[1:] for name, kind in kinds.items() for number in range(kind[0])}
    fields = {field for *_, metadata in hosts.values() for field in metadata}
    risks = make_list(
        {host: risk for host, (_, risk, _) in hosts.items()},
        metadata={field: {host: kind[2].get(field) for host, kind in hosts.items()} for field in fields},
        topology=topology,
    )
    gpus = pl.col("host").replace_strict({host: kind[0] for host, kind in hosts.items()})
    return replace(risks, hosts=risks.hosts.with_columns(gpus=gpus))


def placed_on(risks, gpus, **wishes):
    """The kinds of the job's hosts and of its spares, and the placement."""
    placed = place_job(risks, Settings(), gpus, repair=timedelta(days=30), **wishes)
    assert placed.spares.count > 0
    return "".join(sorted({host[0] for host in placed.hosts})), {host[0] for host in placed.spares.hosts}, placed


@pytest.mark.parametrize("field", ["gpu_model", "model"])
def test_a_job_gets_one_model_and_is_compared_with_random_hosts_of_it(field):
    risks = fleet_of(g=(10, 8, 0.05, {field: "GB200"}), h=(19, 8, 0.1, {field: "H100"}))
    hosts, spares, placed = placed_on(risks, 144)
    assert (hosts, spares, placed.gpu_model, placed.monthly_saving) == ("h", {"h"}, "H100", 0)
    assert "place.one-kind" in {one.code for one in placed.diagnostics}
    assert placed_on(risks, 72)[:2] == ("g", {"g"})
    assert placed_on(risks, 72, where={field: ["H100"]})[:2] == ("h", {"h"})
    assert placed_on(risks, 144, mixed=True)[0] == "gh"
    with pytest.raises(InputError, match=r"152 in hosts of 8 H100; 80 in hosts of 8 GB200.*--mixed"):
        placed_on(risks, 160)


def test_a_job_gets_hosts_of_one_size_and_of_a_known_model_if_it_can():
    h100 = {"gpu_model": "H100"}
    risks = fleet_of(s=(4, 4, 0.01, h100), b=(6, 8, 0.2, h100), u=(9, 8, 0.1, {}))
    assert placed_on(risks, 40)[:2] == ("b", {"b"})
    hosts, spares, placed = placed_on(risks, 64)
    assert (hosts, spares, placed.gpu_model) == ("u", {"u"}, None)
    assert [one.severity for one in placed.diagnostics if one.code == "place.one-kind"] == ["warning"]


@pytest.mark.parametrize(
    ("level", "wishes"), [("fabric", {}), ("fabric", {"max_racks": 5}), ("nvlink_domain", {}), ("spine", {})]
)
def test_spares_are_on_the_jobs_network(level, wishes):
    places = {"a": (5, 8, 0.2, {"rack": "r1", level: "one"}), "b": (2, 8, 0.2, {"rack": "r2", level: "other"})}
    assert placed_on(fleet_of(("rack", level), **places), 32, **wishes)[:2] == ("a", {"a"})


def test_a_limit_on_racks_crosses_no_network():
    risks = fleet_of(a=(2, 8, 0.1, {"rack": "r1", "fabric": "x"}), b=(4, 8, 0.2, {"rack": "r2", "fabric": "y"}))
    assert placed_on(risks, 32, max_racks=2)[0] == "b"


@pytest.mark.parametrize("wishes", [{}, {"max_racks": 1}])
def test_the_safest_hosts_are_not_compared_with_those_that_cannot_hold_the_job(wishes):
    racks = {"a": (4, 8, 0.2), "b": (4, 8, 0.4), "c": (3, 8, 0.001), "d": (3, 8, 0.001)}
    risks = fleet_of(("rack",), **{name: (*kind, {"rack": name}) for name, kind in racks.items()})
    hosts, _, placed = placed_on(risks, 32, **wishes)
    assert (hosts, placed.chance_of_stop) == ("a", pytest.approx(1 - 0.8**4))
    assert placed.random_chance_of_stop == pytest.approx(1 - (0.8 * 0.6) ** 2)
