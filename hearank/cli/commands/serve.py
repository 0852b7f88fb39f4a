from contextlib import suppress
from typing import Any

import click

from hearank.cli.options import open_store, read_settings, store_path


@click.command("serve")
@click.option("--host", help="The address to listen on.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(1, 65_535), help="The port to listen on.  [default: 8080]")
@click.option("--allow-unauthenticated", is_flag=True, help="Listen beyond loopback with no token or certificates.")
def command(**chosen: Any) -> None:
    """Serve the newest list: an API, scheduler extenders and metrics.

    It picks up each new list by itself. The store may be read-only, unless people are to make changes through the
    server, or alerts are to prompt refreshes.

    \b
    Examples:
      hearank serve --port 8080
      curl 'http://127.0.0.1:8080/v1/top?percent=5'
    """
    from hearank.store.directory import files_in
    from hearank.web.app import serve

    settings, path = read_settings(), store_path()
    # An empty folder is a new volume, which the first run will fill. Anything else must be a sound store.
    if not path.is_dir() or any(entry.name not in ("lost+found", "prompts") for entry in files_in(path)):
        open_store()
    with suppress(KeyboardInterrupt):
        serve(path, settings.with_values(serve={name: value for name, value in chosen.items() if value}))
