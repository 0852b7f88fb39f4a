"""Reading many files, of which any may be damaged. One that is must not cost the others."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TypeVar

from hearank.core import StoreError

Item = TypeVar("Item")
Content = TypeVar("Content")
_warn = partial(logging.getLogger(__name__).warning, "%s")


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
