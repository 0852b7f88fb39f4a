"""Work spread over a real Dask scheduler and two workers on loopback, one of which is killed at work."""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import polars as pl
import pytest
from distributed import Client

from hearank.core.errors import InputError, SourceError
from hearank.core.executors import open_executor
from hearank.core.times import parse_time
from tests.support.daemons import daemon, wait_for
from tests.support.faults import contents, fresh_copy, invoke
from tests.support.needs import free_port
from tests.support.small_fleet import TODAY

LOOPBACK = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


class Cluster:
    def __init__(self, folder, stack):
        self.folder, self.stack, port = folder, stack, free_port()
        self.address = f"tcp://127.0.0.1:{port}"
        self.scheduler = self._start("scheduler", "--port", port)
        self.client = stack.enter_context(Client(self.address, timeout=90, set_as_default=False))

    def _start(self, role, *args):
        command = sys.executable, "-m", f"distributed.cli.dask_{role}", *LOOPBACK, *args
        return self.stack.enter_context(daemon(self.folder / f"{role}.log", *command, cwd=self.folder))

    def add_worker(self):
        """Returns its process and its address."""
        before = set(self.client.nthreads())
        process = self._start("worker", self.address, "--no-nanny", "--nthreads", 1)
        return process, wait_for(lambda: set(self.client.nthreads()) - before).pop()

    @contextmanager
    def losing_a_worker(self):
        """A new worker must import hearank for its first task, which leaves ample time to catch it at work."""
        process, address = self.add_worker()

        def kill():
            wait_for(lambda: self.client.call_stack().get(address))
            process.kill()

        with ThreadPoolExecutor(1) as pool:
            killed = pool.submit(kill)
            yield
            killed.result()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with ExitStack() as stack:
        cluster = Cluster(tmp_path_factory.mktemp("dask"), stack)
        cluster.add_worker()
        yield cluster


def test_backtest_folds(cluster, used, hearank, tmp_path):
    def scores(*more):
        options = "--from", "2025-01-10", "--retrain-days", 7, "--rankers", "prior,decayed-count"
        hearank("backtest", *options, "--scores", tmp_path / "scores.parquet", *more)
        return pl.read_parquet(tmp_path / "scores.parquet")

    with cluster.losing_a_worker():
        spread = scores("--dask", cluster.address)
    assert spread["as_of"].n_unique() > 4
    assert spread.equals(scores())


def test_a_backfill(cluster, fleet, tmp_path):
    config = tmp_path / "hearank.toml"
    config.write_text(f'prometheus = {{url = "{fleet.url}", window = "12h"}}')

    def backfill(*more):
        done = invoke(path := fresh_copy(None, tmp_path / "store"), "--config", config, "ingest", "--to", TODAY, *more)
        assert done.exit_code == 0, done.output
        return contents(path)

    with cluster.losing_a_worker():
        spread = backfill("--dask", cluster.address)
    assert len(spread["failures"]) == 2
    assert spread == backfill()


def test_a_study(cluster, used, hearank, tmp_path):
    def study(*more):
        options = "--ranker", "prior", "--retrain-days", 14, "--figure", tmp_path / "figure.svg", "--format", "json"
        return json.loads(hearank("study", "cold-start", *options, *more).stdout)

    with cluster.losing_a_worker():
        spread = study("--dask", cluster.address)
    assert spread == study()


def test_errors_come_back_as_hearanks_own(cluster):
    """Last, since it ends the scheduler."""
    with open_executor(cluster.address) as executor:
        with pytest.raises(InputError, match="'soon' is not a time"):
            list(executor.map(parse_time, ["2025-01-01", "soon"]))
        results = executor.map(abs, range(100))
        assert next(results) == 0
        cluster.client.close()
        cluster.scheduler.kill()
        with pytest.raises(SourceError, match="was lost"):
            list(results)
