import json
from datetime import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

import hearank as package
from hearank import api as package_api
from tests.support.track_record import HOSTS, TAG, TODAY, add_fleet, add_list, ago


def test_the_declared_names_are_all_there_is():
    public = {name for name in dir(package) if name[0].isupper() and name != "Any" and not name.isupper()}
    assert public | set(package_api.__all__) == set(package.__all__)
    assert all(getattr(package, name).__name__ == name for name in package.__all__)


def test_the_whole_job_from_python(hearank, tmp_path):
    hearank("simulate", "--hosts", 200, "--days", 200, "--end", "2025-01-01", "--out", tmp_path)
    fleet = package.Workspace(tmp_path / "store")
    with pytest.raises(package.NotEnoughDataError):
        fleet.top()
    fleet.import_hosts(tmp_path / "hosts.csv")
    assert fleet.import_failures(tmp_path / "failures.csv").new_events == fleet.incidents()["events"].sum()
    model, risks = fleet.train("2024-12-01"), fleet.rank("2024-12-01")
    assert (risks.model, risks.simulated) == (model.id, True)
    assert fleet.top(5).equals(risks.top(5))
    assert fleet.explain(risks.hosts["host"][0]).rank == 1
    assert fleet.run("2024-12-02").model == model.id
    assert fleet.backtest(rankers=["decayed-count"]).table.select(pl.min("auc")).item() > 0.5
    with pytest.raises(package.InputError, match="not a time"):
        fleet.rank("yesterday")


FAILURES = pl.DataFrame(
    {
        "host": ["007", "b, c"],
        "start": pl.Series([datetime.fromisoformat(f"2025-01-0{day} 12:00") for day in (1, 2)]),
        "xid": [79, None],
    }
).with_columns(pl.col("start").dt.replace_time_zone("Asia/Tokyo"))


def as_pandas(frame):
    return pd.DataFrame(frame.to_dict(as_series=False))


@pytest.mark.parametrize(
    "form",
    [lambda frame: frame, pl.DataFrame.lazy, as_pandas, lambda frame: as_pandas(frame).set_index(frame.columns[0])],
    ids=["polars", "lazy", "pandas", "indexed"],
)
def test_a_frame_is_read_as_its_file_would_be(tmp_path, form):
    fleet, start = package.Workspace(tmp_path / "store"), FAILURES["start"][0]
    fleet.import_hosts(form(pl.DataFrame({"host": ["007", "b, c", "d"], "gpus": [8, None, 4]})))
    fleet.import_failures(form(FAILURES))
    assert fleet.incidents().select("host", "start", "xids").row(0) == ("007", start, [79])
    FAILURES.write_csv(tmp_path / "failures.csv")
    assert fleet.import_failures(tmp_path / "failures.csv").new_events == 0
    assert fleet.import_gpus(form(pl.DataFrame({"gpu": [1650000000001], "host": ["d"]})), at=start).new_cards == 1
    jobs = pl.DataFrame({"job": [1], "hosts": [["007", "d"]], "start": "2025-01-01", "end": start, "state": "FAILED"})
    fleet.import_jobs(form(jobs))
    assert (fleet.measured_impact().jobs, fleet.measured_impact().interruptions) == (1, 1)
    with pytest.raises(package.InputError, match=r"frame, row \d.*soon"):
        fleet.import_failures(form(pl.DataFrame({"host": ["d"], "start": ["soon"]})))


def test_what_is_no_table_is_refused_by_name(tmp_path):
    with pytest.raises(package.InputError, match="not a list"):
        package.Workspace(tmp_path / "store").import_hosts(["a", "b"])


def test_results_are_the_commands_and_display_as_text(hearank, store):
    hosts = [*HOSTS[:39], TAG]
    add_fleet(store, [("gpu-1", ago(9)), (TAG, ago(8))], hosts, until_today=True)
    add_list(store, ago(10), hosts)
    add_list(store, TODAY, hosts[::-1])
    fleet = package.Workspace(store.path)

    def command(*args):
        return json.loads(hearank(*args, "--format", "json").stdout)

    placement, card = fleet.place(8, candidates=[TAG, "gpu-1"]), fleet.scorecard()
    assert (
        fleet.place(32, candidates="gpu-[5-20]").hosts
        == command("place", "--gpus", 32, "--candidates", "gpu-[5-20]")["hosts"]
    )
    assert card.table["hit@5%"].to_list() == [row["hit@5%"]["value"] for row in command("scorecard")["rankers"]]
    assert fleet.domains("rack").to_dicts() == command("top", "--by", "rack")["domains"]
    assert (fleet.actions(budget=0), "<table" in fleet.actions(budget=0)._repr_html_()) == ([], True)
    fleet.import_failures(pl.DataFrame({"host": [TAG], "start": [ago(1)], "xid": [119]}))  # which asks for a reset
    for result in (placement, card, fleet.risk_list(), fleet.actions()):
        assert "&lt;img" in result._repr_html_()
        assert "<img" not in result._repr_html_()
    assert isinstance(placement, package.Placement)


def test_frames_and_times_as_people_have_them(store):
    fleet = package.Workspace(store.path)
    odd = pl.DataFrame({"host": [b"a"], "thing": pl.Series([object()], dtype=pl.Object), "raw": [b"\xff"]})
    assert fleet.import_hosts(odd).new_spells == 1
    fleet.import_failures(pd.DataFrame({"host": [b"a"], "start": ["2025-01-01"]}).set_index("host", drop=False))
    assert fleet.incidents()["host"].to_list() == ["a"]
    add_list(store, TODAY)
    assert fleet.risk_list(TODAY.date()).is_stale("2099-01-01")
    assert not fleet.risk_list(np.datetime64(TODAY.date())).is_stale(TODAY.replace(tzinfo=None))
    with pytest.raises(package.InputError):
        fleet.top(horizon=7)
