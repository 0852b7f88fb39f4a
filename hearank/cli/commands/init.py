import shlex
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import click

from hearank.cli.checks import check_record, show_checks
from hearank.cli.options import DEFAULT_STORE, DURATION, as_of_option, config_path, format_option, stacked, store_path
from hearank.cli.output import show, show_table, show_verbatim
from hearank.cli.views import outage_notes
from hearank.core import DAY, count_of, format_time, now

_INCIDENTS_SHOWN = 20
_FILE = click.Path(dir_okay=False, path_type=Path)
_CONNECTION = {
    "tenant": ("NAME", "Sent as X-Scope-OrgID."),
    "bearer-token-file": ("FILE", "Holds a bearer token."),
    "bearer-token-env": ("VARIABLE", "Holds a bearer token."),
    "username": ("NAME", "For basic authentication."),
    "password-file": ("FILE", "Holds that user's password."),
    "password-env": ("VARIABLE", "Holds that user's password."),
    "ca-file": ("FILE", "The CA certificates to trust."),
    "cert-file": ("FILE", "A client certificate."),
    "key-file": ("FILE", "That certificate's key."),
    "host-label": ("LABEL", "The label that names the host, if the one found is wrong."),
}


def _connection_options(prefix: str) -> Callable[[Any], Any]:
    return stacked(
        *(
            click.option(f"--{prefix}{name}", metavar=kind, type=_FILE if kind == "FILE" else str, help=about)
            for name, (kind, about) in _CONNECTION.items()
        )
    )


@click.command("init")
@click.option("--url", required=True, help="The Prometheus that scrapes the GPU exporter.")
@click.option("--out", type=_FILE, help="The file to write.  [default: that of --config, or hearank.toml]")
@click.option("--force", is_flag=True, help="Replace that file if it exists.")
@click.option("--hosts", type=_FILE, help="A table of hosts, whose names help to find the host label.")
@click.option("--preview", type=DURATION, default="30d", show_default=True, help="How much to read for failures.")
@click.option("--match", multiple=True, metavar="LABEL=VALUE", help="Read only such series. May be repeated.")
@click.option("--aws-region", metavar="REGION", help="Sign requests for Amazon's managed Prometheus.")
@_connection_options("")
@click.option("--loki", "loki_url", metavar="URL", help="The Loki that holds the kernel's lines.")
@click.option("--loki-selector", metavar="LOGQL", help="Its streams with those lines, such as '{job=\"syslog\"}'.")
@_connection_options("loki-")
@as_of_option
@format_option()
def command(
    out: Path | None,
    force: bool,
    hosts: Path | None,
    preview: timedelta,
    as_of: datetime | None,
    output: str,
    **flags: Any,
) -> None:
    """Look at a site's servers, show what would count as failures, and write a configuration.

    It asks no questions and leaves the store alone. The file says where a secret is, and never holds one.

    \b
    Examples:
      hearank init --url http://prometheus:9090
      hearank init --url https://mimir/prometheus --tenant gpu --bearer-token-env TOKEN --loki http://loki:3100
    """
    from hearank.edits.init import set_up

    if preview < timedelta(hours=1):
        raise click.BadParameter("give at least 1h.", param_hint="--preview")
    out = out or config_path() or Path("hearank.toml")
    done = set_up(_as_settings(flags), out, min(as_of or now(), now()), preview, hosts, force=force)
    (oldest, newest), incidents = done.survey.held, done.incidents
    steps = list(_next_steps(out, hosts, newest))
    findings = [check_record(finding) for finding in done.findings]
    document = {
        "config": str(out),
        "host_label": done.survey.host_label,
        "exporters": done.survey.exporters,
        "generations": done.survey.generations,
        "oldest": oldest,
        "newest": newest,
        "findings": findings,
        "incidents": incidents.to_dicts(),
        "next": steps,
    }
    if output != "table":
        show(output, findings, {}, document=document)
    else:
        show_checks(output, done.findings)
        click.echo()
        title = f"It would count {count_of(incidents.height, 'incident')} since {format_time(done.previewed_from)}."
        shared = outage_notes(incidents)
        title = " ".join([title, *shared])
        show_table(
            incidents.tail(_INCIDENTS_SHOWN).to_dicts(),
            dict.fromkeys(["host", "start", "category", "xids", "sources", *["outage"] * len(shared)], ""),
            title=title + (f" The last {_INCIDENTS_SHOWN} are shown." if incidents.height > _INCIDENTS_SHOWN else ""),
            notes=["", f"Wrote {out}. Next, run:"],
        )
        show_verbatim(f"  {step}" for step in steps)


def _as_settings(flags: dict[str, Any]) -> dict[str, dict[str, Any]]:
    pairs = [text.partition("=") for text in flags["match"]]
    if not all(equals for _, equals, _ in pairs):
        raise click.BadParameter("write it as LABEL=VALUE, such as job=dcgm-exporter.", param_hint="--match")
    # The addresses go first, in the file too.
    flags = (
        {"url": None, "loki_url": None}
        | flags
        | {"match": {label: value.strip('"') for label, _, value in pairs} or None}
    )
    sections: dict[str, dict[str, Any]] = {}
    for flag, value in flags.items():
        if value is not None:
            section = sections.setdefault("loki" if flag.startswith("loki_") else "prometheus", {})
            # A relative path in the file would start from the file's own folder.
            section[flag.removeprefix("loki_")] = value.expanduser().absolute() if isinstance(value, Path) else value
    if "loki" in sections and "url" not in sections["loki"]:
        raise click.UsageError("The --loki-... options need Loki's address, as --loki URL.")
    return sections


def _next_steps(out: Path, hosts: Path | None, newest: datetime) -> Iterator[str]:
    where = ["--config", str(out), *(["--store", str(store_path())] if store_path() != DEFAULT_STORE else [])]
    then = ["--as-of", format_time(newest)] if now() - newest > DAY else []
    for words in (*([["import", "hosts", str(hosts)]] if hosts else []), ["run", *then], ["top", *then]):
        yield shlex.join(["hearank", *words, *where])
