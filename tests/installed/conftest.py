import os
import shutil
import sys

import pytest
from filelock import FileLock

from tests.support.installing import Reader, install, outside, run
from tests.support.needs import ROOT


@pytest.fixture(scope="session")
def made_once(tmp_path_factory):
    """Fill a folder of this name, unless another test or worker of this run has."""
    base = tmp_path_factory.getbasetemp()
    base = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base

    def make(name, fill):
        folder = base / name
        with FileLock(base / f"{name}.lock"):
            if not (folder / "done").exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                (folder / "done").touch()
        return folder

    return make


@pytest.fixture(scope="session")
def installation(made_once):
    """A folder with the wheel, and `venv` where it is installed."""

    def fill(folder):
        run(sys.executable, "-m", "build", "--wheel", "--outdir", folder, ROOT)
        install(*folder.glob("*.whl"), folder)

    return made_once("installation", fill)


@pytest.fixture(scope="session")
def demo(made_once, installation):
    """Gives a folder where `hearank demo` has run, with what it `printed`."""

    def fill(folder):
        (folder / "printed").write_text(run("hearank", "demo", **outside(installation, folder)))

    return lambda: made_once("demo", fill)


@pytest.fixture
def reader(request, installation, demo, tmp_path):
    """Follows the page that the test is marked with, and has to reach its end. Its hearank has the real clock."""
    reader = Reader(*request.node.get_closest_marker("page").args, installation, tmp_path / "reader", demo)
    failed = request.session.testsfailed
    yield reader
    reader.leave()
    if request.session.testsfailed == failed:
        assert reader.left == [], "The test did not run these blocks"
