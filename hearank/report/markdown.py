"""Markdown in which users' text stays text: no mention, link or markup of theirs is live in a chat or a ticket."""

import re

from hearank.core import printable

_LONGEST_NAME, _LONGEST_TEXT = 64, 240
# A word or a figure, with its punctuation. Anything else might mean something to someone's renderer.
_PLAIN_WORD = re.compile(r"\(?(?:[^\W_]+(?:['-][^\W_]+)*'?|-?[\d,]+(?:[.:]\d+)?%?x?)\)?[.,;:]?")
_WORDS = re.compile(r"(?<!\S)`([^`]+)`([.,;:)]*)(?!\S)|\S+")
# Slack reads mentions and addresses even in code, unless something invisible breaks them.
_LIVE_IN_CODE = re.compile(r"@|<|&|:(?=//)|\](?=\()|(?<=www)(?=\.)", re.IGNORECASE)


def name(text: str, longest: int = _LONGEST_NAME) -> str:
    """Set as code, and cut to length."""
    return f"`{_cut(text, longest).replace('`', chr(39)) or '?'}`"


def sentence(text: str) -> str:
    """Words that may hold users' text, cut to length. Those that are not plain are set as code."""

    def inert(word: re.Match[str]) -> str:
        if word[1]:
            return name(word[1]) + word[2]
        if _PLAIN_WORD.fullmatch(word[0]) or word[0] == "…":
            return word[0]
        bare = word[0].rstrip(".,;:") or word[0]
        return name(bare) + word[0].removeprefix(bare)

    words = " ".join(printable(text).split())
    cut = words if len(words) <= _LONGEST_TEXT else f"{words[:_LONGEST_TEXT].rsplit(' ', 1)[0]} …"
    return _WORDS.sub(inert, cut)


def defused(markdown: str) -> str:
    """The last step for a chat. A page needs none of it."""
    return _LIVE_IN_CODE.sub("\\g<0>\N{ZERO WIDTH SPACE}", markdown)


def _cut(text: str, length: int) -> str:
    text = printable(text).strip()
    return text if len(text) <= length else f"{text[: length - 1]}…"
