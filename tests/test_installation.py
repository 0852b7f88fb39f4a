"""hearank as a user installs it, run from outside the checkout."""

import importlib.metadata
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from datetime import timedelta

import pytest

from hearank.core import now
from hearank.store.lists import save_list
from tests.support.lists import make_list
from tests.support.needs import ROOT, program
from tests.support.prometheus import DAY, TEMP, Series, prometheus
from tests.support.slurm import NODES, slurm_cluster


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(requirement, folder):
    """The new environment borrows the dependencies of this one, but not its hearank."""
    venv.create(home := folder / "venv", symlinks=True)
    run(sys.executable, "-m", "pip", "--python", home / "bin/python", "install", "--no-deps", requirement, cwd=folder)
    (packages,) = home.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    outside = {"cwd": folder, "env": {"PATH": str(home / "bin"), "HOME": str(folder)}}
    assert run("python", "-c", "import hearank; print(hearank.__file__)", **outside).startswith(str(packages))
    return outside


def demonstrate(outside):
    printed = run("hearank", "demo", **outside)
    assert "simulated" in printed.lower()
    for finding in ("gpu-0042: down", "gpu-0030: slow", "gpu-0200 most likely killed job 48113", "explain gpu-0200"):
        assert finding in printed
    assert len(printed.splitlines()) <= 32
    assert printed.rstrip().endswith("hearank-demo/published/report.html")
    assert "<style" in (outside["cwd"] / "hearank-demo/published/report.html").read_text()


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    run(sys.executable, "-m", "build", "--wheel", "--outdir", folder := tmp_path_factory.mktemp("wheel"), ROOT)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def outside(wheel):
    return install(wheel, wheel.parent)


def test_the_wheel_holds_every_file_and_runs_the_demo(wheel, outside):
    sources = [path for path in ROOT.glob("hearank/**/*") if path.is_file() and path.suffix != ".pyc"]
    assert {".sql", ".toml", ".html"} <= {path.suffix for path in sources}
    assert {str(path.relative_to(ROOT)) for path in sources} <= set(zipfile.ZipFile(wheel).namelist())
    demonstrate(outside)


@pytest.mark.real_clock
def test_the_quick_start_leads_from_prometheus_to_a_list_an_action_and_a_dry_run(outside, tmp_path):
    series, end = Series(now() - timedelta(days=3)), 3 * DAY
    for node in NODES:
        series.add(TEMP, node, 50, 0, end, 5)
        series.xids(node, {0: 0} | ({end - 90: 79} if node == "gpu03" else {}), end, 5)
    steps = re.findall(r"^```sh\n(.*?)^```", (ROOT / "docs/quick-start.md").read_text(), re.MULTILINE | re.DOTALL)
    with prometheus(tmp_path / "prometheus", series.write(tmp_path / "series.om")) as url, slurm_cluster() as slurm:
        site = {"PROMETHEUS": url, "SLURM_CONF": str(slurm.conf), "PATH": f"{outside['env']['PATH']}:/usr/bin:/bin"}
        printed = run("bash", "-ec", "".join(steps[:2]), cwd=tmp_path, env=outside["env"] | site)
        assert "hearank" not in str(slurm.nodes())
    assert re.search(r"\b1 +gpu03 ", printed)
    assert re.search(r"reset +gpu03 ", printed)
    assert re.search(r"gpu03 +risky", printed)
    assert "Nothing was changed" in printed


@pytest.mark.long
def test_an_install_from_the_tracked_files_runs_the_demo(tmp_path):
    """Never by a `git+file://` address: pip makes a partial clone, and from a shallow repository git then starts
    fetches without end. The checkout's own repository, which may be shallow, is only asked for its files' names."""
    git, source = program("git"), tmp_path / "source"
    for name in run(git, "ls-files", "-z", cwd=ROOT).split("\0")[:-1]:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name, follow_symlinks=False)
    commit = "-c", "user.name=Test", "-c", "user.email=test@example.org", "commit", "--message=All"
    for args in (["init"], ["add", "--force", "."], commit, ["clone", ".", tmp_path / "clone"]):
        run(git, *args, cwd=source, env={"HOME": str(tmp_path)})  # with no variable that names another repository
    demonstrate(install(tmp_path / "clone", tmp_path))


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
