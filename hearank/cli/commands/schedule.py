import sys

import click

from hearank.cli.options import config_path, open_store, read_settings


@click.command("schedule")
@click.option("--url", help="The Prometheus to ingest from, in place of the configured ones.")
def command(url: str | None) -> None:
    """Refresh every minute, ingest hourly and do the nightly run daily, until stopped.

    A night that was missed is made up at the start. Only refreshes run beside another task, and SIGTERM stops it
    cleanly. The times are set under [schedule].

    Each task reads the settings afresh, so only a change to [schedule], or a first source, needs a restart. A task that
    is running gets schedule.stop_within to finish, which is longer than `docker stop` waits by default.

    \b
    Examples:
      hearank schedule --url http://localhost:9090
      hearank schedule --config /etc/hearank/hearank.toml --store /var/lib/hearank
    """
    from hearank.tasks.schedule import run_schedule

    settings, config = read_settings(), config_path()
    store = open_store(create=settings.has_sources or bool(url and settings.prometheus.resolve(url)))
    # -P keeps the working directory off the module path, as the `hearank` script does.
    hearank = [sys.executable, "-P", "-m", "hearank", "--quiet", f"--store={store.path}"]
    run_schedule(store, settings, [*hearank, f"--config={config}"] if config else hearank, url)
