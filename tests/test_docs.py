"""The manual against the product."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from hearank.settings import load_settings
from tests.support.needs import ROOT, shared_file

PAGES = [ROOT / "README.md", *ROOT.glob("CONTRIBUTING.md"), *sorted(ROOT.glob("docs/**/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def run(command, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_the_python_example_runs_as_written(tmp_path, hearank):
    hearank("simulate", "--hosts", 300, "--days", 365, "--out", tmp_path / "fleet")
    assert "probability" in run(
        [sys.executable, "-c", "\n".join(blocks("docs/reference/python.md", "python"))], tmp_path
    )


def test_the_readme_ranks_the_real_trace(tmp_path):
    (tmp_path / "fault_trace.json").symlink_to(shared_file("data/infinitehbd/fault_trace.json"))
    commands = [line for line in blocks("README.md", "sh")[1].splitlines() if line.startswith("hearank")]
    assert "The 20 riskiest of 396 hosts as of 2025-01-15" in run(["bash", "-ec", "\n".join(commands)], tmp_path)


def test_the_starting_configuration_loads():
    assert load_settings(ROOT / "configs/hearank.toml").prometheus.configured


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)(?:#([^)]*))?\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
