import gc
import logging
import os
import shutil
from contextlib import ExitStack

import pytest
from click.testing import CliRunner
from hypothesis import settings

from hearank.cli import allocator, main
from hearank.store import Store
from tests.support.clock import fixed_clock, reset_clock
from tests.support.cores import keep_to_own_share
from tests.support.literals import remembered_literals

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


def pytest_configure(config):
    config.add_cleanup((stack := ExitStack()).close)
    stack.enter_context(fixed_clock())  # before any module of tests is imported, as some read the time then
    stack.enter_context(remembered_literals())
    # Readline sets it behind Python's back. Messages would be wrapped by it, at places that depend on a path's length.
    os.environ.pop("COLUMNS", None)
    os.unsetenv("COLUMNS")
    worker, workers = os.environ.get("PYTEST_XDIST_WORKER", "gw0"), os.environ.get("PYTEST_XDIST_WORKER_COUNT", 1)
    keep_to_own_share(int(worker.removeprefix("gw")), int(workers))
    gc.set_threshold(100_000)  # as the command line does, whichever test is the first to call it
    os.environ[allocator.VARIABLE] = allocator.BETWEEN_STEPS  # likewise, for the workers and what they start


def pytest_collection_finish():
    gc.freeze()  # what the imports made is never garbage, so no collection need look through it


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    reset_clock(real=bool(item.get_closest_marker("real_clock")))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything that a test can need, so there a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI: {report.longrepr}"
    return report


@pytest.fixture(autouse=True)
def _isolated(monkeypatch):
    for name in [name for name in os.environ if name.startswith("HEARANK_")]:
        monkeypatch.delenv(name)
    yield
    logging.getLogger("hearank").setLevel(logging.NOTSET)


@pytest.fixture
def store(tmp_path):
    return Store.open(tmp_path / "store", create=True)


@pytest.fixture(scope="module")
def once(tmp_path_factory):
    """Do some work on a store. A module's later tests get a copy of that store, and the same result."""
    done = {}

    def run(name, store, work):
        if name in done:
            shutil.rmtree(store.path)
            shutil.copytree(done[name][1], store.path)
        else:
            done[name] = work(), shutil.copytree(store.path, tmp_path_factory.mktemp("once") / "store")
        return done[name][0]

    return run


@pytest.fixture
def hearank(tmp_path):
    """Run the real command line on the test's own store, and check its exit status. A traceback fails the test."""

    def run(*args, status=0, stdin=None):
        environment = {"HEARANK_STORE": str(tmp_path / "store")}
        result = CliRunner().invoke(main, list(map(str, args)), input=stdin, env=environment, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run
