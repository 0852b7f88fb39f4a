"""The shipped ways to run unattended. The chart has tests of its own."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

from tests.support.needs import ROOT, program

SHIPPED = ROOT / "pipelines"
INSTALLED = "/opt/hearank/bin"


def test_systemd_accepts_the_units(tmp_path):
    for unit in (SHIPPED / "systemd").iterdir():
        (tmp_path / unit.name).write_text(unit.read_text().replace(INSTALLED, str(Path(sys.executable).parent)))
    units = [*tmp_path.glob("*.timer"), tmp_path / "hearank@run.service", tmp_path / "hearank-refresh.service"]
    done = subprocess.run([program("systemd-analyze"), "verify", "--man=no", *units], capture_output=True, text=True)
    # A misspelt key is only a warning, so any word about our units counts.
    assert (done.returncode, "hearank" in done.stderr) == (0, False), done.stderr


def shipped_commands():
    for line in re.findall(r"^#?(?:[0-9*]+ ){5}hearank hearank (.*)$", (SHIPPED / "crontab").read_text(), re.M):
        yield shlex.split(line.partition(">/dev/null")[0].replace(r"$(date +\%F)", "2025-03-01"))
    for timer in sorted(SHIPPED.glob("systemd/*.timer")):
        yield re.findall(r"^Unit=hearank@(\w+)\.service$", timer.read_text(), re.M)
    yield json.loads(re.search(r"^CMD (.*)$", (SHIPPED / "Dockerfile").read_text(), re.M)[1])
    yield re.search(r"^ExecStart=\S+ (.*)$", (SHIPPED / "systemd/hearank-refresh.service").read_text(), re.M)[1].split()


def test_hearank_knows_every_shipped_command_and_option(hearank):
    commands = list(shipped_commands())
    assert len(commands) == 8
    for args in commands:
        assert "Examples:" in hearank(*args, "--help").stdout
