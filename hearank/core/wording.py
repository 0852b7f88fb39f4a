"""Messages name the command line's flags. Another way in says them as its own arguments."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

# A path may hold two dashes, and only other programs' flags are written with `=`.
FLAG = re.compile(r"(?<![\w/=.-])--[a-z][a-z0-9-]*(?![\w/=-])")
_QUOTED, _CODE = r"""(?<!\w)(?:'[^'\n]*'|"[^"\n]*")(?!\w)""", "`[^`\n]*`"
# What is surely a flag's value, and not the sentence going on: `host=HEADING`, `30d`, a time, `LIST` or 'Summary'.
_VALUES = r"\w+=\w+", r"\d[\w:+-]*", "[A-Z]{2,}", _QUOTED

_wording: ContextVar[Callable[[str], str]] = ContextVar("wording")


@dataclass(frozen=True)
class Argument:
    name: str
    is_switch: bool = False
    is_mapping: bool = False
    values: Collection[str] = ()  # other words that are its value if they follow its flag

    def spelt(self, value: str) -> str:
        if self.is_switch:
            return f"`{self.name}=True`"
        if self.is_mapping and "=" in value:
            key, _, value = value.partition("=")
            return f'`{self.name}={{"{key}": "{value}"}}`'
        is_literal = not value or value.isdigit() or re.fullmatch(_QUOTED, value)
        return f"`{self.name}={value}`" if is_literal else f'`{self.name}="{value}"`'


def reword(text: str, arguments: Mapping[str, Argument], verbatim: Collection[str] = ()) -> str:
    """`arguments` are by flag. Other flags stay, as do commands in backticks, what is quoted, and the `verbatim`."""
    if not (flags := set(FLAG.findall(text)) & set(arguments)):
        return text

    def with_value(flag: str) -> str:
        values = "|".join([*map(re.escape, sorted(arguments[flag].values, key=len, reverse=True)), *_VALUES])
        value = "" if arguments[flag].is_switch else rf"(?: (?:{values})(?!\w))?"
        return rf"(?={FLAG.pattern}){flag}(?![\w-]){value}"

    def say(found: re.Match[str]) -> str:
        if found["ours"]:
            flag, _, value = found[0].partition(" ")
            return arguments[flag].spelt(value)
        if found[0].startswith("`--") and (said := reword(inner := found[0].strip("`"), arguments)) != inner:
            return said
        return found[0]

    kept = "|".join([*map(re.escape, verbatim), _QUOTED, _CODE])
    return re.sub(f"{kept}|(?P<ours>{'|'.join(map(with_value, flags))})", say, text)


@contextmanager
def wording(words: Callable[[str], str]) -> Iterator[None]:
    """How `for_caller` says things within the block. What is stored or published keeps its flags."""
    token = _wording.set(words)
    try:
        yield
    finally:
        _wording.reset(token)


def for_caller(text: str) -> str:
    """For a line of the log that may name a flag."""
    return _wording.get(str)(text)
