"""hearank as a user installs it, run from outside the checkout."""

import importlib.metadata
import re
import shutil
import sys
import zipfile

import pytest

from hearank.store.lists import save_list
from tests.support.installing import install, outside, run
from tests.support.lists import make_list
from tests.support.needs import ROOT, program


def check_demo(folder, printed):
    assert "simulated" in printed.lower()
    for finding in ("gpu-0042: down", "gpu-0030: slow", "gpu-0200 most likely killed job 48113", "explain gpu-0200"):
        assert finding in printed
    assert len(printed.splitlines()) <= 32
    assert printed.rstrip().endswith("hearank-demo/published/report.html")
    assert "<style" in (folder / "hearank-demo/published/report.html").read_text()


def test_the_wheel_holds_every_file_and_runs_the_demo(installation, demo):
    (wheel,) = installation.glob("*.whl")
    sources = [path for path in ROOT.glob("hearank/**/*") if path.is_file() and path.suffix != ".pyc"]
    assert {".sql", ".toml", ".html"} <= {path.suffix for path in sources}
    assert {str(path.relative_to(ROOT)) for path in sources} <= set(zipfile.ZipFile(wheel).namelist())
    check_demo(demo(), (demo() / "printed").read_text())


def test_a_test_follows_each_page_that_gives_steps():
    tests = "".join(path.read_text() for path in ROOT.glob("tests/installed/test_*.py"))
    followed = set(
        re.findall(r'^@pytest.mark.page\("(.*)"\)\n(?:@.*\n)*def test_\w+\(\s*reader\b', tests, re.MULTILINE)
    )
    pages = [*ROOT.glob("docs/tutorial.md"), *ROOT.glob("docs/how-to/**/*.md")]
    assert {page.relative_to(ROOT / "docs").as_posix() for page in pages} - followed == set()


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
    install(tmp_path / "clone", tmp_path)
    check_demo(tmp_path, run("hearank", "demo", **outside(tmp_path, tmp_path)))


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
