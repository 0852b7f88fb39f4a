"""Pinning and exempting hosts."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime

import polars as pl

from hearank.core import HearankError, InputError, did_you_mean, format_time, some_of
from hearank.domain.tiers import Override, Tier
from hearank.history.names.matching import match_listed
from hearank.settings import Settings
from hearank.store import Store, current, overrides
from hearank.store.audit import Entry
from hearank.tasks.sync import current_user

MAX_TEXT = 1000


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
    author = author or current_user()
    for option, text in (("--reason", reason), ("--author", author)):
        if not text.strip() or len(text) > MAX_TEXT or not text.isprintable():
            raise InputError(f"{option} needs one line of text, of at most {MAX_TEXT:,} characters.")
    if expires <= now:
        raise InputError(f"The expiry {format_time(expires)} has passed. Give a later one.")
    hosts = _hosts_named(names, current.newest_list(store).hosts, settings, "Not in the newest list")
    made = [Override(host, tier, reason, author, expires) for host in hosts]
    entry = Entry(now, author, "pin" if tier else "exempt", f"until {format_time(expires)}: {reason}")
    overrides.add_overrides(store, made, entry)
    return made


def clear_overrides(store: Store, settings: Settings, names: Sequence[str], now: datetime) -> list[Override]:
    standing = overrides.read_overrides(store, now)
    hosts = pl.DataFrame({"host": list(standing)}, {"host": pl.String})
    with suppress(HearankError):  # a pin outlives its list, which has only the addresses to add
        hosts = hosts.join(current.newest_list(store).hosts, on="host", how="left")
    cleared = [standing[host] for host in _hosts_named(names, hosts, settings, "Neither pinned nor exempt")]
    overrides.remove_overrides(store, cleared, Entry(now, current_user(), "clear", "ended early"))
    return cleared


def _hosts_named(names: Sequence[str], hosts: pl.DataFrame, settings: Settings, complaint: str) -> list[str]:
    if not names:
        raise InputError("No host was named. Give a name or a hostlist, such as gpu[01-03].")
    matched = match_listed(names, hosts, settings.fleet.aliases)
    if unknown := [name for name in names if name not in matched]:
        guess = did_you_mean(unknown[0], hosts["host"])
        raise InputError(f"{complaint}: {some_of(unknown)}.{guess} Nothing was changed.")
    return sorted(set(matched.values()))
