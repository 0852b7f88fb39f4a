"""A process of either version that stays, as the one inside `schedule` does, and refreshes when it is told to."""

import gc
import importlib
import json
import logging
import os
import re
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from typing import Any, Self

import polars as pl

SOURCE = "made up"


class Session:
    def __init__(self, python: list[str], store: Path) -> None:
        from hearank.cli import allocator  # here, since the release runs this file too

        # As each version's command line sets it.
        keeping = allocator.BETWEEN_REFRESHES if python == [sys.executable] else allocator.BETWEEN_STEPS
        environment = os.environ | {allocator.VARIABLE: keeping}
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        self._process = subprocess.Popen([*python, "-P", __file__, store], text=True, env=environment, **pipes)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._process.communicate()

    def add(self, span: tuple[datetime, datetime], source: str = SOURCE, **frames: pl.DataFrame) -> None:
        """As a poll does if the span is empty, and otherwise an ingest."""
        with tempfile.TemporaryDirectory() as folder:
            for name, rows in frames.items():
                rows.write_parquet(Path(folder, name))
            self._ask(times=span, source=source, folder=folder)

    def refresh(self, as_of: datetime) -> tuple[float, float]:
        """Its seconds, and the process's peak memory so far in MiB."""
        return tuple(self._ask(times=[as_of]))

    def prepare(self, present: datetime) -> float:
        """What today's version does between refreshes, and its seconds."""
        return self._ask(times=[present], step="prepare")[0]

    def _ask(self, **request: object) -> Any:
        print(json.dumps(request, default=str), file=self._process.stdin, flush=True)
        return json.loads(self._process.stdout.readline())


def _serve(path: str) -> None:
    from hearank.domain.attempts import ATTEMPTS
    from hearank.domain.monitoring import Batch
    from hearank.settings import Settings
    from hearank.store import Store, monitoring

    package = "tasks" if importlib.util.find_spec("hearank.tasks") else "jobs"
    store = Store.open(path, create=True)
    refresher = importlib.import_module(f"hearank.{package}.refresh").Refresher(store, Settings())
    gc.set_threshold(100_000)
    logging.disable(logging.WARNING)
    for request in map(json.loads, sys.stdin):
        times, began = tuple(map(datetime.fromisoformat, request["times"])), time.perf_counter()
        if folder := request.get("folder"):
            frames = {part.name: pl.read_parquet(part) for part in Path(folder).iterdir()}
            if "attempts" in frames:
                frames["attempts"] = frames["attempts"].select(list(ATTEMPTS))  # the release has fewer columns
                if package == "tasks":
                    importlib.import_module("hearank.store.sources").add_log_source(store, request["source"])
            monitoring.add_batch(store, request["source"], Batch(times, **frames))
        else:
            getattr(refresher, request.get("step", "refresh"))(*times)
        seconds = time.perf_counter() - began
        peak = int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
        print(json.dumps([seconds, peak]), flush=True)


if __name__ == "__main__":
    _serve(sys.argv[1])
