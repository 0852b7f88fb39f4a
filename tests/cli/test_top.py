import json
import subprocess
import sys

import pytest
from click.shell_completion import BashComplete

from hearank.cli import main
from hearank.store.lists import save_list
from tests.support.diagnostics import codes
from tests.support.lists import make_list
from tests.support.track_record import FORMULA, HOSTS, TAG, TODAY, add_list, ago, first


@pytest.fixture
def top(hearank, store, tmp_path):
    (tmp_path / "pools.toml").write_text("[fleet.pools.back]\nrack = ['r2', 'r3']")
    add_list(store, TODAY, first("gpu-25", without=["gpu-1", "gpu-3"]), down=["gpu-1"])
    return lambda *args: json.loads(
        hearank("top", "--config", tmp_path / "pools.toml", "--format", "json", *args).stdout
    )


@pytest.mark.parametrize(
    ("options", "hosts"),
    [
        ("", [25, 2]),
        ("--count 3", [25, 2, 4]),
        ("--where rack=r1 --percent 20", [11, 12]),
        ("--where rack=r1 --where rack=r2 -n 2", [25, 11]),
        ("--where rack=r1 --where host=gpu-15", [15]),
        ("--where host=gpu-[24-26],GPU-2 -n 3", [25, 2, 24]),
        ("--pool back --percent 10", [25, 21]),
        ("--pool back --where rack=r3", [31]),
        (f"--where host=gpu-40 --count {10**30}", [40]),
    ],
)
def test_choosing_hosts(top, options, hosts):
    assert [host["host"] for host in top(*options.split())["hosts"]] == [f"gpu-{number}" for number in hosts]


def test_a_filter_keeps_fleet_ranks_and_narrows_the_rest(top):
    document = top("--where", "rack=r1")
    assert (document["hosts"][0]["rank"], document["ranked"], document["down"]) == (10, 10, [])


@pytest.mark.parametrize(
    ("options", "status", "message"),
    [
        ("--count 3 --percent 5", 2, "not both"),
        ("--percent nan", 2, "not a percentage"),
        ("--where r1", 2, "FIELD=VALUE"),
        ("--where rak=r1", 1, "Did you mean 'rack'"),
        ("--where rack=r11", 1, "No host has rack 'r11'. Did you mean 'r1'"),
        ("--where rack=r1 --where host=gpu-2", 1, "matches all of"),
        ("--where host=gpu-[39-41]", 1, "No host has host 'gpu-41'"),
        ("--where host=gpu-[1-", 1, "unmatched bracket"),
        ("--pool front", 1, "no pool 'front'"),
        ("--since 2099-01-01", 1, "must be before"),
    ],
)
def test_mistakes_are_explained(top, hearank, options, status, message):
    assert message in hearank("top", *options.split(), status=status).stderr


def test_entries_and_exits(top, store, hearank):
    assert top("--changes")["changes"] is None
    assert "first list" in hearank("top", "--changes").stdout
    add_list(store, ago(5), first("gpu-25"))
    add_list(store, ago(1), model="older")

    changes = top("--changes", "--count", 3)["changes"]
    assert [(host["host"], host["previous_rank"]) for host in changes["entered"]] == [("gpu-25", 25), ("gpu-4", 4)]
    assert [(host["host"], host["reason"]) for host in changes["left"]] == [
        ("gpu-1", "made up"),  # a host that is down keeps the list's own words
        ("gpu-3", "out of service"),
    ]
    assert changes["new_model"]
    assert top("--changes", "--pool", "back")["changes"]["left"][0]["reason"] == "others overtook it"
    assert [host["host"] for host in top("--since", ago(3))["changes"]["entered"]] == ["gpu-2"]
    assert hearank("top", "--changes", "--format", "hostlist").stdout == "gpu-25\n"
    assert "1 host entered the top 2 and 1 left it" in hearank("top", "--changes").stdout


