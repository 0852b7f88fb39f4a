"""Removing what is no longer needed. Hold the store's lock, so that no model or list is being written."""

import shutil
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from hearank.core import StoreError, remove_abandoned
from hearank.store import models, moves
from hearank.store.directory import Store, files_in
from hearank.store.list_files import read_file
from hearank.store.manifest import read_manifest

_MODEL_FOLDER = f"{'[0-9]' * 8}-*-{'[0-9a-f]' * 8}"


def sweep(store: Store) -> None:
    """Remove the half-written models and scratch files of killed tasks. No reader sees them, but they take space."""
    for folder in model_folders(store):
        if models.is_finished(folder):
            remove_abandoned(folder)
        else:
            shutil.rmtree(folder, ignore_errors=True)
    for folder in store.path.iterdir():
        remove_abandoned(folder)


def expire(store: Store, before: datetime, spared_model: str | None) -> None:
    """Delete the lists from before a time, with their revisions and moves, and such models as no other list used."""
    kept = read_manifest(store).entries
    expired = [entry for entry in kept if entry.daily and entry.as_of < before]
    unused = {info.id for info in models.list_models(store) if info.as_of < before} - {spared_model}
    for entry in set(kept).difference(expired):
        with suppress(StoreError):  # a damaged list needs no model
            if unused:
                unused.discard(read_file(store, entry).model)
    try:
        for path in moves.files_before(store, before):
            path.unlink()
        for entry in reversed(expired):  # so that a kill leaves no revision to pass for the first
            (store.path / entry.file).unlink()
        for folder in model_folders(store):
            if folder.name in unused:
                (folder / models.MANIFEST).unlink()  # first, so that it is gone at once and whole
                shutil.rmtree(folder)
    except OSError as error:
        raise StoreError(f"Cannot delete {error.filename}: {error.strerror}. Check its permissions.") from error


def model_folders(store: Store) -> list[Path]:
    return files_in(store.path / "models", _MODEL_FOLDER)
