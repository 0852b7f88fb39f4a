"""The limits that `make test-long` runs under. Each command here is harmless, even if its limit should not hold."""

import subprocess
import sys

import psutil
import pytest

from tests.support.limits import OVER_A_LIMIT
from tests.support.needs import ROOT


def limited(*args):
    command = [sys.executable, "-m", "tests.support.limits", *map(str, args)]
    return subprocess.run(command, cwd=ROOT, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("limit", "script", "named"),
    [
        ("--seconds=0.1", "sleep 60", "0.1 s"),
        ("--gib=0.05", f"{sys.executable} -S -c 'import time; held = b\"x\" * 10**8; time.sleep(60)'", "0.05 GiB"),
        ("--tasks=4", "sleep 60 & sleep 60 & sleep 60 & wait", "4 processes"),
    ],
)
def test_a_command_is_ended_at_a_limit(limit, script, named):
    done = limited(limit, "sh", "-c", script)
    assert (done.returncode, named in done.stderr) == (OVER_A_LIMIT, True)


def test_its_status_is_kept_and_a_server_that_it_leaves_is_ended():
    done = limited("sh", "-c", "sleep 60 >/dev/null 2>&1 & echo $!; exit 3")
    assert (done.returncode, psutil.pid_exists(int(done.stdout))) == (3, False)
