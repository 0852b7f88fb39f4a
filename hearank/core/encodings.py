"""From bytes to text."""

from hearank.core.diagnostics import Subject, warn
from hearank.core.errors import InputError

# A table has too few accents to tell code pages apart, so of those only the Western ones are detected.
_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_WESTERN = ("cp1252", "latin-1")


def detect_encoding(content: bytes) -> str:
    import chardet

    found = chardet.detect(
        content, max_bytes=len(content) or 1, include_encodings=[*_UNICODE, *_WESTERN], compat_names=False
    )
    return found["encoding"] or "utf-8"


def decode(content: bytes, name: str, encoding: str | None = None) -> str:
    """Text with plain line ends and no byte-order mark."""
    chosen = encoding or detect_encoding(content)
    if not encoding and chosen not in _UNICODE:
        remedy = "If text looks wrong, save it as UTF-8 or, for a table, give --encoding."
        warn("import.not-utf8", Subject("input", name), f"{name} is not UTF-8, and was read as {chosen}.", remedy)
    try:
        text = content.decode(chosen)
    except LookupError:
        raise InputError(f"'{encoding}' is not an encoding. Give one such as cp1251 or shift_jis.") from None
    except ValueError as error:
        raise InputError(f"{name} cannot be read as text ({error}). Save it again as UTF-8.") from None
    return text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
