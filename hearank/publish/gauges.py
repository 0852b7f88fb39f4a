"""Every metric that hearank exports, without its prefix. Scrapes' help texts and the manual's page come from here."""

from typing import NamedTuple

PREFIX = "hearank_"


class Gauge(NamedTuple):
    description: str
    labels: tuple[str, ...] = ()


_HOST = ("host",)
GROUPS = {
    "Hosts": {
        "host_failure_probability": Gauge(
            "The chance of a failure within the horizon. A host that is down has none.", _HOST
        ),
        "host_rank": Gauge("The host's place in the list, where 1 is the riskiest. One that is down has none.", _HOST),
        "host_down": Gauge(
            "1 for each host that has a standing fault or an open ticket, or is drained, cordoned or NotReady.", _HOST
        ),
        "host_unobserved": Gauge("1 for each host that no source has observed lately.", _HOST),
        "host_status_since_timestamp_seconds": Gauge(
            "For each host that is `down`, `silent` or `slow`, since when.", ("host", "status", "cause")
        ),
        "host_speed": Gauge("For each host with a slow card, the slowest one's speed as a share of its peers'.", _HOST),
        "host_probation_until_timestamp_seconds": Gauge("For each host on probation, when that should end.", _HOST),
        "trouble_hosts": Gauge(
            "Hosts that are not up, by rack or other group, as `hearank top` shows them. Lone hosts are counted "
            "together, at the level `host`. `planned` is `true` if they were drained, cordoned, scaled in or "
            "powered down.",
            ("status", "level", "name", "planned"),
        ),
        "rollout_failure_ratio": Gauge(
            "For each bad rollout, how many times as often its hosts fail as their peers.", ("field", "value")
        ),
    },
    "The list": {
        "list_hosts": Gauge(
            "How many hosts are `ranked`, `down`, `silent`, `slow` and `unobserved`. All but those that are down are "
            "ranked too.",
            ("state",),
        ),
        "list_probation_hosts": Gauge("How many ranked hosts are on probation."),
        "list_expected_failing_hosts": Gauge("The sum of all hosts' risks."),
        "list_as_of_timestamp_seconds": Gauge("The time that the list is for."),
        "list_expiry_timestamp_seconds": Gauge("When the list goes stale."),
        "list_data_until_timestamp_seconds": Gauge(
            "How far the list's freshest source was read, or its newest failure if that is later."
        ),
        "list_held": Gauge("1 if no sync applies the list until someone confirms it."),
        "list_load_failing": Gauge("1 if the newest list cannot be read."),
        "list_loaded": Gauge("1 if a list is in service. Only the server gives it."),
        "list_age_seconds": Gauge("The time since the list's as-of time. Only the server gives it."),
        "list_stale": Gauge("1 if the list has expired. Only the server gives it."),
        "list_info": Gauge("Always 1. Its labels describe the list's model.", ("model", "horizon_days", "simulated")),
        "model_quality": Gauge("The model's measures of quality, on dates that it had not seen.", ("metric",)),
    },
    "The work list": {
        "actions": Gauge("How many actions of each kind are open.", ("action",)),
        "actions_cut": Gauge("How many open actions raise no alert, since too many of their kind do.", ("action",)),
        "actions_as_of_timestamp_seconds": Gauge("The time that the work list is for."),
        "actions_listed_timestamp_seconds": Gauge("When the work list was last made."),
        "action": Gauge("1 for each open action, up to 10,000.", ("id", "action", "host", "gpu", "slot", "rule")),
        "action_listed_timestamp_seconds": Gauge("For each open action, when it was last found open.", ("id",)),
        "action_alert_timestamp_seconds": Gauge(
            "For each action that is to raise an alert, when its labels were last worded.",
            ("id", "action", "host", "summary", "link"),
        ),
        "page_info": Gauge("Always 1. Alerts link to the page at this address.", ("url",)),
    },
    "Sources and tasks": {
        "source_down_since_timestamp_seconds": Gauge(
            "For each source that is down, since when every pull of it has failed.", ("source",)
        ),
        "source_unobserved_hosts": Gauge(
            "How many unobserved hosts this source saw last. The label is empty for those that no source has seen.",
            ("source",),
        ),
        "source_unobserved_since_timestamp_seconds": Gauge("When the source lost the first of those.", ("source",)),
        # The label is `task`, since Prometheus keeps `job` for itself.
        "last_success_timestamp_seconds": Gauge(
            "When each task last succeeded: `run`, `ingest`, `train`, `rank`, `refresh`, `sync_kubernetes` or "
            "`sync_slurm`. One that has never run is absent.",
            ("task",),
        ),
        "task_failing": Gauge("1 if the task's last attempt failed. `actions` stands for the work list.", ("task",)),
    },
}
GAUGES = {name: gauge for group in GROUPS.values() for name, gauge in group.items()}
