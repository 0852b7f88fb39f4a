from dataclasses import asdict
from pathlib import Path

import click

from hearank.cli.options import format_option, open_store
from hearank.cli.output import show


@click.command("backup")
@click.argument("target", metavar="DIR", type=click.Path(path_type=Path))
@format_option()
def command(target: Path, output: str) -> None:
    """Copy the store to a new directory, even while tasks run.

    The copy is a store, of the same format: neither is migrated. To restore it, stop the tasks and copy it to where
    the store was. It leaves out the configuration, and lists that are published outside the store.

    \b
    Examples:
      hearank backup /backups/hearank-$(date +%F)
      hearank --store /backups/hearank-2025-03-01 top
    """
    from hearank.tasks.backup import back_up

    summary = asdict(back_up(open_store(migrate=False), target))
    show(output, [summary], dict.fromkeys(summary, "") | {"bytes": ","}, document=summary)
