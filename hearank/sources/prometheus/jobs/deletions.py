"""Why a gang's pods were deleted. A controller that starts a job again deletes its failed pod, often within a scrape.

That pod has nothing left to stop, so it goes at once. So does a quick one that a person deletes, and both may come
straight back. Nothing tells the two apart, so the end is `POD_GONE` and never `FAILED`. It is that only if its
controller took it for a failure, and no one wanted its node.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from hearank.core import Span
from hearank.domain.attempts import POD_GONE
from hearank.sources.prometheus.jobs.attempts import SETTLING, Attempt, Run
from hearank.sources.prometheus.jobs.gangs import RESTARTS, Gang
from hearank.sources.prometheus.jobs.nodes import minutes_between
from hearank.sources.prometheus.jobs.pods import JOB_CREATED, Pod, own_labels
from hearank.sources.prometheus.liveness.pulse import MINUTE, floor_to
from hearank.sources.prometheus.liveness.roster import grouping
from hearank.sources.prometheus.scope import FILTER, Scope

DELETED = "CANCELLED", "REQUEUED"
_SUSPENDED, _OUT_OF_TIME, _MADE = "suspended", "deadlineexceeded", "made"
_SOON = 3 * 60  # for a controller or a scheduler to act, and to be seen to

# By cluster, namespace and Job: when it was made, and each minute in which it was suspended or failed, with why.
News = defaultdict[tuple[str, str, str], list[tuple[float, str]]]


def read_news(scope: Scope, span: Span) -> News:
    by = grouping(scope, ["namespace", "exported_namespace", "job_name", "reason"])

    def rose(metric: str, *matchers: str) -> str:
        series = scope.beside(metric + FILTER, matchers)
        latest, before = (f"max by {by} (max_over_time({series}[1m]{offset}))" for offset in ("", " offset 1m"))
        return f"({latest} > 0 unless {latest} <= ({before} or max by {by} ({series} offset 1m)))"

    def called(word: str, query: str) -> str:
        return f'label_replace({query}, "reason", "{word}", "", "")'

    # A Job counts a deleted pod as a failed one too. Only one that has failed as a whole gives a reason.
    queries = (
        rose("kube_job_status_failed", 'reason!=""'),
        called("failed", rose("kube_job_failed", 'condition="true"')),
    )
    others = called(_SUSPENDED, rose("kube_job_status_suspended")), called(_MADE, rose(JOB_CREATED))
    query, news = " or ".join([*queries, *others]), News(list)
    for one in scope.client.steps(query, floor_to(span[0], MINUTE), floor_to(span[1], MINUTE), MINUTE):
        labels = own_labels(scope, one["metric"])
        job = labels["cluster"], labels.get("namespace", ""), labels.get("job_name", "")
        word = labels.get("reason", "").lower()
        news[job] += [(float(value if word == _MADE else time), word) for time, value in one["values"]]
    return news


def with_cause(attempt: Attempt, gang: Gang, runs: Sequence[Run], news: News, pods_on: dict[str, list[Pod]]) -> Attempt:
    """Of one that ended as `DELETED`. `runs` are all of the gang's, and `pods_on` all that each node had."""
    end = attempt.end or math.inf
    members = [run for run in runs if run.start <= end <= run.end]
    next_try = [run.pod for run in runs if end < run.start <= end + SETTLING]
    gone = max((run.pod.seen or run.end for run in members if run.end <= end + _SOON), default=end)

    def said_of(pods: Iterable[Pod]) -> set[str]:
        """A pod that is a job by itself shares its Job with others."""
        jobs = {pod.labels.get("owner_name", "") for pod in pods if pod.labels["pod"] != gang.name}
        told = (one for job in jobs for one in news.get((gang.cluster, gang.namespace, job), ()))
        return {word for time, word in told if max(attempt.start, end - 60) < time <= gone + _SOON}

    if _OUT_OF_TIME in (said := said_of(run.pod for run in members)):
        return attempt._replace(state="TIMEOUT")
    around = minutes_between(end - 60, end + 60)
    if _SUSPENDED in said or not (went := _first_to_go(members, end)):
        return attempt
    left = {run.pod.labels["node"] for run in went} - {pod.labels["node"] for pod in next_try}
    is_taken = any(pod.gpus and end < (pod.started or 0) <= gone + _SOON for node in left for pod in pods_on[node])
    if is_taken or any(run.node.cordoned.intersection(around) for run in went):
        return attempt
    pods = [run.pod for run in went]
    is_set = all(gang.is_jobset_of(run.pod.labels) for run in members)
    # A plain Job deletes only a pod that is restarted in place, and leaves other failed ones be.
    has_failed = said_of(pod for pod in pods if is_set or not pod.is_never_restarted) - {_MADE}
    if (is_restarted := _counts_a_restart(pods, next_try)) is None:
        # A JobSet makes its Jobs anew when one has failed. Only a person does that to a plain Job.
        is_restarted = is_set and bool(next_try) and _MADE in said_of(pods)
    return attempt._replace(state=POD_GONE) if has_failed or is_restarted else attempt


def _first_to_go(members: Sequence[Run], end: float) -> list[Run]:
    """Those that ended before any was seen to be deleted at work, and not well."""
    deleted = min((run.end for run in members if _was_deleted_at_work(run.pod)), default=math.inf)
    return [
        run
        for run in members
        if run.state == "CANCELLED" and run.end < min(deleted, end + _SOON) and ("", "succeeded") not in run.pod.endings
    ]


def _was_deleted_at_work(pod: Pod) -> bool:
    seen_so = pod.samples_deleted > max(pod.endings.values(), default=0)
    return seen_so or (pod.deleted or math.inf) < (pod.completed or 0)


def _counts_a_restart(went: Sequence[Pod], next_try: Sequence[Pod]) -> bool | None:
    """None if the pods have no count."""
    for label in RESTARTS:
        before, after = ([pod.labels.get(label, "") for pod in pods] for pods in (went, next_try))
        if counts := [int(count) for count in after if count.isdecimal()]:
            return max(counts) > max((int(count) for count in before if count.isdecimal()), default=0)
    return None
