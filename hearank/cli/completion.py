"""What the shell offers for values that come from the store or the configuration."""

import logging
from collections.abc import Callable, Iterable
from functools import wraps

import click

from hearank.cli.options import open_store, read_settings
from hearank.core import HearankError

Completer = Callable[[click.Context, click.Parameter, str], list[str]]


def _completer(choices: Callable[[str], Iterable[str]]) -> Completer:
    @wraps(choices)
    def complete(ctx: click.Context, _: click.Parameter, typed: str) -> list[str]:
        # A message would land in the middle of the line being typed.
        logging.getLogger("hearank").setLevel(logging.ERROR)
        try:
            with ctx.scope(cleanup=False):
                return sorted(choice for choice in choices(typed) if choice.startswith(typed) and choice.isprintable())
        except HearankError:
            return []

    return complete


@_completer
def complete_pool(typed: str) -> Iterable[str]:
    return read_settings().fleet.pools


@_completer
def complete_condition(typed: str) -> Iterable[str]:
    """`FIELD=` while several fields fit, and then `FIELD=VALUE`."""
    from hearank.domain.pools import field_column
    from hearank.domain.records import METADATA_PREFIX, metadata_columns
    from hearank.store.current import newest_list

    hosts = newest_list(open_store(migrate=False)).hosts
    fields = [name.removeprefix(METADATA_PREFIX) for name in ("host", *metadata_columns(hosts))]
    fitting = [name for name in fields if f"{name}=".startswith(typed) or typed.startswith(f"{name}=")]
    if len(fitting) != 1:
        return [f"{name}=" for name in fitting]
    return [
        f"{fitting[0]}={value}" for value in hosts.get_column(field_column(hosts, fitting[0])).drop_nulls().unique()
    ]
