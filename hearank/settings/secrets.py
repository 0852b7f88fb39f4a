"""Reading a secret from where a setting says that it is. No message shows it."""

import os
import re
from pathlib import Path

from pydantic import SecretStr

from hearank.core.errors import SettingsError, SourceError

_MAX_BYTES = 2**16


class SecretError(SettingsError, SourceError):
    """It is also a source's failure, so that one server's missing secret does not stop the others being read."""


def read_secret(setting: str, place: Path | str | SecretStr, pattern: str = ".+", wanted: str = "the secret") -> str:
    """`place` is a file, the name of a variable, or the secret itself. `wanted` puts `pattern` into words."""
    if isinstance(place, Path):
        where, text, remedy = f"{place} ({setting})", _read_file(setting, place), "Write that in it."
    elif isinstance(place, str):
        # The variable goes unnamed, since people paste the secret itself there.
        where, text, remedy = f"The variable that {setting} names", os.environ.get(place, ""), "Export it."
    else:
        where, text, remedy = setting, place.get_secret_value(), "Set it to that."
    if not re.fullmatch(pattern, secret := text.strip(), re.DOTALL):
        raise SecretError(f"{where} must hold {wanted}, but holds {'other text' if secret else 'nothing'}. {remedy}")
    return secret


def _read_file(setting: str, path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise SecretError(f"Cannot read {path}: {error.strerror}. Check {setting}.") from error
    if len(raw) > _MAX_BYTES:
        raise SecretError(f"{path} is over {_MAX_BYTES >> 10} KiB, too much for a secret. Check {setting}.")
    return raw.decode("utf-8-sig", errors="replace")
