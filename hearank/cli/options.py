"""Options that commands share, and the store and settings that they name."""

import logging
import sys
from collections.abc import Callable
from enum import IntEnum
from functools import partial, reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from hearank.cli.layout import fit
from hearank.core import InputError, parse_duration, parse_time, printable
from hearank.core.diagnostics import Repeats

if TYPE_CHECKING:
    from hearank.domain.pools import Selector
    from hearank.settings import Settings
    from hearank.store import Store

DEFAULT_STORE = Path("hearank-store")
Command = TypeVar("Command", bound=Callable[..., Any])


class Exit(IntEnum):
    """Beside 0 for done, and click's 2 for wrong usage."""

    FAILED = 1
    STALE = 3


class Parsed(click.ParamType[Any]):
    """An option's type, from a function that raises `InputError`."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self.parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self.parse(value) if isinstance(value, str) else value
        except InputError as error:
            self.fail(str(error), param, ctx)


def _parse_reason(text: str) -> str:
    if not text.strip():
        raise InputError("Say why, for whoever looks at this host next.")
    return printable(text.encode(errors="replace").decode()).strip()


TIME = Parsed("time", parse_time)
DURATION = Parsed("duration", parse_duration)

as_of_option = click.option("--as-of", type=TIME, help="Act as of this UTC time.  [default: now]")
present_option = click.option(
    "--as-of", type=TIME, help="As of this UTC time.  [default: now, or the newest list's time if that has expired]"
)
reason_option = click.option("--reason", type=Parsed("text", _parse_reason), required=True, help="Why, for the record.")
undo_reason_option = click.option("--reason", type=Parsed("text", _parse_reason), help="Why, for the record.")
author_option = click.option("--author", help="Who decided.  [default: this user]")
horizon_option = click.option(
    "--horizon",
    type=DURATION,
    help="Go by the chance of a failure within this time, such as 6h.  [default: the model's]",
)
dask_option = click.option(
    "--dask",
    metavar="ADDRESS",
    help="Run on this Dask scheduler (needs the dask extra). Workers need this version of hearank, the same secrets "
    "and, for telemetry, the store at the same path. Dask runs whatever it is sent, so keep it on a trusted network.",
)


def stacked(*options: Callable[[Any], Any]) -> Callable[[Command], Command]:
    """One decorator for several options, which `--help` shows in this order."""
    return lambda command: reduce(lambda wrapped, add: add(wrapped), reversed(options), command)


EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
kubeconfig_option = click.option(
    "--kubeconfig",
    type=EXISTING_FILE,
    help="The cluster to ask.  [default: $KUBECONFIG, the pod's service account, or ~/.kube/config]",
)
slurm_conf_option = click.option(
    "--slurm-conf", type=EXISTING_FILE, help="The cluster to ask.  [default: Slurm's own choice, such as $SLURM_CONF]"
)
cluster_options = stacked(slurm_conf_option, kubeconfig_option)


def format_option(*more: str) -> Callable[[Command], Command]:
    choices = click.Choice(["table", "json", "csv", *more])
    return click.option("--format", "output", type=choices, default="table", show_default=True, help="How to print it.")


def _remember(ctx: click.Context, option: click.Parameter, value: Any) -> None:
    key = f"hearank.{option.name}"
    # A flag before the command's name must not lose to the environment after it.
    if key not in ctx.meta or ctx.get_parameter_source(str(option.name)) is click.core.ParameterSource.COMMANDLINE:
        ctx.meta[key] = value
    if option.name == "quiet":
        show_progress(not ctx.meta[key])


_PATH = click.Path(path_type=Path)
_common = partial(click.option, expose_value=False, callback=_remember, show_envvar=True)
# Every command takes these, so that they work before or after its name.
COMMON_OPTIONS = (
    _common(
        "--store", type=_PATH, envvar="HEARANK_STORE", metavar="DIR", help="The store.  [default: ./hearank-store]"
    ),
    _common("--config", type=_PATH, envvar="HEARANK_CONFIG", metavar="FILE", help="The TOML settings."),
    _common("-q", "--quiet", is_flag=True, help="Show warnings and errors, but no progress."),
)


def store_path() -> Path:
    return click.get_current_context().meta.get("hearank.store") or DEFAULT_STORE


def config_path() -> Path | None:
    path: Path | None = click.get_current_context().meta.get("hearank.config")
    return path


def open_store(*, create: bool = False, migrate: bool = True) -> "Store":
    from hearank.store import Store

    return Store.open(store_path(), create=create, migrate=migrate)


def read_settings() -> "Settings":
    from hearank.settings import load_settings

    return load_settings(config_path())


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = f"{record.levelname.title()}: " if record.levelno >= logging.WARNING else ""
        click.echo(fit(prefix + printable(record.getMessage()), sys.stderr), err=True)


_HANDLER = _StandardError()


def say_each_once() -> None:
    """However many of a command's steps come upon the same thing."""
    _HANDLER.filters = [Repeats(lambda diagnostic: diagnostic)]


def show_progress(shown: bool) -> None:
    logger = logging.getLogger("hearank")
    logger.addHandler(_HANDLER)
    logger.setLevel(logging.INFO if shown else logging.WARNING)


def read_conditions(where: tuple[str, ...]) -> "Selector":
    from hearank.domain.pools import parse_selector

    try:
        return parse_selector(where)
    except InputError as error:
        raise click.BadParameter(str(error), param_hint="--where") from None
