import json
from dataclasses import replace

import polars as pl
import pytest

from hearank.core import Diagnostic, Subject
from hearank.store import lists
from tests.support.diagnostics import codes
from tests.support.lists import make_list

HOSTS = [f"gpu-{number:05}" for number in range(3000)]


def about(*hosts):
    return Diagnostic("hosts.unobserved", "warning", Subject("hosts", *hosts), "They stopped.")


@pytest.mark.parametrize("named", [HOSTS[:1], HOSTS[:21], HOSTS[::2], HOSTS, ["a-stranger", *HOSTS[5:90], "z"]])
def test_a_stored_list_knows_each_host_that_a_diagnostic_is_about_and_its_header_stays_small(store, named):
    risks = make_list({host: number % 7 / 10 for number, host in enumerate(HOSTS)}, diagnostics=(about(*named),))
    lists.save_list(store, risks)
    read, path = lists.latest_list(store), lists.list_path(store, risks.as_of)
    assert read.diagnostics == risks.diagnostics
    assert read.says_the_same_as(risks)
    assert len(pl.read_parquet_metadata(path)["hearank"]) < 1200
    assert len(json.dumps(read.header())) < 1200


def test_a_list_that_was_stored_with_plain_notes_keeps_them(store):
    risks = make_list({"a": 0.1})
    header = {name: value for name, value in risks.header().items() if name != "diagnostics"} | {"notes": ["Old."]}
    risks.hosts.write_parquet(lists.list_path(store, risks.as_of), metadata={"hearank": json.dumps(header)}, mkdir=True)
    assert lists.latest_list(store).notes == ("Old.",)


def test_a_host_is_told_only_of_what_bears_on_it():
    tie = Diagnostic("list.tie", "info", Subject("list"), "Some tie.")
    risks = make_list({"a": 0.1, "b": 0.1}, diagnostics=(about("a"), tie)).checked("held", "Held.")
    assert codes(risks.diagnostics_on(["a"])) == ["list.held", "hosts.unobserved"]
    assert codes(risks.checked("confirmed", "Fine.").diagnostics_on(["b"])) == ["list.confirmed"]


def test_a_source_that_has_left_hosts_unobserved_bears_on_those_alone():
    west, loki = (Diagnostic("source.down", "warning", Subject("source", name), "Down.") for name in ("west", "loki"))
    risks = make_list({"e": 0.2, "w": 0.1}, diagnostics=(west, loki))
    risks = replace(risks, hosts=risks.hosts.with_columns(unobserved_source=pl.Series([None, "west"])))
    assert (risks.diagnostics_on(["e"]), risks.diagnostics_on(["w"])) == ((loki,), (west, loki))