@pytest.mark.parametrize("changes", [[], ["--changes"]])
@pytest.mark.parametrize("output", ["table", "json", "csv", "hostlist"])
def test_the_lists_notes_are_shown_once_in_every_format(store, hearank, output, changes):
    save_list(store, make_list({"a": 0.1}, notes=("Nothing was read since Monday.",)))
    result = hearank("top", "--format", output, *changes)
    assert codes(result.stderr) == ([] if output == "json" else ["list.doubtful"])
    assert ("since Monday" in result.stdout) == (output == "json")


def test_a_rerun_hides_none_of_the_days_changes(top, store):
    add_list(store, ago(1))
    add_list(store, ago(0, hours=1), first("gpu-25"))
    assert [host["host"] for host in top("--changes")["changes"]["entered"]] == ["gpu-25"]


def test_a_field_that_yesterdays_list_lacked_still_filters(top, store):
    save_list(store, make_list({host: 0.1 + (host == "gpu-12") / 10 for host in HOSTS}, as_of=ago(1)))
    (left,) = top("--changes", "--where", "rack=r1")["changes"]["left"]
    assert (left["host"], left["reason"]) == ("gpu-12", "its risk fell")


@pytest.mark.parametrize("options", [[], ["--changes"]])
def test_odd_names_stay_text(store, hearank, options):
    add_list(store, ago(1))
    add_list(store, TODAY, [TAG, FORMULA, *HOSTS[2:]])
    assert TAG in hearank("top", *options).stdout
    assert f"'{FORMULA}," in hearank("top", "--format", "csv", *options).stdout
    withheld = hearank("top", "--format", "hostlist", *options)
    assert (withheld.stdout, codes(withheld)) == ("\n", ["hosts.name-withheld"])


@pytest.mark.parametrize(
    ("option", "typed", "offered"),
    [
        ("--where", "", ["host=", "rack="]),
        ("--where", "ra", ["rack=r0", "rack=r1", "rack=r2", "rack=r3"]),
        ("--where", "host=gpu-4", ["host=gpu-4", "host=gpu-40"]),
        ("--pool", "b", ["back"]),
    ],
)
def test_the_shell_completes_from_the_store(top, store, tmp_path, option, typed, offered):
    def complete(folder):
        words = ["--store", str(folder), "top", "--config", str(tmp_path / "pools.toml"), option]
        return [item.value for item in BashComplete(main, {}, "hearank", "").get_completions(words, typed)]

    assert complete(store.path) == offered
    assert complete(tmp_path / "none") == (offered if option == "--pool" else [])


@pytest.mark.parametrize(
    ("args", "unwanted"),
    [("--help", "polars"), ("top --changes --where rack=r1", "scipy"), ("top --format hostlist", "scipy")],
)
def test_starting_imports_nothing_heavy(top, store, args, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "hearank", "--store", store.path, *args.split()]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "click" in imported
    assert not imported & {unwanted, "numpy", "pydantic", "torch"}


def test_lots_are_compared_by_their_hosts_and_not_by_their_size(hearank, store):
    lots = {"large": (900, 0.02), "middling": (600, 0.03), "small": (200, 0.09)}
    risks = {f"{lot}-{n}": risk for lot, (hosts, risk) in lots.items() for n in range(hosts)}
    save_list(store, make_list(risks, metadata={"lot": {host: host.partition("-")[0] for host in risks}}))

    rows = json.loads(hearank("top", "--by", "lot", "--format", "json").stdout)["domains"]
    assert [(row["rank"], row["domain"]) for row in rows] == [(1, "small"), (2, "middling"), (3, "large")]
    assert rows[0]["relative_risk"] == pytest.approx(0.09 / 0.024)
    assert rows[0]["probability"] == pytest.approx(1)
    table = hearank("top", "--by", "lot").stdout
    assert "100.0%" not in table
    assert ["1", "small", "9.00%", "3.75"] in [line.split()[:4] for line in table.splitlines()]
    assert "hearank compare --by lot" in table
