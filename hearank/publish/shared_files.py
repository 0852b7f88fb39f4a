"""Files that other users' daemons read."""

from pathlib import Path

from hearank.core.files import atomic_path


def write_for_all(path: Path, content: bytes) -> None:
    """Write atomically, readable by everyone whatever cron's umask is."""
    with atomic_path(path) as scratch:
        scratch.write_bytes(content)
        scratch.chmod(0o644)
