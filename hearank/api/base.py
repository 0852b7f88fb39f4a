"""What the parts of a `Workspace` share: the store, the settings, and Python's values made into hearank's."""

from collections.abc import Iterable, Mapping
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import TypedDict

from pydantic import ValidationError

from hearank.core import InputError, parse_duration, parse_time
from hearank.domain.hostlist import expand_hostlist, fold_hostlist
from hearank.settings import Settings, load_settings
from hearank.settings.impact import JobProfile
from hearank.store import Store

Duration = str | timedelta
Time = str | date  # without a zone it is UTC, and a bare date means its 00:00
Hosts = str | Iterable[str]  # one Slurm host list, or names
Texts = str | Iterable[str]  # for a flag that may be repeated
File = str | Path


class JobValues(TypedDict, total=False):
    """`profile` names a job under `[impact.jobs]`, by default the first. The others take the place of its values."""

    profile: str | None
    pool: str | None
    interval: Duration | None
    save: Duration | None
    restart: Duration | None
    queue: Duration | None
    wait_for_repair: bool | None
    repair: Duration | None
    slow_recovery: Duration | None
    recovery_speed: float | None
    price: float | None


class Base:
    def __init__(self, store: File, config: File | None = None) -> None:
        self._settings = load_settings(config)
        self._store = Store.open(store, create=True)

    def _with_job(self, values: JobValues) -> tuple[Settings, JobProfile]:
        changes = {name: one for name, one in values.items() if one is not None and name not in ("profile", "price")}
        try:
            job = JobProfile.model_validate(vars(self._settings.impact.job(values.get("profile"))) | changes)
        except ValidationError as error:
            problems = (f"`{one['loc'][0]}=`: {one['msg'].removeprefix('Value error, ')}" for one in error.errors())
            raise InputError(*problems) from None
        check_range(0, 1e9, price=(price := values.get("price")))
        return self._settings if price is None else self._settings.with_values(impact={"gpu_hour_price": price}), job


def check_range(low: float, high: float, **numbers: float | None) -> None:
    for name, number in numbers.items():
        if number is not None and not low <= number <= high:
            raise InputError(f"`{name}=` must be from {low:,.10g} to {high:,.10g}, not {number}.")


def one_of(**alternatives: object) -> str:
    """The name of the one that is given."""
    if len(given := [name for name, value in alternatives.items() if value is not None]) != 1:
        raise InputError(f"Give exactly one of {', '.join(f'`{name}=`' for name in alternatives)}.")
    return given[0]


def refuse(reason: str, values: Mapping[str, object], *names: str) -> None:
    """An argument that would be ignored is more likely a misunderstanding than a wish."""
    if given := [f"`{name}=`" for name in names or values if values.get(name) is not None]:
        raise InputError(f"{', '.join(given)} cannot be used {reason}.")


def as_names(hosts: Hosts | None) -> list[str] | None:
    return None if hosts is None else expand_hostlist(hosts) if isinstance(hosts, str) else list(hosts)


def as_hostlist(hosts: Hosts | None) -> str | None:
    """For a question that takes one text. No names must not come to mean every host."""
    if hosts is None or isinstance(hosts, str):
        return hosts
    if not (names := list(map(str, hosts))):
        raise InputError("`host=` names no host.")
    return names[0] if len(names) == 1 else ",".join(fold_hostlist([name]) for name in names)


def as_texts(texts: Texts) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else tuple(texts)


def as_path(file: File | None) -> Path | None:
    return None if file is None else Path(file)


def as_time(time: Time | None) -> datetime | None:
    return None if time is None else parse_time(time if isinstance(time, datetime) else str(time))


def as_duration(duration: Duration | None) -> timedelta | None:
    return duration if duration is None or isinstance(duration, timedelta) else parse_duration(str(duration))
