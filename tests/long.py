"""`make test-long`: the long tests, each file by itself and under limits, and then a summary."""

import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryDirectory

import click

from tests.support.cores import keep_to_own_share
from tests.support.needs import ROOT

_LIMITED = sys.executable, "-m", "tests.support.limits"
_PYTEST = sys.executable, "-m", "pytest", "-m", "long", "-q", "-p", "no:cacheprovider"
# These wait on the real clock for most of half an hour, so they run beside the others.
_WAITING = "tests/test_live_slow.py", "tests/test_live_status.py"


def _files(paths):
    """Those that have long tests. The ones with most go first, as they tend to take longest."""
    found = subprocess.run([*_LIMITED, *_PYTEST, "--collect-only", *paths], cwd=ROOT, capture_output=True, text=True)
    if found.returncode:
        raise click.ClickException(f"No long tests could be collected.\n{found.stdout}{found.stderr}")
    tests = Counter(line.partition("::")[0] for line in found.stdout.splitlines() if "::" in line)
    return [file for file, _ in tests.most_common()]


def _run(file):
    """Whether it passed, and its line of the summary."""
    began = time.monotonic()
    with TemporaryDirectory() as scratch:
        command = [*_LIMITED, *_PYTEST, "-ra", "--tb=short", f"--basetemp={scratch}/t", file]
        done = subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    click.echo(f"==== {file}\n{done.stdout}")
    passed, last_line = done.returncode == 0, done.stdout.strip().rpartition("\n")[2]
    return passed, f"{'ok' if passed else 'FAILED':6} {time.monotonic() - began:5.0f} s  {file}: {last_line}"


@click.command()
@click.option("--workers", default=2, show_default=True, help="How many files run at once.")
@click.argument("paths", nargs=-1)
def main(workers, paths):
    numbers, files = iter(range(workers)), _files(paths)
    with (
        ThreadPoolExecutor(workers, initializer=lambda: keep_to_own_share(next(numbers), workers)) as working,
        ThreadPoolExecutor(len(_WAITING)) as waiting,
    ):
        runs = [(waiting if file in _WAITING else working).submit(_run, file) for file in files]
    outcomes = [run.result() for run in runs]
    failed = sum(not passed for passed, _ in outcomes)
    click.echo("\n".join([*(line for _, line in outcomes), f"{failed} of {len(outcomes)} files failed."]))
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
