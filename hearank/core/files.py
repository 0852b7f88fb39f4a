"""Writes that a reader sees whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from uuid import uuid4

from hearank.core.errors import StoreError

PARTIAL_SUFFIX = ".partial"


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a scratch path beside `target`. Once the block has written it, it replaces `target` durably."""
    scratch = target.with_name(f".{target.name}.{uuid4().hex[:8]}{PARTIAL_SUFFIX}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            sync_to_disk(scratch)
            scratch.replace(target)
            sync_to_disk(target.parent)
        finally:
            scratch.unlink(missing_ok=True)
    except OSError as error:
        raise StoreError(
            f"Cannot write {target}: {error.strerror or error}. Check the path, its permissions and the free space."
        ) from error


def write_atomically(target: Path, content: str | bytes) -> None:
    with atomic_path(target) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def sync_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
