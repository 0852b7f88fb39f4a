"""Host names come from users' files and from labels, and host lists get pasted into shells. So odd ones stay out."""

from collections.abc import Sequence

import polars as pl

from hearank.core import Diagnostic, Subject, count_of, some_of

_PLAIN = r"^[\p{L}\p{N}_][\p{L}\p{N}._:@/+-]*$"  # the page's `isPlainName` is the same


def is_plain(name: pl.Expr) -> pl.Expr:
    """Whether a shell, a hostlist and a configuration file all take it for a name and no more."""
    return name.str.contains(_PLAIN)


def split_plain(names: Sequence[str]) -> tuple[list[str], list[str]]:
    """The plain names, and the others."""
    frame, plain = pl.DataFrame({"name": names}, {"name": pl.String}), is_plain(pl.col("name"))
    return frame.filter(plain)["name"].to_list(), frame.filter(~plain)["name"].to_list()


def withheld(names: Sequence[str]) -> tuple[Diagnostic, ...]:
    """What to say of a host list that lacks these names, if there are any."""
    shown = some_of([repr(name) for name in names], 3)
    message = f"Left out: {count_of(len(names), 'name')} that a shell could misread ({shown})."
    remedy = "Give each host a plain name in fleet.aliases."
    return (Diagnostic("hosts.name-withheld", "warning", Subject("hosts", *names), message, remedy),) if names else ()
