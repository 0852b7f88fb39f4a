"""The errors that hearank raises. Each message names what is wrong and how to mend it."""

from typing import Any

from hearank.core.characters import printable


class HearankError(Exception):
    """Base of every error that a caller should catch. Each argument is a line of its message."""

    result: Any = None  # what the task made all the same, if only one of its steps failed
    failures: tuple[Any, ...] = ()  # and then a diagnostic for each that did

    def __str__(self) -> str:
        return "\n".join(printable(str(line)) for line in self.args)


class InputError(HearankError):
    """A file, row or argument cannot be used."""


class UnknownNameError(InputError):
    """No host, card, action or correction has the name that was asked about."""


class ConflictError(InputError):
    """A change contradicts one that stands."""


class SettingsError(HearankError):
    """The configuration cannot be used."""


class StoreError(HearankError):
    """The store cannot be opened, read or written."""


class BusyError(StoreError):
    """Another job holds the store's lock."""


class SourceError(HearankError):
    """An outside system, such as Prometheus or a scheduler, gave no usable answer."""


class NotEnoughDataError(HearankError):
    """The store holds too little to answer."""


class MissingExtraError(HearankError):
    """An optional dependency is not installed."""

    def __init__(self, purpose: str, extra: str) -> None:
        super().__init__(purpose, extra)

    def __str__(self) -> str:
        purpose, extra = self.args
        return f"{purpose} needs the '{extra}' extra. In hearank's checkout, run: pip install '.[{extra}]'"
