"""Asking for a refresh from another process: a file is touched. However often that happens, it is one request."""

from contextlib import suppress
from pathlib import Path

from hearank.core import StoreError, make_folder
from hearank.settings.operations import RefreshSettings
from hearank.store.directory import Store


def prompt(store: Store, settings: RefreshSettings) -> None:
    path = _path(store, settings)
    try:
        make_folder(path.parent)
        path.touch()
    except OSError as error:
        raise StoreError(
            f"Cannot touch {path}: {error.strerror}. Let `serve` write there, or set refresh.prompt_file."
        ) from error


def last_prompt(store: Store, settings: RefreshSettings) -> int | None:
    """A value that each prompt changes. It is never compared with a clock, since another machine's may have set it."""
    with suppress(OSError):
        return _path(store, settings).stat().st_mtime_ns
    return None


def _path(store: Store, settings: RefreshSettings) -> Path:
    return settings.prompt_file or store.path / "prompts" / "refresh"
