"""The `hearank` command."""

import atexit
import gc
import importlib
import keyword
import sys
from functools import cache
from typing import Any

import click

from hearank.cli import allocator, commands
from hearank.cli.layout import fit
from hearank.cli.options import COMMON_OPTIONS, Exit, say_each_once, stacked
from hearank.core import HearankError, printable

# By what people come to do, and each group in the order in which they would do it.
GROUPS = {
    "Daily work": (
        "top",
        "explain",
        "job",
        "actions",
        "slow",
        "gpus",
        "incidents",
        "compare",
        "place",
        "report",
        "evidence",
        "correct",
        "confirm",
    ),
    "Set-up": ("demo", "init", "import", "doctor", "schedule", "serve", "sync", "backup"),
    "Tasks that `schedule` runs for you": ("run", "ingest", "train", "rank", "refresh"),
    "Trust and research": ("scorecard", "models", "backtest", "impact", "study", "simulate"),
}


class _Commands(click.Group):
    """Finds commands in `hearank.cli.commands`, and turns expected errors into a message and an exit status."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(name for names in GROUPS.values() for name in names)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        widest = max(map(len, self.list_commands(ctx)))
        for heading, names in GROUPS.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(widest), _load(name).short_help or "") for name in names])

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _load(cmd_name) if cmd_name in self.list_commands(ctx) else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly, as `hearank incidents | head` should
        except click.UsageError as error:
            # It may quote an argument, or be a group's help.
            vars(error)["message"] = "\n".join(map(printable, error.message.split("\n")))
            raise
        except (HearankError, OSError) as error:
            click.echo(fit(f"Error: {error}", sys.stderr), err=True)
            sys.exit(Exit.FAILED)


def _load(name: str) -> click.Command:
    module = f"{name}_" if keyword.iskeyword(name) else name
    return _with_common_options(importlib.import_module(f"{commands.__name__}.{module}").command)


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
    say_each_once()
    # Imports and database rows make millions of objects that are never garbage, and looking for some costs seconds.
    gc.set_threshold(100_000)
    allocator.keep_freed_memory(allocator.BETWEEN_STEPS)
    atexit.register(gc.freeze)
