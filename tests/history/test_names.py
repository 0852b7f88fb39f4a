import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hearank.history.names.matching import all_aliases, unify_names


def unified(*sources, aliases=None):
    frames = [pl.DataFrame({"host": names}, {"host": pl.String}) for names in sources]
    return [frame["host"].to_list() for frame in unify_names(frames, aliases or {})]


@pytest.mark.parametrize("listed", ["Node-7", "node-7.Example.com"])
def test_the_inventory_spells_the_name(listed):
    assert unified([listed], ["NODE-7", "node-7", "node-7.example.com."], []) == [[listed], [listed] * 3, []]


@pytest.mark.parametrize("names", [["n1", "n1.east.example", "n1.west.example"], ["10", "10.0.0.1"], ["gpu", "gpu.1"]])
def test_names_that_may_be_different_hosts_stay_apart(names):
    assert unified(names[:1], names) == [names[:1], names]


def test_an_alias_settles_an_ambiguous_short_name():
    names = ["N1", "n1.east.example", "n1.west.example"]
    assert unified(names, aliases={"n1": names[1]}) == [[names[1], names[1], names[2]]]


def test_an_alias_covers_other_spellings_and_yields_to_the_inventory():
    assert unified(["new"], ["OLD", "old.example.com"], aliases={"old": "NEW"}) == [["new"], ["new", "new"]]


def test_an_alias_can_rename_the_inventory():
    assert unified(["n1.example.com"], ["N1"], aliases={"n1.example.com": "n1"}) == [["n1"], ["n1"]]


@given(st.lists(st.from_regex(r"[aAb](\.[xXy])?", fullmatch=True)).flatmap(st.permutations))
def test_order_is_irrelevant_and_full_names_never_merge(names):
    result = dict(zip(names, unified(names)[0], strict=True))
    assert result == dict(zip(sorted(names), unified(sorted(names))[0], strict=True))
    full = [name for name in names if "." in name]
    assert len({result[name] for name in full}) == len({name.lower() for name in full})


def test_ports_are_dropped_unless_they_tell_hosts_apart():
    aliases = {"10.0.0.1:9400": "a", "10.0.0.1:9401": "b", "10.0.0.2": "c", "fd00::7": "d", "[fd00::8]:9400": "e"}
    names = ["10.0.0.1", "10.0.0.1:9401", "10.0.0.2:9400", "[fd00::7]", "[fd00::8]"]
    assert unified(names, aliases=aliases) == [["10.0.0.1", "b", "c", "d", "e"]]


def test_the_configuration_beats_the_tables_aliases_and_renames_their_hosts():
    service_intervals = pl.DataFrame({"host": ["old", "b"], "meta.aliases": ["10.0.0.1, b", "10.0.0.2"]})
    configured = {"old": "new", "10.0.0.2": "c"}
    assert all_aliases(configured, service_intervals) == configured | {"10.0.0.1": "new"}
