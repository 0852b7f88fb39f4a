"""What the commands say of hosts that are not up, and which hosts they hand to a shell."""

import csv
import json
from datetime import timedelta

import pytest

from hearank.core import now
from hearank.domain.hostlist import expand_hostlist
from hearank.publish.exports import export_list
from hearank.store.lists import save_list
from hearank.store.manifest import admit
from tests.support.diagnostics import codes
from tests.support.lists import make_list

HOSTS = [f"n{number:02}" for number in range(64)]
RACKS = {"rack": {host: f"r{number // 16}" for number, host in enumerate(HOSTS)}}
FLAT = dict.fromkeys(HOSTS, 0.01)


def troubled(**more):
    """The last rack is silent, n01 is down and n02 unobserved. Only n20 is riskier than the rest."""
    risks = {host: risk for host, risk in FLAT.items() if host != "n01"} | {"n20": 0.3}
    return make_list(risks, down=["n01"], silent=HOSTS[48:], unobserved=["n02"], metadata=RACKS, **more)


@pytest.fixture
def excluded(hearank):
    return lambda *options: expand_hostlist(hearank("top", "--format", "hostlist", *options).stdout.strip())


@pytest.mark.parametrize("options", [[], ["--by", "rack"], ["--changes"]])
def test_top_leads_with_the_status_of_the_newest_refresh(store, hearank, options):
    save_list(store, make_list(FLAT, metadata=RACKS, as_of=now() - timedelta(hours=5)))
    admit(store, troubled(), daily=False)
    lines = hearank("top", *options).stdout.splitlines()
    assert [line.partition(" since ")[0] for line in lines[:4]] == [
        "rack r3: 16 of 16 silent",
        "n01: down",
        "n02: unobserved",
        "",
    ]
    document = json.loads(hearank("top", "--format", "json", *options).stdout)
    assert [trouble["text"] for trouble in document["troubles"]] == lines[:3]
    assert sorted(host["host"] for host in document["not_up"]) == ["n01", "n02", *HOSTS[48:]]
    assert codes(hearank("top", "--format", "csv", *options)) == ["hosts.not-up"]


def test_a_hostlist_has_every_host_that_is_not_up_and_none_for_a_tie(store, excluded):
    save_list(store, troubled())
    assert excluded() == excluded("--count", 30) == ["n01", "n02", "n20", *HOSTS[48:]]
    assert (
        excluded("--by", "rack") == excluded("--by", "rack", "--count", 2) == ["n01", "n02", *HOSTS[16:32], *HOSTS[48:]]
    )
    assert excluded("--where", "rack=r0") == ["n01", "n02"]
    assert excluded("--where", "host=n02", "--where", "host=n01") == ["n01", "n02"]
    assert excluded("--where", "rack=r2") == []
    assert excluded("--percent", 100) == HOSTS


def test_a_gap_that_the_whole_fleet_shares_excludes_no_host(store, hearank, excluded):
    save_list(store, make_list(FLAT, unobserved=HOSTS, silent=["n07"], metadata=RACKS))
    assert excluded() == ["n07"]
    assert hearank("top").stdout.startswith("the fleet: 63 of 64 unobserved")


def test_a_gap_in_one_rack_excludes_it_even_where_only_that_rack_is_asked_for(store, excluded):
    save_list(store, make_list(FLAT, unobserved=HOSTS[:16], metadata=RACKS))
    assert excluded("--where", "rack=r0") == excluded() == HOSTS[:16]


def test_the_published_files_have_every_host_that_is_not_up(tmp_path):
    export_list(troubled(), tmp_path, 1)
    rows = [(row["host"], row["status"]) for row in csv.DictReader((tmp_path / "latest.csv").read_text().splitlines())]
    assert rows == [
        ("n20", "ranked"),
        ("n02", "unobserved"),
        *((host, "silent") for host in HOSTS[48:]),
        ("n01", "down"),
    ]
    document = json.loads((tmp_path / "latest.json").read_text())
    assert (len(document["not_up"]), document["troubles"][0]["name"]) == (18, "r3")


@pytest.mark.parametrize(
    "name", ["n;ls", "a$(id)b", "a`id`", "two words", "-x", "n1\nn2", "n[1-9]", "n1,n2", "a'b", "*"]
)
def test_a_name_that_a_shell_could_misread_is_in_no_host_list(store, hearank, name):
    save_list(store, make_list({name: 0.001, "a": 0.01, "b": 0.02, "c": 0.5}, down=[name + "2"]))
    for command, printed in (
        (["place", "--gpus", 16, "--format", "sbatch"], "--nodes=2 --nodelist=a,b\n"),
        (["top", "--format", "hostlist"], "c\n"),
    ):
        result = hearank(*command)
        assert (result.stdout, "hosts.name-withheld" in codes(result)) == (printed, True)
    placed = json.loads(hearank("place", "--gpus", 24, "--format", "json").stdout)
    assert (placed["left_out"]["odd_name"], placed["spares"]["hosts"]) == ([name], [])
