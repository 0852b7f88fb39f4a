"""Drivers and the like change while the hardware stays."""

import re

import numpy as np
import polars as pl
import pytest

from hearank import Workspace
from hearank.cli.commands.import_.receipts import show_receipt
from hearank.core import InputError
from hearank.domain.attributes import is_attribute
from hearank.edits.imports import Stated, import_hosts
from hearank.features.exposure import Service
from hearank.features.index import Index
from hearank.history.loading import load_history
from hearank.publish.metrics import list_metrics
from hearank.settings import Settings
from hearank.store.evidence import add_import, list_imports, undo_import
from tests.support.fleets import day, failure, fill, interval
from tests.support.importing import days, lines

HEAD = "host,in_service_from,lot,driver"
FLEET = f"{HEAD} a,2024-01-01,x,550 b,2024-01-01,x,550"
ROLLOUT = "host,in_service_from,driver a,2024-03-01,570 b,2024-03-01,570"


@pytest.fixture
def imported(store, tmp_path):
    def history(*tables, **stated):
        for table in tables:
            (path := tmp_path / "hosts.csv").write_text(lines(table))
            import_hosts(store, Settings(), path, stated=Stated(**stated))
        return load_history(store, Settings(), day(300))

    return history


def drivers(history):
    """The start of host a's hardware, and the start, end and driver of each span."""
    return " ".join(days(history.spans.filter(host="a").select("in_service_from", "start", "end", "meta.driver")))


CHANGED = "01-01,01-01,03-01,550 01-01,03-01,,570"
SWAPPED = "01-01,01-01,03-01,550 03-01,03-01,,{}"


@pytest.mark.parametrize(
    ("tables", "spans"),
    [
        ([f"{FLEET} a,2024-03-01,x,570"], CHANGED),
        ([FLEET, ROLLOUT], CHANGED),
        ([FLEET, ROLLOUT, ROLLOUT, FLEET], CHANGED),
        ([f"{HEAD},in_service_until a,2024-01-01,x,550,2024-02-29 a,2024-03-01,x,570,"], CHANGED),
        ([f"{HEAD},notes a,2024-01-01,x,550,new a,2024-03-01,x,570,CHG-12"], CHANGED),
        (["host,lot,driver a,x,550 b,x,550", ROLLOUT], ",,03-01,550 ,03-01,,570"),
        (["host,lot a,x b,x", ROLLOUT], ",,03-01, ,03-01,,570"),
        (
            [FLEET, ROLLOUT, "host,in_service_from,driver a,2024-04-01,550"],
            "01-01,01-01,03-01,550 01-01,03-01,04-01,570 01-01,04-01,,550",
        ),
        ([FLEET, ROLLOUT, "host,in_service_until a,2024-05-01"], "01-01,01-01,03-01,550 01-01,03-01,05-01,570"),
        ([FLEET, ROLLOUT, "host,in_service_from a,2024-05-01"], CHANGED.replace(",,", ",05-01,") + " 05-01,05-01,,570"),
        ([f"{FLEET} a,2024-03-01,y,570"], SWAPPED.format(570)),
        ([f"{FLEET} a,2024-03-01,x,550"], SWAPPED.format(550)),
        (
            [f"{HEAD},in_service_until a,2024-01-01,x,550,2024-02-10 a,2024-03-01,x,570,"],
            "01-01,01-01,02-10,550 03-01,03-01,,570",
        ),
        ([FLEET, "host,driver a,551"], "01-01,01-01,,551"),
    ],
)
def test_a_dated_row_changes_an_attribute_or_else_the_hardware(imported, tables, spans):
    assert drivers(imported(*tables)) == spans


def test_an_import_says_which_rows_are_changes_and_a_change_leaves_a_host_down(store, tmp_path, capsys):
    def told(table):
        (path := tmp_path / "hosts.csv").write_text(lines(table))
        show_receipt("table", import_hosts(store, Settings(), path, stated=Stated(on_conflict="add")))
        return re.findall(r"Read as a (change|swap) .*?: (.*?)\.", capsys.readouterr().out)

    assert told(FLEET) == []
    Workspace(store.path).import_failures(pl.DataFrame({"host": ["a", "b"], "start": "2024-02-20", "end": ""}))
    assert told(f"{HEAD} a,2024-03-01,x,570 b,2024-03-01,y,570") == [("change", "1 row (a)"), ("swap", "1 row (b)")]
    assert load_history(store, Settings(), day(300)).failures.filter("open")["host"].to_list() == ["a"]
    # An earlier date for the same driver leaves the first one with nothing to change.
    assert told(f"{HEAD} a,2024-02-25,x,570") == [("change", "1 row (a)"), ("swap", "1 row (a)")]


