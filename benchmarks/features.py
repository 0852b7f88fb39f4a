"""Features for every host on every training date, against pandas, on a simulated fleet."""

import tempfile
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from benchmarks import _pandas_baseline
from benchmarks.measure import Figure, time_call
from hearank.edits import imports
from hearank.features.index import Index
from hearank.features.spec import choose_spec
from hearank.features.table import PAPER_GROUPS, add_features, feature_names
from hearank.features.training import training_dates
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.simulation.files import write_tables
from hearank.simulation.fleet import Scenario, simulate
from hearank.simulation.paperwork import Paperwork
from hearank.store import Store

TODAY = datetime(2026, 1, 1, tzinfo=UTC)


def run(hosts: int = 10_000) -> Iterator[Figure]:
    settings = Settings()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_tables(Paperwork.of(simulate(Scenario(hosts, 730), TODAY)).tables(), folder)
        store = Store.open(folder / "store", create=True)
        imports.import_hosts(store, settings, folder / "hosts.csv")
        imports.import_failures(store, settings, folder / "failures.csv")
        history, tables = load_history(store, settings), _pandas_baseline.read_fleet(folder)
    dates = training_dates(history.until(TODAY), settings.training)

    def ours() -> pl.DataFrame:
        fleet = Index.of(history)
        return add_features(fleet, fleet.queries(dates), choose_spec(history, PAPER_GROUPS))

    def theirs() -> pd.DataFrame:
        return _pandas_baseline.features(*tables, list(map(pd.Timestamp, dates)))

    rows = _check_equal(ours(), theirs())
    seconds, baseline = time_call(ours, 5), time_call(theirs, 1)
    yield Figure(
        f"The paper's features, {hosts:,} hosts on {len(dates)} dates ({rows:,} rows, equal values)",
        f"{seconds:.2f} s ({baseline / seconds:.1f}x faster)",
        f"pandas by date: {baseline:.1f} s",
        "20x faster",
        baseline >= 20 * seconds,
    )


def _check_equal(ours: pl.DataFrame, theirs: pd.DataFrame) -> int:
    ours = ours.sort("as_of", "host")
    for name in ("host", *feature_names(ours)):
        if ours[name].dtype.is_numeric():
            np.testing.assert_allclose(ours[name].to_numpy(), theirs[name].to_numpy(float), 1e-5, 1e-5, err_msg=name)
        elif ours[name].to_list() != theirs[name].tolist():
            raise AssertionError(f"{name} differs")
    return ours.height
