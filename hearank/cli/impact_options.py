"""The options that describe a job and its failure rate, for `place` and the `impact` commands."""

import functools
import math
from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import click

from hearank.cli.options import DURATION, Parsed, as_of_option, read_settings, store_path
from hearank.cli.views import exit_if_stale
from hearank.core import InputError, parse_duration
from hearank.domain.hostlist import expand_hostlist

if TYPE_CHECKING:
    from hearank.advice.reliability import HostRate

Callback = Callable[..., None]


def number(low: float, high: float) -> Parsed:
    """Like `click.FloatRange`, which lets NaN through."""

    def parse(text: str) -> float:
        try:
            value = float(text)
        except ValueError:
            value = math.nan
        if not low <= value <= high:
            raise InputError(f"{text[:40]!r} is not a number from {low:,.10g} to {high:,.10g}.")
        return value

    return Parsed("number", parse)


def _positive_duration(text: str) -> timedelta:
    if not (duration := parse_duration(text)):
        raise InputError(f"{text!r} is no time at all. Give a duration above zero.")
    return duration


GPUS = click.IntRange(1, 10**9)
SHARE = number(0, 1)
SECONDS = Parsed("duration", lambda text: parse_duration(text).total_seconds())
POSITIVE_SECONDS = Parsed("duration", lambda text: _positive_duration(text).total_seconds())
HOSTLIST = Parsed("hostlist", expand_hostlist)
seed_option = click.option("--seed", type=click.IntRange(0, 2**31), default=0, help="The same seed repeats a result.")

_JOB_OPTIONS = {
    "pool": {"metavar": "NAME", "help": "Only the hosts of this pool."},
    "interval": {
        "type": Parsed("duration", _positive_duration),
        "help": "Work between checkpoints.  [default: the best]",
    },
    "save": {"type": DURATION, "help": "How long a checkpoint blocks training.  [default: 1m]"},
    "restart": {"type": DURATION, "help": "From having hosts again until training resumes.  [default: 10m]"},
    "queue": {"type": DURATION, "help": "The wait for hosts after each failure.  [default: 0s]"},
    "wait_for_repair": {"is_flag": True, "help": "Also wait the fleet's measured repair time after each failure."},
    "slow_recovery": {"type": DURATION, "help": "How long the job runs slowly after a restart.  [default: 0s]"},
    "recovery_speed": {"type": SHARE, "help": "Its speed during --slow-recovery, from 0 to 1.  [default: 0.5]"},
}
JOB_OPTIONS = ("profile", "price", *_JOB_OPTIONS)
RATE_OPTIONS = ("failures_per_1000_node_days", "gpus_per_host", "rates", "as_of")


def job_options(command: Callback) -> Callback:
    """Add the options, and hand the command the `settings` and the `job` profile with them applied."""

    @functools.wraps(command)
    def gathered(profile: str | None, price: float | None, **given: Any) -> None:
        settings = read_settings()
        changes = {name: value for name in _JOB_OPTIONS if (value := given.pop(name)) is not None}
        if price is not None:
            settings = settings.with_values(impact={"gpu_hour_price": price})
        command(settings=settings, job=settings.impact.job(profile).with_values(**changes), **given)

    return _with_options(
        gathered,
        profile={"metavar": "NAME", "help": "The job under [impact.jobs] whose values replace the defaults."},
        **_JOB_OPTIONS,
        price={"type": number(0, 1e9), "help": "The price of one GPU for an hour.  [default: 2]"},
    )


def rate_options(command: Callback) -> Callback:
    """Add the options, and hand them to the command as one `source: RateSource`."""

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        from hearank.queries.impact import RateSource

        if given["failures_per_1000_node_days"] is not None:
            refuse_options("with a stated rate", ["rates"])
        command(source=RateSource(store_path(), **{name: given.pop(name) for name in RATE_OPTIONS}), **given)

    return _with_options(
        as_of_option(gathered),
        failures_per_1000_node_days={"type": number(0, 1e9), "help": "State the rate; no store is needed."},
        gpus_per_host={"type": click.IntRange(1, 10**6), "help": "GPUs in a host, where no source says.  [default: 8]"},
        rates={
            "type": click.Choice(["risks", "measured"]),
            "help": "Take the fleet's own rate: from the newest list, or from its recent failures.",
        },
    )


def exit_if_rate_is_stale(rate: "HostRate | None", as_of: datetime | None) -> None:
    if rate and rate.risks:
        exit_if_stale(rate.risks.as_of, rate.risks.expires, as_of)


def given_options(names: Collection[str]) -> list[str]:
    """The flags, of those with these parameter names, that are on the command line."""
    context = click.get_current_context()
    return [
        option.opts[0]
        for option in context.command.params
        if option.name in names and context.get_parameter_source(option.name) is click.core.ParameterSource.COMMANDLINE
    ]


def refuse_options(reason: str, names: Collection[str]) -> None:
    """An option that would be ignored is more likely a misunderstanding than a wish."""
    if flags := given_options(names):
        raise click.UsageError(f"{', '.join(flags)} cannot be used {reason}.")


def _with_options(command: Callback, **options: Any) -> Callback:
    for name, details in reversed(options.items()):
        command = click.option(f"--{name.replace('_', '-')}", default=None, **details)(command)
    return command
