"""Matching diagnostics by their codes, which outlast any rewording."""

import ast
import re
from functools import cache
from pathlib import Path

import hearank

CODE = re.compile(r"[a-z][a-z0-9-]*\.[a-z][a-z0-9-]*")
_PRINTED = re.compile(rf"\[({CODE.pattern})\]$", re.MULTILINE)
_MAKES_ONE = re.compile(r"\b(?:Diagnostic|warn)\(")


@cache
def known_codes():
    """Each code that the package writes out as the first argument of `Diagnostic` or `warn`."""
    sources = (path.read_text() for path in Path(hearank.__file__).parent.rglob("*.py"))
    calls = (
        node
        for source in sources
        if _MAKES_ONE.search(source)
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") in ("Diagnostic", "warn") and node.args
    )
    written = (node.value for call in calls for node in ast.walk(call.args[0]) if isinstance(node, ast.Constant))
    return {code for code in written if isinstance(code, str) and CODE.fullmatch(code)}


class Codes(list):
    def __contains__(self, code):
        """A code that nothing gives is absent from everything, and a test of that could never fail."""
        found = super().__contains__(code)
        assert found or code in known_codes(), f"No diagnostic has the code {code!r}."
        return found


def codes(said):
    """The codes, in order, of a command's result, of `caplog`, of printed text, or of diagnostics and their JSON."""
    text = getattr(said, "output", getattr(said, "text", said))
    if isinstance(text, str):
        return Codes(_PRINTED.findall(text))
    return Codes(one["code"] if isinstance(one, dict) else one.code for one in said)


def unwrapped(result):
    """What a command printed, on one line, for matching a name or a figure in a table that wraps."""
    return " ".join(result.output.split())
