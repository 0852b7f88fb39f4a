"""Copying a store while tasks write to it.

No task is held up. Files are only ever replaced whole, and whatever points at a file is written after it: a watermark
after its telemetry, a pin or a list after its model. Copying in the opposite order leaves nothing dangling.
"""

import os
import shutil
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from hearank.core import InputError, StoreError, atomic_path, make_folder, sync_to_disk
from hearank.store import models
from hearank.store.directory import DATABASE, FOLDERS, Store, files_in
from hearank.store.housekeeping import model_folders
from hearank.store.manifest import MANIFEST


def copy_store(store: Store, target: Path) -> int:
    """Make `target` a store of its own, whole or not at all. Returns its size in bytes."""
    if target.resolve().is_relative_to(store.path.resolve()):
        raise InputError(f"{target} is inside the store, and would be lost with it. Choose a place outside.")
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise InputError(f"{target} already exists, and was left alone. Give each backup a new name.")
    with atomic_path(target.resolve()) as scratch:
        # As private as the store.
        scratch.mkdir(store.path.stat().st_mode & 0o777 | 0o700)
        _copy_database(store, scratch / DATABASE)
        with suppress(FileNotFoundError):
            shutil.copy2(store.path / MANIFEST, scratch)
            sync_to_disk(scratch / MANIFEST)
        for name in [name for name in FOLDERS if name != "models"]:
            _copy_files(store.path / name, scratch / name)
            os.utime(scratch)  # a sign of life, or a second backup would take a slow one for abandoned
        for folder in model_folders(store):
            _copy_model(folder, scratch / folder.relative_to(store.path))
        return sum(path.stat().st_size for path in scratch.rglob("*") if path.is_file())


def _copy_database(store: Store, target: Path) -> None:
    with store.reading() as source:
        source.execute("SELECT count(*) FROM sqlite_master")  # which waits for a writer, but not for ever
        try:
            with closing(sqlite3.connect(target)) as copy:
                source.backup(copy)
                source.rollback()  # writers need not wait for the check
                (verdict,) = copy.execute("PRAGMA quick_check(1)").fetchone()
        except sqlite3.OperationalError as error:
            raise OSError(str(error)) from error  # the trouble is with the copy, not the store
    if verdict != "ok":
        raise StoreError(f"{store.path / DATABASE} is damaged, so no backup was made. Restore an earlier one.")


def _copy_model(source: Path, target: Path) -> None:
    """A manifest is written last and deleted first, so a model that has one before and after was whole throughout."""
    manifest = source / models.MANIFEST
    if manifest.exists():
        _copy_files(source, target)
        if not manifest.exists() and target.exists():
            shutil.rmtree(target)


def _copy_files(source: Path, target: Path) -> None:
    """Look again whenever a file has gone, since it may have been compacted into a new one."""
    missed = True
    while missed:
        missed = False
        for path in [path for path in files_in(source, "[!.]*") if path.exists() and not (target / path.name).exists()]:
            make_folder(target)
            try:
                (shutil.copytree if path.is_dir() else shutil.copy2)(path, target / path.name)
            except FileNotFoundError:
                if path.exists():
                    raise
                missed = True
            else:
                sync_to_disk(target / path.name)
    if target.exists():
        sync_to_disk(target)
