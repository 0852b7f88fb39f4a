import polars as pl
import pytest

import hearank as package


def test_the_declared_names_are_all_there_is():
    public = {name for name in dir(package) if name[0].isupper() and name != "Any" and not name.isupper()}
    assert public | {"RiskList", "Workspace"} == set(package.__all__)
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
