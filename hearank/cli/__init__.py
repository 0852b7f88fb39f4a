"""The `hearank` command."""

import atexit
import gc
import importlib
import keyword
import os
import pkgutil
import sys
from functools import cache
from typing import Any

import click

from hearank.cli import commands
from hearank.cli.options import COMMON_OPTIONS, Exit, stacked
from hearank.core import HearankError


class _Commands(click.Group):
    """Finds commands in `hearank.cli.commands`, and turns expected errors into a message and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name.rstrip("_") for module in pkgutil.iter_modules(commands.__path__))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        module = f"{cmd_name}_" if keyword.iskeyword(cmd_name) else cmd_name
        command: click.Command = importlib.import_module(f"{commands.__name__}.{module}").command
        return _with_common_options(command)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `hearank incidents | head` should
        except (HearankError, OSError) as error:
            click.echo(f"Error: {error}", err=True)
            sys.exit(Exit.FAILED)


@cache
def _with_common_options(command: click.Command) -> click.Command:
    for inner in getattr(command, "commands", {}).values():
        _with_common_options(inner)
    command.short_help = command.get_short_help_str(limit=200)  # or click would cut it off in mid-sentence
    for add in COMMON_OPTIONS:
        add(command)
    return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="hearank")
@stacked(*COMMON_OPTIONS)
def main() -> None:
    """Rank the hosts of a GPU fleet by their risk of failing in the next week.

    \b
    Examples:
      hearank demo
      hearank run --url http://localhost:9090
      hearank top --percent 5

    Exit status: 0 done, 1 failed, 2 wrong usage, 3 answered from a stale list.
    """
    # Imports and database rows make millions of objects that are never garbage, and looking for some costs seconds.
    gc.set_threshold(100_000)
    # Polars would hand freed memory back within a second, and the next step would pay to fault it in again.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:10000")
    atexit.register(gc.freeze)
