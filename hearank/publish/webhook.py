"""Posting a list's changes as JSON, with a `text` that Slack and Mattermost show as it is."""

import html
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl
import requests

from hearank.core import SourceError, count_of, printable
from hearank.core.deadline import within
from hearank.core.results import as_document, as_records
from hearank.domain.actions import Action, say_action
from hearank.domain.changes import Changes
from hearank.domain.risk_list import RiskList
from hearank.domain.troubles import find_troubles, say_troubles
from hearank.settings.report import WebhookSettings
from hearank.settings.secrets import read_secret

_HOSTS_IN_TEXT = 10
_HEADER = ("as_of", "expires", "model", "horizon_days", "simulated", "notes", "check")


def changes_message(
    risks: RiskList, changes: Changes | None, percent: float, actions: Sequence[Action] = ()
) -> dict[str, Any]:
    header, troubles = risks.header(), find_troubles(risks)
    return {
        "text": "\n".join(_lines(risks, troubles, changes, percent, actions)),
        **{name: header[name] for name in _HEADER},
        "percent": percent,
        "troubles": as_records(troubles),
        "changes": as_document(changes) if changes else None,
        "actions": list(map(as_document, actions)),
    }


def post(webhook: WebhookSettings, message: dict[str, Any]) -> None:
    """The address is often the secret, so no error shows it, and no redirect is followed."""
    url, timeout = _address(webhook), webhook.timeout.total_seconds()

    def send() -> int:
        with requests.post(url, json=message, timeout=timeout, allow_redirects=False, stream=True) as reply:
            return reply.status_code

    try:
        status = within(timeout, send)
        problem = "" if 200 <= status < 300 else f"answered with status {status}"
    except (requests.Timeout, TimeoutError):
        problem = f"gave no answer within {timeout:g} s"
    except (requests.RequestException, ValueError) as error:
        problem = f"could not be reached ({type(error).__name__})"
    if problem:
        raise SourceError(f"The webhook {problem}, so the changes were not posted. Check [report.webhook].")


def _address(webhook: WebhookSettings) -> str:
    name = "url_file" if webhook.url_file else "url" if webhook.url else "url_env"
    wanted = "one address that starts with https:// or http://"
    return read_secret(f"report.webhook.{name}", getattr(webhook, name), r"(?i)https?://\S+", wanted)


def _lines(
    risks: RiskList, troubles: pl.DataFrame, changes: Changes | None, percent: float, actions: Sequence[Action]
) -> Iterator[str]:
    top = risks.top(percent)
    title = f"{'SIMULATED DATA. ' if risks.simulated else ''}hearank, {risks.as_of.date()}"
    not_up = _not_up(risks, troubles)
    if changes is None:
        yield f"{title}: the first list has {count_of(top.height, 'host')} in its top {percent:g}%."
        yield from not_up
        yield from _hosts("Riskiest", top)
    else:
        yield (
            f"{title}: {count_of(changes.entered.height, 'host')} entered the top {percent:g}% "
            f"and {changes.left.height:,} left it since {changes.since.date()}."
            f"{' The model is new.' if changes.new_model else ''}"
        )
        yield from not_up
        yield from _hosts("Entered", changes.entered)
        yield from _hosts("Left", changes.left)
    yield from _actions(actions)
    yield from (f"Note: {_plain_text(note)}" for note in risks.notes)


def _not_up(risks: RiskList, troubles: pl.DataFrame) -> Iterator[str]:
    if troubles.height:
        yield f"Not up at {risks.as_of:%H:%M} UTC:"
    yield from (f"• {_plain_text(line)}" for line in say_troubles(troubles))


def _hosts(heading: str, hosts: pl.DataFrame) -> Iterator[str]:
    if hosts.height:
        yield f"{heading}:"
    for host in hosts.head(_HOSTS_IN_TEXT).iter_rows(named=True):
        place = f" (rank {host['rank']:,}, {host['probability']:.1%})" if host["rank"] else ""
        yield f"• {_plain_text(host['host'])}{place}: {_plain_text(host['reason'])}"
    if hosts.height > _HOSTS_IN_TEXT:
        yield f"… and {hosts.height - _HOSTS_IN_TEXT:,} more"


def _actions(actions: Sequence[Action]) -> Iterator[str]:
    if counts := Counter(action.task for action in actions):
        yield "To do: " + ", ".join(f"{count:,} {kind}" for kind, count in counts.items()) + "."
    for action in [action for action in actions if action.action != "burn-in"][:_HOSTS_IN_TEXT]:
        yield f"• {_plain_text(f'{say_action(action)}: {action.why}')}"


def _plain_text(text: str) -> str:
    """Keep users' text from becoming a link or a mention in a chat."""
    escaped = html.escape(printable(text), quote=False)
    return escaped.replace("@", "@\N{ZERO WIDTH SPACE}").replace("](", "]\N{ZERO WIDTH SPACE}(")
