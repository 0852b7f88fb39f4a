"""A list and the tasks' status in Prometheus's text format, for `/metrics` and for node-exporter."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice, zip_longest
from typing import Any
from urllib.parse import urlencode

import polars as pl
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from hearank.core.characters import printable, printable_metrics
from hearank.domain.actions import KINDS, OF_A_CARD, Action, WorkList, say_action
from hearank.domain.monitoring import Down
from hearank.domain.risk_list import RiskList
from hearank.domain.status import Status, has_status, is_planned
from hearank.domain.tasks import TaskStatus
from hearank.domain.troubles import HOST, find_troubles
from hearank.publish.gauges import GAUGES, PREFIX

MOST_ACTIONS = 10_000  # that have series of their own
MOST_ALERTS_OF_A_KIND = 100  # each is a message and a ticket
_LONGEST_SENTENCE = 500
_ESCAPES = ["\\", '"', "\n"], ["\\\\", '\\"', "\\n"]


def list_metrics(risks: RiskList) -> bytes:
    """What holds for as long as the list is the newest."""
    ranked, unobserved = risks.ranked, risks.hosts.filter(has_status(Status.UNOBSERVED))
    probation, slow = ranked.drop_nulls("probation_until"), risks.hosts.drop_nulls("speed")
    statuses = dict(risks.hosts["status"].value_counts().iter_rows())
    counts = {"ranked": ranked.height} | {one.value: statuses.get(one, 0) for one in Status if one != Status.UP}
    times = {
        "list_as_of_timestamp_seconds": risks.as_of,
        "list_expiry_timestamp_seconds": risks.expires,
        "list_data_until_timestamp_seconds": risks.data_until,
    }
    # A host that no source ever observed has an empty label.
    sources = (
        unobserved.group_by(pl.col("unobserved_source").fill_null(""))
        .agg(hosts=pl.len(), since=pl.min("unobserved_since").dt.epoch("s"))
        .sort("unobserved_source")
    )
    rollouts = [(rollout.field, rollout.value, rollout.ratio) for rollout in risks.rollouts if rollout.has_peers]
    of_hosts = [
        _by_row("host_failure_probability", ranked, pl.col("probability")),
        _by_row("host_rank", ranked, pl.col("rank")),
        _by_row("host_down", risks.down, pl.lit(1)),
        _by_row("host_speed", slow, pl.col("speed")),
        _by_row("host_unobserved", unobserved, pl.lit(1)),
        _by_row("host_probation_until_timestamp_seconds", probation, pl.col("probation_until").dt.epoch("s")),
    ]
    return b"".join([*of_hosts, *_status_metrics(risks)]) + _text(
        _gauges("list_info", [(risks.model, str(risks.horizon_days), str(risks.simulated).lower(), 1)]),
        _gauges("rollout_failure_ratio", rollouts),
        *(_gauge(name, time.timestamp()) for name, time in times.items() if time),
        _gauge("list_held", risks.held),
        _gauges("list_hosts", counts.items()),
        _gauge("list_probation_hosts", probation.height),
        # A month's graph of this sum would otherwise read a series for every host.
        _gauge("list_expected_failing_hosts", float(ranked["probability"].sum())),
        _gauges("model_quality", risks.quality.items()),
        _gauges("source_unobserved_hosts", sources.drop("since").rows()),
        _gauges("source_unobserved_since_timestamp_seconds", sources.drop("hosts").rows()),
    )


def _status_metrics(risks: RiskList) -> Iterator[bytes]:
    # A lost source can leave the whole fleet unobserved, so those hosts' times are given by source instead.
    broken = risks.hosts.filter(~has_status(Status.UP), ~has_status(Status.UNOBSERVED)).rename(
        {"status_cause": "cause"}
    )
    yield _by_row("host_status_since_timestamp_seconds", broken, pl.col("status_since").dt.epoch("s"))

    labels = sorted(GAUGES["trouble_hosts"].labels)
    troubles = find_troubles(risks).with_columns(
        name=pl.when(pl.col("level") != HOST).then("name"),
        planned=is_planned(pl.col("cause")).cast(pl.String),
    )
    troubles = troubles.group_by(labels).agg(pl.sum("hosts")).sort(labels)
    yield _by_row("trouble_hosts", troubles, pl.col("hosts"))


def task_metrics(statuses: Mapping[str, TaskStatus]) -> bytes:
    successes = [(task, one.last_success.timestamp()) for task, one in statuses.items() if one.last_success]
    failing = [(task, one.failing) for task, one in statuses.items()]
    return _text(_gauges("last_success_timestamp_seconds", successes), _gauges("task_failing", failing))


def source_metrics(down: Mapping[str, Down]) -> bytes:
    since = [(source, one.since.timestamp()) for source, one in down.items()]
    return _text(_gauges("source_down_since_timestamp_seconds", since))


def page_metrics(page: str) -> bytes:
    return _text(_gauges("page_info", [(page, 1)]))


def action_metrics(work: WorkList | None, page: str, began: float) -> bytes:
    """`began` is when the store was read for it, in seconds.

    It is the value of each action's series too. So a rule can tell an action that a newer work list lacks from one
    that a scrape missed, or that a slower replica still has.
    """
    if work is None:
        return b""
    kinds = {kind: [action for action in work.actions if action.action == kind] for kind in KINDS}
    # The kinds take turns, and the oldest come first, so that a storm pushes out nothing that was there before it.
    queues = [sorted(actions, key=lambda action: (action.evidence_at, action.id)) for actions in kinds.values()]
    listed = list(islice(filter(None, chain.from_iterable(zip_longest(*queues))), MOST_ACTIONS))
    told = [action for queue in queues for action in queue[:MOST_ALERTS_OF_A_KIND]]
    each = _table({label: [getattr(action, label) for action in listed] for label in GAUGES["action"].labels})
    alerts = _table(
        {
            "action": [action.action for action in told],
            "host": [action.subject[0] for action in told],  # none for a card, which may move
            "id": [action.id for action in told],
            "link": [page + _view_of(action) for action in told],
            "summary": [_sentence(action) for action in told],
        }
    )
    counts = {kind: len(actions) for kind, actions in kinds.items()}
    cut = {kind: max(count - MOST_ALERTS_OF_A_KIND, 0) for kind, count in counts.items()}
    stamp = pl.lit(began)
    return b"".join(
        [
            _by_row("action", each, pl.lit(1)),
            _by_row("action_listed_timestamp_seconds", each, stamp),
            _by_row("action_alert_timestamp_seconds", alerts, stamp),
            _text(
                _gauges("actions", counts.items()),
                _gauges("actions_cut", cut.items()),
                _gauge("actions_as_of_timestamp_seconds", work.as_of.timestamp()),
                _gauge("actions_listed_timestamp_seconds", began),
            ),
        ]
    )


def _table(columns: Mapping[str, Sequence[str | None]]) -> pl.DataFrame:
    return pl.DataFrame(columns, dict.fromkeys(columns, pl.String))


def _sentence(action: Action) -> str:
    text = printable(f"{say_action(action)}: {action.why}")
    return text if len(text) <= _LONGEST_SENTENCE else f"{text[: _LONGEST_SENTENCE - 1]}…"


def _view_of(action: Action) -> str:
    if action.gpu and action.action in OF_A_CARD:
        return f"#{urlencode({'gpu': action.gpu})}"
    return f"#{urlencode({'host': action.host})}" if action.host else "#actions"


def server_metrics(risks: RiskList | None, now: datetime, *, load_failing: bool) -> bytes:
    """What only a server can say. In a file, an age would stand still."""
    gauges = [_gauge("list_loaded", risks is not None)]
    if risks:
        gauges.append(_gauge("list_age_seconds", (now - risks.as_of).total_seconds()))
        gauges.append(_gauge("list_stale", risks.is_stale(now)))
    return _text(*gauges) + load_metrics(load_failing)


def load_metrics(is_failing: bool) -> bytes:
    return _text(_gauge("list_load_failing", is_failing))


def _gauge(name: str, value: float) -> Metric:
    return _gauges(name, [(value,)])


def _gauges(name: str, samples: Iterable[tuple[Any, ...]]) -> Metric:
    """A sample is its labels' values, in the order in which they are declared, and then its own."""
    family = GaugeMetricFamily(PREFIX + name, GAUGES[name].description, labels=GAUGES[name].labels)
    for *labels, value in samples:
        family.add_metric(labels, value)
    return family


def _by_row(name: str, rows: pl.DataFrame, value: pl.Expr) -> bytes:
    """The library takes seconds over a large fleet's samples, which would slow the server at each refresh."""
    labels = sorted(GAUGES[name].labels)
    texts = (pl.col(label).fill_null("").str.replace_many(*_ESCAPES) for label in labels)
    pairs = ",".join(f'{label}="{{}}"' for label in labels)
    lines = pl.concat_str(
        pl.lit(f"{PREFIX}{name}{{"), pl.format(pairs, *texts), pl.lit("} "), value.cast(pl.Float64), pl.lit("\n")
    )
    samples: str = rows.select(lines.str.join("")).item()
    return _text(_gauges(name, [])) + printable_metrics(samples.encode())


@dataclass(frozen=True)
class _Collected:
    metrics: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


def _text(*metrics: Metric) -> bytes:
    return printable_metrics(generate_latest(_Collected(metrics)))
