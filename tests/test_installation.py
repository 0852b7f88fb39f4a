"""hearank as a user installs it, run from outside the checkout."""

import importlib.metadata
import re
import subprocess
import sys
import sysconfig
import venv
import zipfile

import pytest

from hearank.store.lists import save_list
from tests.support.lists import make_list
from tests.support.needs import ROOT, program


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install_and_demonstrate(requirement, folder):
    """The new environment borrows the dependencies of this one, but not its hearank."""
    venv.create(home := folder / "venv", symlinks=True)
    run(sys.executable, "-m", "pip", "--python", home / "bin/python", "install", "--no-deps", requirement, cwd=folder)
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    outside = {"cwd": folder, "env": {"PATH": str(home / "bin"), "HOME": str(folder)}}
    assert run("python", "-c", "import hearank; print(hearank.__file__)", **outside).startswith(str(packages))

    printed = run("hearank", "demo", **outside)
    assert "simulated" in printed.lower()
    assert re.search(r"explain gpu-\d+", printed)
    assert "<style" in (folder / "hearank-demo/published/report.html").read_text()


def test_the_wheel_holds_every_file_and_runs_the_demo(tmp_path):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("*.whl")
    sources = [path for path in ROOT.glob("hearank/**/*") if path.is_file() and path.suffix != ".pyc"]
    assert {".sql", ".toml", ".html"} <= {path.suffix for path in sources}
    assert {str(path.relative_to(ROOT)) for path in sources} <= set(zipfile.ZipFile(wheel).namelist())
    install_and_demonstrate(wheel, tmp_path)


@pytest.mark.long
def test_an_install_from_git_runs_the_demo(tmp_path):
    program("git")
    install_and_demonstrate(f"git+{ROOT.as_uri()}", tmp_path)


@pytest.mark.parametrize(
    ("module", "extra", "args"),
    [
        ("distributed", "dask", ["backtest", "--dask", "tcp://127.0.0.1:1"]),
        ("kubernetes", "kubernetes", ["sync", "kubernetes", "--kubeconfig", "/dev/null"]),
    ],
)
def test_a_missing_extra_names_the_command_that_installs_it(store, hearank, monkeypatch, module, extra, args):
    save_list(store, make_list({"gpu1": 0.1}))
    monkeypatch.setitem(sys.modules, module, None)
    assert re.search(rf"pip install \S+\[{extra}\]", hearank(*args, status=1).stderr)
    assert extra in importlib.metadata.metadata("hearank").get_all("Provides-Extra")
