"""Reading a secret from where a setting says that it is. No message shows it."""

import os
import re
from pathlib import Path

from pydantic import SecretStr

from hearank.core import SettingsError
from hearank.settings.section import read_named_file

_MAX_BYTES = 2**16


def read_secret(setting: str, place: Path | str | SecretStr, pattern: str = ".+", wanted: str = "the secret") -> str:
    """`place` is a file, the name of a variable, or the secret itself. `wanted` puts `pattern` into words."""
    if isinstance(place, Path):
        text = read_named_file(setting, place, _MAX_BYTES).decode("utf-8-sig", errors="replace")
        where, remedy = f"{place} ({setting})", "Write that in it."
    elif isinstance(place, str):
        # The variable goes unnamed, since people paste the secret itself there.
        where, text, remedy = f"The variable that {setting} names", os.environ.get(place, ""), "Export it."
    else:
        where, text, remedy = setting, place.get_secret_value(), "Set it to that."
    if not re.fullmatch(pattern, secret := text.strip(), re.DOTALL):
        raise SettingsError(f"{where} must hold {wanted}, but holds {'other text' if secret else 'nothing'}. {remedy}")
    return secret