@pytest.mark.parametrize("date", ["02-20", "03-10"])
def test_a_rollout_that_is_dated_anew_is_no_swap(imported, date):
    imported(FLEET, ROLLOUT)
    moved = f"host,in_service_from,driver a,2024-{date},570"
    with pytest.raises(InputError, match="--on-conflict correct"):
        imported(moved)
    assert drivers(imported(moved, on_conflict="correct")) == CHANGED.replace("03-01", date)


def test_the_past_has_the_values_of_its_time(imported, store):
    history = imported(FLEET, ROLLOUT, "host,in_service_from,driver,bios a,2024-04-01,550,2.1")
    for number, driver in ((30, "550"), (70, "570"), (100, "550")):
        then, derived = history.until(day(number)), load_history(store, Settings(), day(number))
        assert then.service_intervals["meta.driver"][0] == driver
        assert then.service_intervals.equals(derived.service_intervals)
        assert then.attributes.equals(derived.attributes)


def test_an_inventory_that_shows_another_driver_days_later_dates_the_change(store):
    def take(number, driver, **terms):
        table = pl.DataFrame([interval("a", driver=driver)])
        add_import(store, "hosts", service_intervals=table, taken=day(number), **terms)
        return drivers(load_history(store, Settings(), day(300)))

    take(10, "505")
    assert take(10.1, "550") == take(59.9, "550") == "01-01,01-01,,550"
    assert take(60, "570") == take(61, "570") == CHANGED
    assert take(91, "550") == "01-01,01-01,03-01,550 01-01,03-01,04-01,570 01-01,04-01,,550"
    undo_import(store, int(list_imports(store)["id"].max()))
    assert drivers(load_history(store, Settings(), day(300))) == CHANGED


def test_names_tell_attributes_from_hardware():
    assert all(map(is_attribute, ["driver", "nvidia_driver", "vbios", "bmc_fw", "os_image", "kernel", "nic_version"]))
    assert not any(map(is_attribute, ["rack", "lot", "position", "bmc_ip", "hw_version", "server", "gpu_model"]))


def test_time_down_is_shared_out_among_the_spans(store):
    fill(store, [interval("a", driver="550"), interval("a", 20, driver="570")], [failure("a", 0), failure("a", 15, 30)])
    index = Index.of(load_history(store, Settings(), day(40)))
    exposure = Service.of(index, index.spans(["driver"])).exposure_at(int(day(32).timestamp()))
    assert exposure.observed_days(1e9) == pytest.approx([0, 15, 2], abs=0.01)


def test_exposure_and_failures_go_to_the_driver_of_their_time_and_a_host_keeps_its_rank(tmp_path):
    """Half of a fleet has failed 2.8 times as often since it got a driver, 45 days ago."""
    hosts, random = [f"n{number:03}" for number in range(600)], np.random.default_rng(0)
    times = [(host, time) for host in hosts for time in random.uniform(0, 300, random.poisson(1.5))]
    times += [(host, time) for host in hosts[::2] for time in random.uniform(255, 300, random.poisson(0.405))]
    times += [("n000", time) for time in range(150, 250, 12)]
    failures = pl.DataFrame([(host, day(time)) for host, time in times], ["host", "start"], orient="row")
    site = Workspace(tmp_path / "store")
    site.import_hosts(pl.DataFrame({"host": hosts, "in_service_from": day(0), "driver": "550"}))
    site.import_failures(failures)
    before = site.run(day(300)).hosts.filter(host="n000").row(0, named=True)

    site.import_hosts(pl.DataFrame({"host": hosts[::2], "in_service_from": day(255), "driver": "570"}))
    site.train(day(300))
    risks = site.rank(day(300))
    after = risks.hosts.filter(host="n000").row(0, named=True)
    assert after["rank"] <= before["rank"] <= 10
    assert (after["meta.driver"], after["incidents"]) == ("570", before["incidents"])
    said = re.search(r"driver 570 fails at ([\d.]+)x", str(site.explain("n002", day(300))))
    assert 2.2 <= float(said[1]) <= 3.4

    (rollout,) = site.risk_list(day(300)).rollouts
    assert (rollout.field, rollout.value, rollout.since, rollout.hosts) == ("driver", "570", "2024-09-12", 300)
    assert 2 < rollout.ratio < 3.6
    assert rollout.diagnostic() in risks.diagnostics
    assert (
        f'hearank_rollout_failure_ratio{{field="driver",value="570"}} {rollout.ratio}' in list_metrics(risks).decode()
    )
