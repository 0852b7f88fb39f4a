"""JSON that another program sent."""

from typing import TypeVar

import msgspec

from hearank.core.errors import InputError

Body = TypeVar("Body")


def decode(content: bytes | bytearray | msgspec.Raw, kind: type[Body]) -> Body:
    """Fields that `kind` lacks are skipped without being built, which makes whole Node objects affordable."""
    try:
        return msgspec.json.decode(content, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"The body cannot be used: {error}.") from None
