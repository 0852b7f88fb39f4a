"""Removing what is no longer needed. Hold the store's lock, so that no model or list is being written."""

import shutil
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from hearank.core import StoreError, remove_abandoned
from hearank.store import lists, models
from hearank.store.directory import Store

_MODEL_FOLDER = f"{'[0-9]' * 8}-*-{'[0-9a-f]' * 8}"


def sweep(store: Store) -> None:
    """Remove the half-written models and scratch files of killed jobs. No reader sees them, but they take space."""
    for folder in model_folders(store):
        if (folder / models.MANIFEST).exists():
            remove_abandoned(folder)
        else:
            shutil.rmtree(folder, ignore_errors=True)
    for folder in store.path.iterdir():
        remove_abandoned(folder)


def expire(store: Store, before: datetime, spared_model: str | None) -> None:
    """Delete the lists from before a time, and such models as no other list used."""
    times = lists.list_times(store)
    expired = [time for time in times if time < before]
    unused = {info.id for info in models.list_models(store) if info.as_of < before} - {spared_model}
    for time in times[len(expired) :]:
        with suppress(StoreError):  # a damaged list needs no model
            if unused:
                unused.discard(lists.read_list(store, time).model)
    try:
        for time in expired:
            lists.list_path(store, time).unlink()
        for folder in model_folders(store):
            if folder.name in unused:
                (folder / models.MANIFEST).unlink()  # first, so that it is gone at once and whole
                shutil.rmtree(folder)
    except OSError as error:
        raise StoreError(f"Cannot delete {error.filename}: {error.strerror}. Check its permissions.") from error


def model_folders(store: Store) -> list[Path]:
    return sorted((store.path / "models").glob(_MODEL_FOLDER))
