"""Run a command so that it cannot take the machine down: `python -m tests.support.limits [OPTIONS] COMMAND...`.

A watch on all its descendants ends them when they pass a limit. Processes can multiply faster than a watch looks, so
the kernel caps them too: through a cgroup for root, which RLIMIT_NPROC does not bind, and by that limit for others.
"""

import ctypes
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import click
import psutil

OVER_A_LIMIT = 125
_GIB = 2**30
_LARGEST_FILE = 4 * _GIB
_PR_SET_CHILD_SUBREAPER = 36


@contextmanager
def _pids_cgroup(most):
    """Yield the file by which a process joins a new cgroup under ours, or None if none can cap processes."""
    own = Path("/proc/self/cgroup")
    paths = dict(line.split(":", 2)[1:] for line in own.read_text().splitlines()) if own.exists() else {}
    parent = f"pids{paths['pids']}" if "pids" in paths else f".{paths.get('', '')}"  # version 1, or else 2
    group = Path("/sys/fs/cgroup", parent, f"hearank-tests-{os.getpid()}")
    with suppress(OSError):
        group.mkdir()
    try:
        if is_capped := (group / "pids.max").exists():
            (group / "pids.max").write_text(str(most))
        yield group / "cgroup.procs" if is_capped else None
    finally:
        with suppress(OSError):
            group.rmdir()


def _confine(cgroup, tasks):
    resource.setrlimit(resource.RLIMIT_FSIZE, (_LARGEST_FILE, _LARGEST_FILE))
    if cgroup:
        cgroup.write_text(str(os.getpid()))
    elif os.getuid():
        mine = [one for one in psutil.process_iter(["uids"]) if one.info["uids"].real == os.getuid()]
        resource.setrlimit(resource.RLIMIT_NPROC, (_use_of(mine)[0] + tasks,) * 2)


def _use_of(processes):
    """Their threads, and their memory in bytes. What they share counts once for each."""
    threads = memory = 0
    for process in processes:
        with suppress(psutil.Error):
            threads, memory = threads + process.num_threads(), memory + process.memory_info().rss
    return threads, memory


def _descendants():
    return psutil.Process().children(recursive=True)


def _end_descendants():
    while left := _descendants():
        for stop in (signal.SIGSTOP, signal.SIGKILL):  # all stand still first, so that none takes another's place
            for process in left:
                with suppress(psutil.Error):
                    process.send_signal(stop)
        psutil.wait_procs(left, timeout=0.2)


def _watch(process, tasks, gib, seconds):
    """The limit that it passed, or None once it has ended by itself."""
    deadline = time.monotonic() + seconds
    while process.poll() is None:
        threads, memory = _use_of(_descendants())
        if threads >= tasks:
            return f"{tasks} processes and threads"
        if memory > gib * _GIB:
            return f"{gib:g} GiB"
        if time.monotonic() > deadline:
            return f"{seconds:g} s"
        time.sleep(0.25)
    return None


@click.command(context_settings={"allow_interspersed_args": False, "show_default": True})
@click.option("--tasks", default=1000, help="The most processes and threads.")
@click.option("--gib", default=8.0, help="The most memory.")
@click.option("--seconds", default=1800.0, help="The longest time.")
@click.argument("command", nargs=-1, required=True)
def main(tasks, gib, seconds, command):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)  # an orphan stays our descendant
    with _pids_cgroup(tasks) as cgroup:
        if not cgroup and not os.getuid():
            click.echo("No cgroup can cap root's processes here, so they are only watched.", err=True)
        try:
            process = subprocess.Popen(command, preexec_fn=lambda: _confine(cgroup, tasks))
            passed = _watch(process, tasks, gib, seconds)
        finally:
            _end_descendants()
    if passed:
        click.echo(f"\nEnded at the limit of {passed}.", err=True)
    sys.exit(OVER_A_LIMIT if passed else process.returncode)


if __name__ == "__main__":
    main()
