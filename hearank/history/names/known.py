"""The hosts that a user may ask about."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import polars as pl

from hearank.core import UnknownNameError
from hearank.history.fleet import History
from hearank.history.names.matching import all_aliases, find_host


@dataclass(frozen=True)
class KnownHosts:
    """Small enough to keep with a result, which can then be narrowed to a host without the history."""

    names: pl.Series
    aliases: Mapping[str, str]

    @classmethod
    def of(cls, history: History, aliases: Mapping[str, str], *more: pl.Series) -> Self:
        frames = history.service_intervals, history.all_failures, history.cards
        names = pl.concat([*(frame["host"] for frame in frames), *more]).unique()
        return cls(names, all_aliases(aliases, history.service_intervals))

    def find(self, typed: str) -> str:
        """The name that hearank uses for a host, however it was typed."""
        if typed in self.names:
            return typed
        if self.names.is_empty():
            raise UnknownNameError("The store knows of no host. Add some with `hearank import hosts FILE`.")
        return find_host(typed, self.names.to_list(), self.aliases, f"No source names the host {typed!r}.")
