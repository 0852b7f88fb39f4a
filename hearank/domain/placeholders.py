"""What tools and people write where they have no name to give. Taken for one, it would join things that share nothing.

Only a whole text is a placeholder, so `unknown-01`, `nan3` and `[fe80::1]` are names. So is `0`, but for a serial.
"""

import re
from typing import TypeVar

import polars as pl

from hearank.core import InputError
from hearank.domain.hostlist import RANGE

Text = TypeVar("Text", pl.Expr, pl.Series)

# How databases, spreadsheets and people write "no value", of any type.
_BLANK = r"n/?a|#n/a|<na>|nan|nat|null|none|\\N|[-\u2010-\u2015\u2212\uff0d]+"
_WORDS = [
    r"n\.a\.?|unknown|undefined|unassigned|unspecified|unavailable|tb[acd]|\?+",
    r"not[ _-]?(applicable|assigned|available|found|known|present|provided|set|specified|supported)",
    r"no[ _-]?(data|host|name|topology|value)|none assigned|unknown[ _-](error|host|node)",  # schedulers and agents
    r"gpu is lost|gpu requires reset|insufficient permissions",
    r"err!|insf\. permission|not_perm|error - failed to convert to string|skipping dcgm value",  # nvidia-smi and DCGM
    r"to be filled by o\.e\.m\.|default string|(system|chassis|base board) serial number",  # firmware
    r"(gpu-)?0{8}(-0{4}){3}-0{12}([._][0-9]+)?",  # a UUID, or a clique of the fabric that has it
]
_PHRASE = r"\[[a-z]+( [a-z]+)+\]"  # nvidia-smi's errors, such as `[GPU requires reset]`
_IF_BRACKETED = "nil|empty|blank|missing|unset|unsupported"  # as in `<nil>`. Bare, each may name a host, but no card
_IN_BRACKETS = rf"{_PHRASE}|[\[(<]({_IF_BRACKETED})[\])>]"
_NO_NAME = rf"""(?i)^\s*([\[(<"']*({"|".join([_BLANK, *_WORDS])})?[\])>"']*|{_IN_BRACKETS})\s*$"""
_IS_NO_NAME = re.compile(_NO_NAME)
# Generators of topologies make one such switch or block under each fabric or partition.
_CATCH_ALL = r"(?i)[.:/](unknown|inactive|no[_-]topology)$|^(unknown|unassigned|no)[ _-](switch|block|rack|domain)$"
_ITSELF = r"(?i)^(?:localhost(?:\.localdomain)?|127\.0\.0\.1|::1)$"
_BESIDE_A_REAL_NA = r"(?i)^(eu|emea|apac|apj|latam|nb)$"


def is_placeholder(text: str) -> bool:
    """For one text. The empty one is a placeholder too."""
    return bool(_IS_NO_NAME.match(text))


def real_name(names: Text) -> Text:
    """Null for a placeholder."""
    return _unless(names, names.str.contains(_NO_NAME))


def real_host(names: pl.Expr) -> pl.Expr:
    """For the name that a host gives itself, which is `localhost` until it has one."""
    return pl.when(~names.str.contains(_ITSELF)).then(real_name(names))


def real_serial(serials: Text) -> Text:
    """Null for a placeholder, and for what drivers and firmware print where a board has no serial."""
    return _unless(serials, serials.str.contains(rf"{_NO_NAME}|^(0+|0?1234567890?|\[.*\]|{_IF_BRACKETED})$"))


def real_domain(names: Text) -> Text:
    """For a whole column of racks, switches, cliques or the like. `NA` is real beside `EU`, or before `NB`."""
    names = names.cast(pl.String)  # one that no host has may have no type
    is_real = (names.str.to_lowercase() == "na") & names.str.contains(_BESIDE_A_REAL_NA).any()
    return _unless(names, names.str.contains(f"{_NO_NAME}|{_CATCH_ALL}") & ~is_real)


def without_blanks(cells: Text) -> Text:
    """For values that are no names, among which `unknown` says something."""
    return _unless(cells, cells.str.contains(f"(?i)^({_BLANK})$"))


def _unless(names: Text, is_unwanted: Text) -> Text:
    if isinstance(names, pl.Series):
        return names.set(is_unwanted.fill_null(False), None)
    return pl.when(~is_unwanted).then(names)


def one_host(text: str) -> str:
    """The name that a user gives for rows that have none."""
    if is_placeholder(text) or not text.isprintable():
        raise InputError(f"{text!r} is not a host's name.")
    if re.search(RANGE, text):
        raise InputError(f"{text!r} names several hosts. Give one, or begin each line with `host: `, as pdsh does.")
    return text.strip()
