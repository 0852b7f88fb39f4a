"""Writes that a reader sees whole or not at all."""

import os
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from hearank.core.errors import StoreError

PARTIAL_SUFFIX = ".partial"
_PARTIAL_PREFIX = ".hearank-"
# Far longer than any write stands still, so that no lock is needed to tell that its writer has died.
_ABANDONED_SECONDS = 6 * 3600


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a scratch path beside `target`. The file or folder that the block makes there replaces it durably."""
    scratch = target.parent / f"{_PARTIAL_PREFIX}{uuid4().hex[:12]}{PARTIAL_SUFFIX}"
    try:
        make_folder(target.parent)
        remove_abandoned(target.parent)
        try:
            yield scratch
            sync_to_disk(scratch)
            scratch.replace(target)
            sync_to_disk(target.parent)
        finally:
            _discard(scratch)
    except OSError as error:
        raise StoreError(
            f"Cannot write {target}: {error.strerror or error}. Check the path, its permissions and the free space."
        ) from error


def write_atomically(target: Path, content: str | bytes) -> None:
    with atomic_path(target) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def make_folder(folder: Path) -> None:
    """Make a folder and its parents, so that they outlast a power cut."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_to_disk(folder.parent)


def remove_abandoned(folder: Path) -> None:
    """Remove the scratch files that killed writers left in a folder."""
    for scratch in folder.glob(f"{_PARTIAL_PREFIX}*{PARTIAL_SUFFIX}"):
        with suppress(OSError):  # its writer has just finished, or it is another user's
            if time.time() - scratch.lstat().st_mtime > _ABANDONED_SECONDS:
                _discard(scratch)


def sync_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _discard(scratch: Path) -> None:
    if scratch.is_dir():
        shutil.rmtree(scratch)
    else:
        scratch.unlink(missing_ok=True)


def write_for_all(path: Path, content: bytes) -> None:
    """Write atomically, readable by everyone whatever cron's umask is."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)
        scratch.chmod(0o644)
