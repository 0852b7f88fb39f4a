from dataclasses import replace
from datetime import UTC, datetime, timedelta

import polars as pl

from hearank.domain.troubles import find_troubles, say_troubles
from tests.support.lists import make_list

AS_OF = datetime(2025, 3, 4, 6, 41, tzinfo=UTC)
HOSTS = [f"n{number:03}" for number in range(160)]
PLACES = {
    "rack": {host: f"r{number // 16}" for number, host in enumerate(HOSTS)},
    "switch": {host: f"s{number // 16}" for number, host in enumerate(HOSTS)},
    "spine": {host: f"p{number // 64}" for number, host in enumerate(HOSTS)},
    "model": dict.fromkeys(HOSTS, "H100"),
}


def told(among=None, down=(), **statuses):
    risks = {host: 0.01 for host in HOSTS if host not in down}
    listed = make_list(risks, as_of=AS_OF, down=down, metadata=PLACES, topology=("switch", "spine"), **statuses)
    return say_troubles(find_troubles(listed, among and pl.Series(among)))


def test_a_rack_is_told_as_a_rack_and_a_lone_host_by_name():
    assert told() == []
    assert told(silent=[*HOSTS[112:128], "n001"], down=["n002"], unobserved=["n003"]) == [
        "rack r7: 16 of 16 silent since 06:25 (no samples)",
        "n001: silent since 06:25 (no samples)",
        "n002: down since 03:41 (made up)",
        "n003: unobserved since 2025-03-03 23:41 (no data from east)",
    ]


def test_a_wider_group_is_told_only_if_nearly_all_of_it_is_struck():
    assert told(silent=HOSTS[:25]) == [
        "rack r0: 16 of 16 silent since 06:25 (no samples)",
        "rack r1: 9 of 16 silent since 06:25 (no samples)",
    ]
    assert told(silent=HOSTS[:60]) == ["spine p0: 60 of 64 silent since 06:25 (no samples)"]
    assert told(unobserved=HOSTS) == ["the fleet: 160 of 160 unobserved since 2025-03-03 23:41 (no data from east)"]


def lines_of(metadata=None, **states):
    """Each host's status, minutes in it, and cause."""
    listed = make_list(dict.fromkeys({*HOSTS, *states}, 0.01), as_of=AS_OF, metadata=metadata)
    rows = [(host, status, AS_OF - timedelta(minutes=ago), cause) for host, (status, ago, cause) in states.items()]
    changed = pl.DataFrame(rows, ["host", "status", "status_since", "status_cause"], orient="row")
    return say_troubles(find_troubles(replace(listed, hosts=listed.hosts.update(changed, on="host"))))


def test_lone_hosts_of_one_status_cause_and_moment_share_a_line():
    dark = {host: ("silent", 16 - n / 8, "dark") for n, host in enumerate(HOSTS[9:17])}
    others = {"n020": ("silent", 30, "dark"), "n021": ("silent", 16, "other"), "n 1": ("silent", 17, "dark")}
    assert lines_of(**dark, **others) == [
        "n[009-016]: 8 hosts silent since 06:25 (dark)",
        "n021: silent since 06:25 (other)",
        "n 1: silent since 06:24 (dark)",
        "n020: silent since 06:11 (dark)",
    ]
    assert told(silent=HOSTS[::4]) == ["n[000,004,008] and 37 more: 40 hosts silent since 06:25 (no samples)"]


def test_faults_and_silences_do_not_crowd_each_other_out():
    silent = {host: ("silent", 5 * n, "dark") for n, host in enumerate(HOSTS[:10])}
    faults = {host: ("down", 100 + 5 * n, "Xid 79") for n, host in enumerate(HOSTS[10:19])}
    *lines, more = lines_of(**silent, **faults, n100=("down", 1, "cordoned"))
    assert [line.partition(":")[0] for line in lines] == [*HOSTS[:7], *HOSTS[10:17]]
    assert more == "and 6 more hosts: 3 down, 3 silent"


def test_a_fault_is_named_even_in_a_rack_that_is_cordoned():
    rack = dict.fromkeys(HOSTS[:16], ("down", 16, "cordoned")) | {"n003": ("down", 60, "Xid 79")}
    assert lines_of(PLACES, **rack) == [
        "n003: down since 05:41 (Xid 79)",
        "rack r0: 15 of 16 down as planned since 06:25 (cordoned)",
    ]


def test_a_part_of_the_fleet_is_told_against_whole_groups():
    assert told(HOSTS[:8], silent=HOSTS[:32]) == ["rack r0: 8 of 16 silent since 06:25 (no samples)"]


def test_hosts_that_left_in_turn_and_as_planned_are_not_told_as_a_dead_rack():
    causes = ["scaled in first"] * 8 + ["deleted from Kubernetes"] * 7 + ["dark"]
    rack = {host: ("silent", 20 * (n + 1), cause) for n, (host, cause) in enumerate(zip(HOSTS, causes, strict=False))}
    assert lines_of(PLACES, **rack) == [
        "n015: silent since 01:21 (dark)",
        "rack r0: 15 of 16 silent as planned, the first since 01:41 (mostly: scaled in first)",
    ]
    unlike = {host: ("silent", 16, host) for host in HOSTS[:16]}
    assert lines_of(PLACES, **unlike) == ["rack r0: 16 of 16 silent since 06:25"]


def test_slow_hosts_are_told_as_a_rack_only_if_they_share_a_cause():
    racks = {"rack": dict.fromkeys(HOSTS[:8], "r1")}
    unrelated = {host: ("slow", 20, f"GPU {n} is held back by heat") for n, host in enumerate(HOSTS[:4])}
    assert lines_of(racks, **unrelated) == [
        f"n00{n}: slow since 06:21 (GPU {n} is held back by heat)" for n in range(4)
    ]
    alike = dict.fromkeys(HOSTS[4:8], ("slow", 20, "Link mlx5_0/1 is down"))
    assert lines_of(racks, **unrelated, **alike)[0] == "rack r1: 4 of 8 slow since 06:21 (Link mlx5_0/1 is down)"
