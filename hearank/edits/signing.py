"""Who made a change, and why."""

from dataclasses import dataclass

from hearank.core import InputError
from hearank.core.characters import printable
from hearank.tasks.sync import current_user

MAX_TEXT = 1000


@dataclass(frozen=True)
class Made:
    """A correction on record. If it was there before it was asked for, it is not `new`, and has its first author."""

    number: int
    author: str
    reason: str
    new: bool = True


def signed(author: str | None) -> str:
    """By default, this user."""
    return one_line("author", author or current_user())


def one_line(name: str, text: str) -> str:
    if not text.strip() or len(text) > MAX_TEXT or printable(text) != text:
        raise InputError(f"The {name} must be one line of text, of at most {MAX_TEXT:,} characters.")
    return text
