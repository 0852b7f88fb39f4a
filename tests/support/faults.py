"""Running real commands in processes that are killed, and judging what they leave.

Starting Python costs more than any of these commands, so each is forked from a server that has imported hearank.
Nothing in the product knows of these tests: the calls that write are wrapped from outside.
"""

import itertools
import json
import multiprocessing
import os
import shutil
import signal
import sqlite3
import subprocess
import threading
from functools import partial
from pathlib import Path

import polars as pl
from click.testing import CliRunner

from hearank.cli import main
from hearank.core import EARLIEST, LATEST
from hearank.history.loading import load_history
from hearank.schedulers.kubernetes.api import NodeApi
from hearank.settings import Settings
from hearank.store import Store, current, evidence, lists, models, monitoring, moves
from hearank.store.directory import DATABASE
from hearank.store.integrity import find_damage
from hearank.tasks.work_list import ACTIONS_FILE
from tests.support.literals import remembered_literals

KILLED = -signal.SIGKILL
_FORKS = multiprocessing.get_context("forkserver")
_COMMANDS = [f"hearank.cli.commands.{name}" for name in ("import_", "ingest", "train", "rank", "run")]
_JOBS = ["hearank.tasks.nightly", "hearank.tasks.ingest", "hearank.edits.imports"]
_FORKS.set_forkserver_preload([__name__, *_COMMANDS, *_JOBS, "filelock", "pytest", "scipy.optimize"])


def invoke(store_path, *args):
    return CliRunner().invoke(main, ["--store", str(store_path), *map(str, args)], catch_exceptions=False)


def start(function, *args):
    inherited = os.sched_getaffinity(0), dict(os.environ)
    process = _FORKS.Process(target=_forked, args=(function, args, *inherited), daemon=True)
    process.start()
    return process


def _forked(function, args, cores, environment):
    # This test's, and not those of whichever test happened to start the server.
    os.sched_setaffinity(0, cores)
    os.environ.clear()
    os.environ.update(environment)
    threads = [path.read_text() for path in Path(f"/proc/{os.getppid()}/task").glob("*/comm")]
    assert "polars-0\n" not in threads, "A module runs polars on import, so a forked process would hang."
    with remembered_literals():
        function(*args)


def finish(process):
    """Its exit status."""
    process.join(600)
    process.kill()
    assert process.exitcode is not None, "it hangs"
    return process.exitcode


def command(store_path, args):
    main(["--quiet", "--store", str(store_path), *map(str, args)])


def killed_at_step(step, store_path, args):
    """Die just before the write of that number. If that is a flush, the file is first left half written."""
    steps = itertools.count()

    def wrap(function, before=lambda *_: None):
        def dying(*args, **options):
            if next(steps) == step:
                before(*args)
                _die()
            return function(*args, **options)

        return dying

    class Connection(sqlite3.Connection):
        def commit(self):
            writes = (store_path / f"{DATABASE}-journal").exists()
            (wrap(super().commit) if writes else super().commit)()

    def run(command, real=subprocess.run, **options):
        return (wrap(real) if "update" in command else real)(command, **options)

    os.fsync = wrap(os.fsync, _cut_short)
    os.replace, os.rmdir, NodeApi.patch = wrap(os.replace), wrap(os.rmdir), wrap(NodeApi.patch)
    unlink, dying_unlink = os.unlink, wrap(os.unlink)
    os.unlink = lambda path, **at: (dying_unlink if at or Path(path).exists() else unlink)(path, **at)
    sqlite3.connect, subprocess.run = partial(sqlite3.connect, factory=Connection), run
    command(store_path, args)


def killed_after(seconds, store_path, args):
    timer = threading.Timer(seconds, _die)
    timer.daemon = True
    timer.start()
    command(store_path, args)


def _die():
    os.kill(os.getpid(), signal.SIGKILL)


def _cut_short(descriptor):
    path = Path(f"/proc/self/fd/{descriptor}").resolve()
    if path.is_file():
        os.truncate(path, path.stat().st_size // 2)


def fresh_copy(source, target):
    shutil.rmtree(target, ignore_errors=True)
    if source:
        shutil.copytree(source, target)
    return target


def contents(store_path):
    """All that a user can learn from a store, but when it was written. Any damage fails the test."""
    store = Store.open(store_path, create=True)
    assert not (damage := find_damage(store)), damage
    history = load_history(store, Settings())
    frames = {
        "imports": evidence.list_imports(store).drop("imported"),
        "service_intervals": history.service_intervals,
        "failures": history.failures,
        "health": history.site_scores,
        "telemetry": history.telemetry.collect(),
    }
    kept = [lists.read_list(store, as_of) for as_of in lists.list_times(store)]
    known_models = {info.id for info in models.list_models(store)}
    assert {risks.model for risks in kept} <= known_models
    published = {path.name: path.read_text() for path in store.path.glob("published/[!.]*")}
    for name, text in published.items():
        if name == ACTIONS_FILE:
            assert isinstance(json.loads(text)["actions"], list)
        else:
            assert json.loads(text)["hosts"] if name.endswith("json") else text.endswith("\n")
    return {name: frame.sort(pl.all()).rows() for name, frame in frames.items()} | {
        "read": monitoring.read_spans(store),
        "models": known_models,
        "lists": {risks.as_of: (risks.model, risks.hosts.rows()) for risks in kept},
        "current": {risks.as_of: risks.hosts.rows() for risks in [current.read(store)] if risks},
        "moves": moves.read_moves(store, EARLIEST, LATEST, history.service_intervals["host"].to_list())
        .drop("created")
        .rows(),
        "published": published,
    }
