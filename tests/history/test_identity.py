"""Monitoring that knows hosts by address, and an inventory that knows them by name."""

import json

import pytest

from hearank.features.spec import choose_spec
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.store.lists import latest_list
from tests.support.diagnostics import codes
from tests.support.fleets import day
from tests.support.sources import made_up_source, pull, sighting

NAMES = [f"gpu-{number}" for number in range(1, 5)]
ADDRESSES = [f"10.0.3.{number}" for number in range(1, 5)]
TWICE = "record.counted-twice"


def inventory(heading, addresses):
    return f"Name,{heading}\n" + "".join(f'{name},"{cell}"\n' for name, cell in zip(NAMES, addresses, strict=True))


def ingest(store):
    source = made_up_source("server", [sighting(address, 0, 40) for address in ADDRESSES], [(ADDRESSES[0], day(9), 79)])
    return codes(pull(store, [source], 0, 40)[0].diagnostics)


def fleet(store):
    return sorted(load_history(store, Settings()).service_intervals["host"])


@pytest.fixture
def run(hearank, store, tmp_path):
    """Rank the fleet, and give what was said of it and its hosts."""

    def ranked(config=""):
        (tmp_path / "site.toml").write_text(f"[training]\nranker = 'prior'\n{config}")
        site = ["--config", tmp_path / "site.toml"]
        hearank("run", "--as-of", day(40).isoformat(), *site)
        risks = latest_list(store)
        return codes(risks.diagnostics), sorted(risks.hosts["host"])

    return ranked


def test_hosts_that_are_not_joined_are_reported_everywhere(hearank, store, run):
    hearank("import", "hosts", "-", stdin=inventory("rack", "aabb"))
    assert TWICE in ingest(store)
    notes, hosts = run()
    assert TWICE in notes
    assert "--alias-from" in " ".join(latest_list(store).notes)
    assert len(hosts) == 8
    assert TWICE in codes(hearank("doctor"))
    assert TWICE in codes(hearank("import", "hosts", "-", stdin=inventory("rack", "aabb")))


def test_an_alias_may_have_a_port(hearank, store, run):
    hearank("import", "hosts", "-", stdin=inventory("rack", "aabb"))
    ingest(store)
    aliases = "".join(f"'{address}:9400' = '{name}'\n" for address, name in zip(ADDRESSES, NAMES, strict=True))
    notes, hosts = run(f"[fleet.aliases]\n{aliases}")
    assert TWICE not in notes
    assert hosts == NAMES


@pytest.mark.parametrize(
    ("heading", "cell", "flags"),
    [("IP Address", "{}/24", []), ("Targets", "{}:9400; spare", ["--alias-from", "Targets"])],
)
def test_an_inventorys_addresses_join_them(hearank, store, run, heading, cell, flags):
    hearank("import", "hosts", "-", *flags, stdin=inventory(heading, map(cell.format, ADDRESSES)))
    assert TWICE not in ingest(store)
    assert run()[1] == NAMES
    explained = hearank("explain", "10.0.3.1", "--as-of", day(40).isoformat(), "--format", "json")
    assert json.loads(explained.stdout)["host"] == "gpu-1"
    assert "gpu-1" in hearank("incidents", "--host", "10.0.3.1:9400").stdout


def test_aliases_follow_later_imports_and_undo(hearank, store):
    ingest(store)
    hearank("import", "hosts", "-", stdin=inventory("Primary IP", ADDRESSES))
    hearank("import", "hosts", "-", stdin=inventory("Primary IP", ADDRESSES[::-1]))
    assert load_history(store, Settings()).failures["host"].to_list() == ["gpu-4"]
    hearank("import", "undo", 2)
    assert load_history(store, Settings()).failures["host"].to_list() == ["gpu-1"]
    hearank("import", "undo", 1)
    assert fleet(store) == ADDRESSES


def test_an_address_that_two_hosts_claim_joins_neither_and_is_no_cohort(hearank, store):
    ingest(store)
    result = hearank("import", "hosts", "-", stdin=inventory("IP", [ADDRESSES[0], ADDRESSES[0], "", ""]))
    assert "Several hosts claim 1 alias, such as 10.0.3.1 (gpu-1, gpu-2)" in result.stderr
    assert fleet(store) == ADDRESSES + NAMES
    assert choose_spec(load_history(store, Settings()), []).fields == ()
