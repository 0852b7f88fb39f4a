from datetime import UTC, datetime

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
        "rack r7: 16 of 16 silent since 06:25",
        "n001: silent since 06:25 (no samples)",
        "n002: down since 03:41 (made up)",
        "n003: unobserved since 2025-03-03 23:41 (no data from east)",
    ]


def test_a_wider_group_is_told_only_if_nearly_all_of_it_is_struck():
    assert told(silent=HOSTS[:25]) == ["rack r0: 16 of 16 silent since 06:25", "rack r1: 9 of 16 silent since 06:25"]
    assert told(silent=HOSTS[:60]) == ["spine p0: 60 of 64 silent since 06:25"]
    assert told(unobserved=HOSTS) == ["the fleet: 160 of 160 unobserved since 2025-03-03 23:41"]


def test_many_lone_hosts_take_few_lines():
    lines = told(silent=HOSTS[::16], down=HOSTS[1::16])
    assert (len(lines), lines[-1]) == (8, "and 13 more hosts: 10 down, 3 silent")


def test_a_part_of_the_fleet_is_told_against_whole_groups():
    assert told(HOSTS[:8], silent=HOSTS[:32]) == ["rack r0: 8 of 16 silent since 06:25"]
