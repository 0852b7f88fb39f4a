"""Pinning and exempting hosts."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import polars as pl

from hearank.core import HearankError, InputError, UnknownNameError, did_you_mean, format_time, some_of
from hearank.domain.tiers import Override, Tier
from hearank.edits.signing import one_line, signed
from hearank.history.names.matching import match_listed
from hearank.settings import Settings
from hearank.store import Store, current, overrides
from hearank.store.audit import Entry


def override_hosts(
    store: Store,
    settings: Settings,
    names: Sequence[str],
    tier: Tier | None,
    *,
    reason: str,
    author: str | None,
    expires: datetime,
    now: datetime,
) -> list[Override]:
    """Pin hosts to a tier, or with no tier exempt them. This replaces any earlier pin or exemption of theirs."""
    author, reason = signed(author), one_line("reason", reason)
    if expires <= now:
        raise InputError(f"The expiry {format_time(expires)} has passed. Give a later one.")
    made = [Override(host, tier, reason, author, expires) for host in listed_hosts(store, settings, names)]
    entry = Entry(now, author, "pin" if tier else "exempt", f"until {format_time(expires)}: {reason}")
    overrides.add_overrides(store, made, entry)
    return made


def listed_hosts(store: Store, settings: Settings, names: Sequence[str]) -> list[str]:
    return _hosts_named(names, current.newest_list(store).hosts, settings, "Not in the newest list")


def clear_overrides(
    store: Store,
    settings: Settings,
    names: Sequence[str],
    now: datetime,
    reason: str | None = None,
    author: str | None = None,
) -> list[Override]:
    standing = overrides.read_overrides(store, now)
    hosts = pl.DataFrame({"host": list(standing)}, {"host": pl.String})
    with suppress(HearankError):  # a pin outlives its list, which has only the addresses to add
        hosts = hosts.join(current.newest_list(store).hosts, on="host", how="left")
    cleared = [standing[host] for host in _hosts_named(names, hosts, settings, "Neither pinned nor exempt")]
    overrides.remove_overrides(
        store, cleared, Entry(now, signed(author), "clear", one_line("reason", reason or "ended early"))
    )
    return cleared


def _hosts_named(names: Sequence[str], hosts: pl.DataFrame, settings: Settings, complaint: str) -> list[str]:
    if not names:
        raise InputError("No host was named. Give a name or a hostlist, such as gpu[01-03].")
    matched = match_listed(names, hosts, settings.fleet.aliases)
    if unknown := [name for name in names if name not in matched]:
        guess = did_you_mean(unknown[0], hosts["host"])
        raise UnknownNameError(f"{complaint}: {some_of(unknown)}.{guess} Nothing was changed.")
    return sorted(set(matched.values()))
