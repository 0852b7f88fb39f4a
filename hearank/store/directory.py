"""The store's directory: its database, format version and lock."""

import fnmatch
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from hearank.core import BusyError, StoreError, Subject, make_folder, warn
from hearank.store.migrations import migrate_to

FORMAT_VERSION = 9
DATABASE = "hearank.db"
FOLDERS = ("published", "current", "lists", "moves", "health", "telemetry", "models")
_WAIT_FOR_WRITER_SECONDS = 120


class UnreadableError(StoreError):
    """A file or folder is there, but we may not look into it. That is neither damage nor absence."""

    @classmethod
    def of(cls, path: Path, error: OSError) -> "UnreadableError":
        return cls(f"Cannot read {path}: {error.strerror}. Check its owner and permissions.")


def files_in(folder: Path, pattern: str = "*") -> list[Path]:
    """In order of name."""
    return [folder / name for name in sorted(fnmatch.filter(file_names(folder), pattern))]


def file_names(folder: Path) -> list[str]:
    """`Path.glob` would take a folder that cannot be read for an empty one."""
    try:
        return os.listdir(f"{folder}/.")  # the dot also needs the right to enter it  # noqa: PTH208
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise UnreadableError.of(folder, error) from error


@dataclass(frozen=True)
class Store:
    path: Path

    @classmethod
    def open(cls, path: str | Path, *, create: bool = False, migrate: bool = True) -> "Store":
        """Open a store, and by default migrate it if it is older. Only commands that add data pass `create`."""
        store = cls(Path(path).absolute())
        if not store.exists():
            if not create:
                raise StoreError(
                    f"There is no store at {path}. Name yours with --store or HEARANK_STORE, "
                    "or start one with `hearank import` or `hearank ingest`."
                )
            try:
                make_folder(store.path)
            except OSError as error:
                raise StoreError(f"Cannot make a store at {path}: {error.strerror}. Choose another --store.") from error
        if store._is_older() and migrate:
            store._migrate()
        return store

    def exists(self) -> bool:
        """It asks for no listing, since a reader may be allowed only to pass through the folder."""
        try:
            (self.path / DATABASE).stat()
        except (FileNotFoundError, NotADirectoryError):
            return False
        except OSError as error:
            raise UnreadableError.of(self.path, error) from error
        return True

    def version(self) -> object:
        """What is equal for as long as nothing is written to the database."""
        with suppress(OSError):
            status = (self.path / DATABASE).stat()
            return status.st_ino, status.st_mtime_ns, status.st_size
        return None

    @contextmanager
    def reading(self, needs_format: int = 0) -> Iterator[sqlite3.Connection]:
        """A connection that sees one consistent state. A query of what a later format added names that format."""
        with self._transaction("BEGIN") as connection:
            if not needs_format or self._version(connection) >= needs_format:
                yield connection
                return
        try:
            yield _migrated_copy(self, self.version())
        except sqlite3.Error as error:
            raise StoreError(
                f"Cannot read {self.path / DATABASE}: {error}. If it is damaged, restore a backup."
            ) from error

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A connection whose changes are all kept, or none."""
        with self._transaction("BEGIN IMMEDIATE") as connection:
            yield connection

    def check_writable(self, wait_seconds: float) -> None:
        """For a caller who cannot wait as long as `writing` would."""
        try:
            with self._transaction("BEGIN IMMEDIATE", wait_seconds) as connection:
                connection.execute(f"PRAGMA user_version = {self._version(connection)}")
                connection.rollback()
        except StoreError as error:
            if _sqlite_error(error).startswith("SQLITE_BUSY"):
                raise BusyError("Another task is writing to the store. Nothing was changed. Try again soon.") from None
            if _sqlite_error(error).startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN")):
                raise StoreError(
                    f"The store at {self.path} is read-only here. Nothing was changed. "
                    "Mount it for writing, and let this user write to its folder and files."
                ) from error
            raise

    @contextmanager
    def lock(self, name: str = "jobs", wait_seconds: float = 0) -> Iterator[None]:
        """Keep other processes out of the same work. It is re-entrant, and the kernel frees it if we are killed."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.path / f"{name}.lock", is_singleton=True)
        try:
            lock.acquire(timeout=wait_seconds)
        except Timeout:
            raise BusyError(
                f"Another hearank task is using {self.path} (it holds {name}.lock). Try again when it has finished."
            ) from None
        except OSError as error:
            raise StoreError(f"Cannot lock {self.path}: {error.strerror}. Check its permissions.") from error
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def _transaction(self, begin: str, wait: float | None = None) -> Iterator[sqlite3.Connection]:
        database, wait = self.path / DATABASE, wait or _WAIT_FOR_WRITER_SECONDS
        try:
            # The rollback journal, not WAL: a reader then needs no write access, so `serve` can mount it read-only.
            with closing(sqlite3.connect(database, wait, isolation_level=None)) as connection:
                connection.execute("PRAGMA foreign_keys = ON")
                # Changes stay in memory until the commit, so that a long write shuts readers out only briefly.
                connection.execute("PRAGMA cache_spill = OFF")
                connection.execute(begin)
                yield connection
                connection.commit()
        except sqlite3.Error as error:
            raise StoreError(
                f"Cannot use {database}: {error}. Nothing was changed. "
                "Check its permissions and the free space; if it is damaged, restore a backup."
            ) from error

    def _is_older(self) -> bool:
        """One that is newer, or has been emptied, is refused."""
        version = self._stored_version()
        if version == 0 and any((self.path / name).exists() for name in FOLDERS):
            raise StoreError(
                f"{self.path / DATABASE} is empty, though this store has been used. "
                "Restore a backup, or delete that file to import and ingest everything again."
            )
        return version < FORMAT_VERSION

    def _migrate(self) -> None:
        try:
            with self.writing() as connection:
                was = self._upgrade(connection)
        except StoreError as error:
            # An older store on a read-only mount can still be read. Its next writer migrates it.
            if _sqlite_error(error).startswith("SQLITE_READONLY") and self._stored_version():
                return
            raise
        if 0 < was < FORMAT_VERSION:
            message = f"{self.path} was migrated from format {was} to {FORMAT_VERSION}, which older releases refuse."
            warn("store.migrated", Subject("store"), message, "Upgrade whatever else uses it.")

    def _upgrade(self, connection: sqlite3.Connection) -> int:
        """Returns the format that it had, asked under the write lock, since another process may have migrated it."""
        was = self._version(connection)
        for version in range(was + 1, FORMAT_VERSION + 1):
            migrate_to(version, connection)
        return was

    def _stored_version(self) -> int:
        try:
            with self.reading() as connection:
                return self._version(connection)
        except StoreError as error:
            if _sqlite_error(error) != "SQLITE_READONLY_ROLLBACK":
                raise
        # A writer was killed within a commit, which only a writer can take back. Lists can be read meanwhile.
        with closing(sqlite3.connect(f"{(self.path / DATABASE).as_uri()}?immutable=1", uri=True)) as connection:
            connection.execute("PRAGMA writable_schema = ON")  # or a header that is ahead of its pages is an error
            return self._version(connection)

    def _version(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            raise StoreError(
                f"The store at {self.path} has format {version}, and this hearank knows formats up to "
                f"{FORMAT_VERSION}. It was left untouched. Upgrade hearank."
            )
        return version


class _Copy(sqlite3.Connection):
    def __del__(self) -> None:
        self.close()


@lru_cache(maxsize=1)
def _migrated_copy(store: Store, _version: object) -> sqlite3.Connection:
    """Stands in for an older store that we may not write to. Migrating can take seconds, so all its reads share one."""
    copy = sqlite3.connect(":memory:", factory=_Copy, check_same_thread=False, cached_statements=0)
    with store.reading() as connection:
        connection.backup(copy)
    store._upgrade(copy)
    copy.commit()
    return copy


def _sqlite_error(error: StoreError) -> str:
    return getattr(error.__cause__, "sqlite_errorname", "")
