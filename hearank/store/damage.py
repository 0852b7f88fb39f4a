"""Reading many files, of which any may be damaged. One that is must not cost the others."""

from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from hearank.core import StoreError, Subject, warn

Item = TypeVar("Item")
Content = TypeVar("Content")


def _warn(damage: str) -> None:
    warn("store.damaged", Subject("store"), damage)


def read_sound(
    read: Callable[[Item], Content], items: Iterable[Item], tell: Callable[[str], object] = _warn
) -> Iterator[Content]:
    """What can be read, one at a time. Each of the rest is told of, by default in a warning."""
    for item in items:
        try:
            yield read(item)
        except StoreError as error:
            tell(str(error))


def damage_in(read: Callable[[Item], object], items: Iterable[Item]) -> list[str]:
    """A message for each that cannot be read."""
    messages: list[str] = []
    for _ in read_sound(read, items, messages.append):
        pass
    return messages
