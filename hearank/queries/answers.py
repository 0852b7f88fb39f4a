"""The answers of `job` and `compare`, as the page's sheet shows them.

Each costs seconds in a large fleet. So a served page asks for the one that its reader wants, and a file holds a few.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from hearank.advice.comparing import compare_groups
from hearank.advice.comparing.result import Comparison, say_ratio
from hearank.core import InputError, NotEnoughDataError, UnknownNameError, format_time, parse_time
from hearank.domain.risk_list import RiskList
from hearank.history.fleet import History
from hearank.queries.job import Job, Question, ask_job
from hearank.queries.job.wording import Account
from hearank.report.content import LateJobs
from hearank.report.ratios import RatioChart
from hearank.report.templating import fill
from hearank.settings import Settings
from hearank.store import Store

_READY_JOBS = _READY_FIELDS = 3
_NO_ANSWER = InputError, NotEnoughDataError, UnknownNameError  # the file then names the command, which says why


def job_answer(found: Job) -> str:
    return fill("job.html", job=found, account=Account(found))


def comparison_answer(found: Comparison) -> str:
    chart = RatioChart.of(found) if found.groups[1:] else None
    return fill("comparison.html", found=found, chart=chart, say_ratio=say_ratio)


def ready_answers(
    store: Store, settings: Settings, history: History, risks: RiskList, jobs: LateJobs, fields: Sequence[str]
) -> list[dict[str, str]]:
    """Each has its `html`, and its question as the page's address would have it."""
    return [*_newest_deaths(store, settings, history, jobs), *_comparisons(settings, history, risks, fields)]


def _newest_deaths(store: Store, settings: Settings, history: History, jobs: LateJobs) -> Iterator[dict[str, str]]:
    for job, end in jobs.deaths.head(_READY_JOBS).select("job", "end").iter_rows():
        with suppress(*_NO_ANSWER):
            question = Question(job, at=end, as_of=history.as_of)
            found = ask_job(store, settings, settings.impact.job(), question, history)
            yield {"job": job, "at": format_time(end), "html": job_answer(found)}


def _comparisons(
    settings: Settings, history: History, risks: RiskList, fields: Sequence[str]
) -> Iterator[dict[str, str]]:
    """Of every failing rollout, and of the first fields that are no places."""
    places = {*history.topology, settings.impact.rack_field}
    whole = [(field, "") for field in fields if field not in places][:_READY_FIELDS]
    for field, since in (*whole, *dict.fromkeys((one.field, one.since) for one in risks.rollouts)):
        with suppress(*_NO_ANSWER):
            found = compare_groups(history, field, parse_time(since) if since else None, settings)
            yield {"compare": field, "from": since, "html": comparison_answer(found)}
