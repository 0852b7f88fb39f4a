"""A list and the tasks' status in Prometheus's text format, for `/metrics` and for node-exporter."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import chain, islice, zip_longest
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

MOST_ACTIONS = 10_000  # that have series of their own
MOST_ALERTS_OF_A_KIND = 100  # each is a message and a ticket
_LONGEST_SENTENCE = 500
_ACTION_LABELS = "action", "gpu", "host", "id", "rule", "slot"
_ESCAPES = ["\\", '"', "\n"], ["\\\\", '\\"', "\\n"]


def list_metrics(risks: RiskList) -> bytes:
    """What holds for as long as the list is the newest."""
    ranked, unobserved = risks.ranked, risks.hosts.filter(has_status(Status.UNOBSERVED))
    probation, slow = ranked.drop_nulls("probation_until"), risks.hosts.drop_nulls("speed")
    statuses = dict(risks.hosts["status"].value_counts().iter_rows())
    counts = {"ranked": ranked.height} | {one.value: statuses.get(one, 0) for one in Status if one != Status.UP}
    about = {"model": risks.model, "horizon_days": str(risks.horizon_days), "simulated": str(risks.simulated).lower()}
    info = GaugeMetricFamily("hearank_list_info", "The model behind the list.", labels=list(about))
    info.add_metric(list(about.values()), 1)
    times = {"as_of": risks.as_of, "expiry": risks.expires, "data_until": risks.data_until}
    # A host that no source ever observed has an empty label.
    sources = (
        unobserved.group_by(pl.col("unobserved_source").fill_null(""))
        .agg(hosts=pl.len(), since=pl.min("unobserved_since").dt.epoch("s"))
        .sort("unobserved_source")
    )
    rollouts = GaugeMetricFamily(
        "hearank_rollout_failure_ratio", "Of a bad rollout's hosts, over their peers' rate.", labels=["field", "value"]
    )
    for rollout in risks.rollouts:
        if rollout.has_peers:
            rollouts.add_metric([rollout.field, rollout.value], rollout.ratio)
    one = pl.lit(1)
    of_hosts = [
        _by_row(
            "host_failure_probability", "The chance of a failure within the horizon.", ranked, pl.col("probability")
        ),
        _by_row("host_rank", "1 is the riskiest.", ranked, pl.col("rank")),
        _by_row(
            "host_down",
            "The host has a standing fault or an open ticket, or is drained, cordoned or NotReady.",
            risks.down,
            one,
        ),
        _by_row("host_speed", "Of its slowest card, as a share of its peers'.", slow, pl.col("speed")),
        _by_row("host_unobserved", "No source has observed the host lately.", unobserved, one),
        _by_row(
            "host_probation_until_timestamp_seconds",
            "When the host's probation is expected to end.",
            probation,
            pl.col("probation_until").dt.epoch("s"),
        ),
    ]
    return b"".join([*of_hosts, *_status_metrics(risks)]) + _text(
        info,
        rollouts,
        *(
            _gauge(f"list_{name}_timestamp_seconds", f"The list's {name} time.", time.timestamp())
            for name, time in times.items()
            if time
        ),
        _gauge("list_held", "1 if no sync applies the list until someone confirms it.", risks.held),
        _gauges("list_hosts", "Hosts in the list.", "state", counts.items()),
        _gauge("list_probation_hosts", "Ranked hosts that are on probation.", probation.height),
        # A month's graph of this sum would otherwise read a series for every host.
        _gauge("list_expected_failing_hosts", "The sum of the hosts' risks.", float(ranked["probability"].sum())),
        _gauges("model_quality", "The model's metrics on dates that it had not seen.", "metric", risks.quality.items()),
        _gauges(
            "source_unobserved_hosts",
            "Unobserved hosts that this source observed last.",
            "source",
            sources.drop("since").rows(),
        ),
        _gauges(
            "source_unobserved_since_timestamp_seconds",
            "When the first of them was last observed.",
            "source",
            sources.drop("hosts").rows(),
        ),
    )


def _status_metrics(risks: RiskList) -> Iterator[bytes]:
    # A lost source can leave the whole fleet unobserved, so those hosts' times are given by source instead.
    broken = risks.hosts.filter(~has_status(Status.UP), ~has_status(Status.UNOBSERVED)).rename(
        {"status_cause": "cause"}
    )
    about, since = "Since when the host has been down, silent or slow.", pl.col("status_since").dt.epoch("s")
    yield _by_row("host_status_since_timestamp_seconds", about, broken, since, ("cause", "host", "status"))

    labels = "level", "name", "planned", "status"
    troubles = find_troubles(risks).with_columns(
        name=pl.when(pl.col("level") != HOST).then("name"),
        planned=is_planned(pl.col("cause")).cast(pl.String),
    )
    troubles = troubles.group_by(labels).agg(pl.sum("hosts")).sort(labels)
    about = "Hosts that are not up, by the rack or other group that they are told as. Lone hosts are counted together."
    yield _by_row("trouble_hosts", about, troubles, pl.col("hosts"), labels)


def task_metrics(statuses: Mapping[str, TaskStatus]) -> bytes:
    # The label is `task`, since Prometheus keeps `job` for itself.
    successes = [(task, one.last_success.timestamp()) for task, one in statuses.items() if one.last_success]
    failing = [(task, one.failing) for task, one in statuses.items()]
    return _text(
        _gauges("last_success_timestamp_seconds", "When the task last succeeded.", "task", successes),
        _gauges("task_failing", "1 if the task's last attempt failed.", "task", failing),
    )


def source_metrics(down: Mapping[str, Down]) -> bytes:
    since = [(source, one.since.timestamp()) for source, one in down.items()]
    about = "Since when every pull of the source has failed."
    return _text(_gauges("source_down_since_timestamp_seconds", about, "source", since))


def page_metrics(page: str) -> bytes:
    return _text(_gauges("page_info", "Where people open the page.", "url", [(page, 1)]))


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
    each = _table({label: [getattr(action, label) for action in listed] for label in _ACTION_LABELS})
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
            _by_row("action", "An action that is advised, and not yet answered.", each, pl.lit(1), _ACTION_LABELS),
            _by_row("action_listed_timestamp_seconds", "When it was last found open.", each, stamp, ["id"]),
            _by_row("action_alert_timestamp_seconds", "When its alert was last worded.", alerts, stamp, alerts.columns),
            _text(
                _gauges("actions", "Open actions.", "action", counts.items()),
                _gauges("actions_cut", "Open actions that are too many to raise alerts.", "action", cut.items()),
                _gauge("actions_as_of_timestamp_seconds", "The work list's time.", work.as_of.timestamp()),
                _gauge("actions_listed_timestamp_seconds", "When the work list was last made.", began),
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
    gauges = [_gauge("list_loaded", "1 if a list is in service.", risks is not None)]
    if risks:
        gauges.append(_gauge("list_age_seconds", "Time since the as-of time.", (now - risks.as_of).total_seconds()))
        gauges.append(_gauge("list_stale", "1 if the list has expired.", risks.is_stale(now)))
    return _text(*gauges) + load_metrics(load_failing)


def load_metrics(is_failing: bool) -> bytes:
    return _text(_gauge("list_load_failing", "1 if the newest list cannot be read.", is_failing))


def _gauge(name: str, description: str, value: float) -> Metric:
    return GaugeMetricFamily(f"hearank_{name}", description, value=value)


def _gauges(name: str, description: str, label: str, samples: Iterable[tuple[str, float]]) -> Metric:
    family = GaugeMetricFamily(f"hearank_{name}", description, labels=[label])
    for label_value, value in samples:
        family.add_metric([label_value], value)
    return family


def _by_row(
    name: str, description: str, rows: pl.DataFrame, value: pl.Expr, labels: Sequence[str] = ("host",)
) -> bytes:
    """The library takes seconds over a large fleet's samples, which would slow the server at each refresh."""
    texts = (pl.col(label).fill_null("").str.replace_many(*_ESCAPES) for label in labels)
    pairs = ",".join(f'{label}="{{}}"' for label in labels)
    lines = pl.concat_str(
        pl.lit(f"hearank_{name}{{"), pl.format(pairs, *texts), pl.lit("} "), value.cast(pl.Float64), pl.lit("\n")
    )
    samples: str = rows.select(lines.str.join("")).item()
    return _text(_gauges(name, description, "host", [])) + printable_metrics(samples.encode())


@dataclass(frozen=True)
class _Collected:
    metrics: Iterable[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.metrics


def _text(*metrics: Metric) -> bytes:
    return printable_metrics(generate_latest(_Collected(metrics)))
