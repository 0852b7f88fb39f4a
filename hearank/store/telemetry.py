"""Hourly telemetry: a Parquet file for each recent hour, and one for each day once that is compacted.

A day's file supersedes that day's hour files, so there is no moment at which a reader counts an hour twice.
"""

import time
from collections import defaultdict
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from hearank.core import DAY, HOUR, Subject, remove_abandoned, warn
from hearank.domain.monitoring import STORED_TELEMETRY
from hearank.store import parquet
from hearank.store.directory import Store, UnreadableError, files_in

_DAY_NAME = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"
_HOURS_A_DAY = 24
# Superseded files stay this long, since a task that is training may have listed them and not yet read them.
_GRACE_SECONDS = 6 * 3600
# Doctor decodes the newest files up to this size. Of older ones it checks only that they are not cut short.
_DECODED_BYTES = 2**30


def add_telemetry(store: Store, rows: pl.DataFrame) -> None:
    """Keep rows. Of two for one host, metric and hour, as from replicas, the better covered stays."""
    begins = pl.col("time") - HOUR
    for (day,), of_day in rows.group_by(begins.dt.date()):
        whole = _folder(store) / f"{day}.parquet"
        if whole.exists():
            _merge(whole, [whole], of_day)
        elif of_day.get_column("time").n_unique() == _HOURS_A_DAY:
            _merge(whole, sorted(_folder(store).glob(f"{day}T*.parquet")), of_day)
        else:
            for (hour,), of_hour in of_day.group_by(begins.dt.hour()):
                path = whole.with_stem(f"{day}T{hour:02}")
                _merge(path, [path] if path.exists() else [], of_hour)


def scan_telemetry(store: Store) -> pl.LazyFrame:
    paths = []
    try:
        for path in _current_files(store):
            if parquet.looks_whole(path):
                paths.append(path)
            else:
                warn("store.damaged", Subject("store", str(path)), _damaged(path))
    except UnreadableError as error:
        warn("store.unreadable", Subject("store"), f"{error} Telemetry is left out meanwhile.")
    return parquet.scan(paths, STORED_TELEMETRY)


def tidy_telemetry(store: Store, keep: timedelta) -> None:
    """Compact finished days, and delete those more than `keep` before the newest. Hold the ingest lock."""
    days = _by_day(store)
    remove_abandoned(_folder(store))
    for day, paths in days.items():
        whole = _folder(store) / f"{day}.parquet"
        age = max(days) - day
        if age > keep:
            # The day's own file goes last, or a kill would bring its hour files back into force.
            for path in reversed(paths):
                path.unlink()
        elif whole not in paths:
            if age > DAY:
                _merge(whole, paths, STORED_TELEMETRY.to_frame())
        elif len(paths) > 1 and time.time() - whole.stat().st_mtime > _GRACE_SECONDS:
            for path in paths[1:]:
                path.unlink()


def damaged_telemetry(store: Store) -> list[str]:
    return [_damaged(path) for path in _unsound_files(store)]


def mark_damaged_telemetry(store: Store) -> None:
    """Make damage within a file show at its end, so that scans pass it over and do not fail. Hold the ingest lock."""
    for path in filter(parquet.looks_whole, _unsound_files(store)):
        with path.open("ab") as file:
            file.write(b"damaged")


def _unsound_files(store: Store) -> list[Path]:
    unsound, decoded = [], 0
    for path in reversed(_current_files(store)):
        sound = parquet.looks_whole(path)
        if sound and decoded < _DECODED_BYTES:
            decoded += path.stat().st_size
            sound = parquet.reads_whole(path, STORED_TELEMETRY)
        if not sound:
            unsound.append(path)
    return unsound


def _merge(target: Path, sources: list[Path], rows: pl.DataFrame) -> None:
    sound = [path for path in sources if parquet.reads_whole(path, STORED_TELEMETRY)]
    for path in set(sources) - set(sound):
        warn(
            "store.damaged",
            Subject("store", str(path)),
            f"{path} was damaged. Its rows are lost, but for those being read again now.",
        )
    kept = parquet.scan(sound, STORED_TELEMETRY)
    touched = pl.col("time").is_in(rows.get_column("time").unique().implode())
    both = pl.concat([kept.filter(touched).collect(), rows])
    key = ["time", "metric", "host"]
    best = both.sort(*key, "coverage", maintain_order=True).unique(key, keep="last", maintain_order=True)
    parquet.write(target, pl.concat([kept.filter(~touched), best.lazy()]))


def _folder(store: Store) -> Path:
    return store.path / "telemetry"


def _by_day(store: Store) -> dict[date, list[Path]]:
    """Each day's files, oldest day first. A day's own file sorts before its hours'."""
    days = defaultdict(list)
    for path in files_in(_folder(store), f"{_DAY_NAME}*.parquet"):
        days[date.fromisoformat(path.name[:10])].append(path)
    return days


def _current_files(store: Store) -> list[Path]:
    days = _by_day(store).items()
    return [path for day, paths in days for path in (paths[:1] if paths[0].stem == str(day) else paths)]


def _damaged(path: Path) -> str:
    day = date.fromisoformat(path.name[:10])
    return (
        f"The telemetry in {path} is damaged. Mend it with `hearank ingest --again --from {day} --to {day + DAY}`, "
        "or delete the file if the server no longer has that day."
    )
