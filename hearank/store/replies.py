"""The replies to changes that came with an idempotency key, so that any replica can give a retry the same."""

from typing import NamedTuple

from hearank.store.directory import Store


class Reply(NamedTuple):
    request: str  # a digest of what was asked
    content: bytes


def read_reply(store: Store, key: str) -> Reply | None:
    with store.reading(needs_format=9) as connection:
        row = connection.execute("SELECT request, reply FROM replies WHERE key = ?", [key]).fetchone()
    return Reply(*row) if row else None


def save_reply(store: Store, key: str, reply: Reply) -> None:
    with store.writing() as connection:
        connection.execute("INSERT INTO replies VALUES (?, ?, ?)", [key, *reply])
