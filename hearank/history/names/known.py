"""The hosts that a user may ask about."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import polars as pl

from hearank.core import UnknownNameError
from hearank.history.fleet import History
from hearank.history.names.matching import all_aliases, find_hosts, names_in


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
        return typed if typed in self.names else self._meant([typed])[0]

    def find_all(self, typed: str) -> list[str]:
        """The same for one name or a host list."""
        return [typed] if typed in self.names else self._meant(names_in(typed, self.names.to_list(), self.aliases))

    def _meant(self, names: list[str]) -> list[str]:
        if self.names.is_empty():
            raise UnknownNameError("The store knows of no host. Add some with `hearank import hosts FILE`.")
        return find_hosts(names, self.names.to_list(), self.aliases, "No source names the host")
