"""From bytes to text."""

import logging

from hearank.core.errors import InputError

log = logging.getLogger(__name__)

# Of those that fit, the lowest wins. A table has too few accents to tell code pages apart, so only Western ones run.
_PREFERENCE = {"utf_8": 0, "cp1252": 1, "latin_1": 2, "utf_16": 3, "utf_16_le": 3, "utf_16_be": 3, "utf_32": 3}


def detect_encoding(content: bytes) -> str:
    from charset_normalizer import from_bytes

    # Tables and logs look garbled beside prose. So only the first characters are judged, and so mildly that little
    # fails but the zero bytes of UTF-16, read one at a time. The whole content must still be valid.
    matches = from_bytes(
        content, steps=1, chunk_size=16, threshold=3, cp_isolation=list(_PREFERENCE), preemptive_behaviour=False
    )
    return min((match.encoding for match in matches), key=_PREFERENCE.__getitem__, default="utf_8")


def decode(content: bytes, name: str, encoding: str | None = None) -> str:
    """Text with plain line ends and no byte-order mark."""
    chosen = encoding or detect_encoding(content)
    if not encoding and not chosen.startswith("utf"):
        remedy = "If text looks wrong, save it as UTF-8 or, for a table, give --encoding."
        log.warning("%s is not UTF-8, and was read as %s. %s", name, chosen, remedy)
    try:
        text = content.decode(chosen)
    except LookupError:
        raise InputError(f"'{encoding}' is not an encoding. Give one such as cp1251 or shift_jis.") from None
    except ValueError as error:
        raise InputError(f"{name} cannot be read as text ({error}). Save it again as UTF-8.") from None
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
