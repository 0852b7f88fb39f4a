"""What it saves to place a job anywhere but on slow hosts, or at the top of the list."""

from dataclasses import replace

import polars as pl

from hearank.advice.outlook import assumed_of, job_size, outlook_at_random, recovery_in
from hearank.advice.reliability import TAKES_JOBS, rated_hosts
from hearank.core import InputError, NotEnoughDataError
from hearank.domain.hazard import half_lives
from hearank.domain.outlook import ProfileImpact
from hearank.domain.risk_list import RiskList
from hearank.domain.status import Status, has_status
from hearank.history.fleet import History
from hearank.settings import Settings


def list_impact(risks: RiskList, history: History, settings: Settings) -> list[ProfileImpact]:
    # Every refresh does this, and most of its cost is in moving rows.
    risks = replace(risks, hosts=risks.hosts.drop("reason", "last_failure", *half_lives(risks.hosts)))
    return [_profile_impact(name, risks, history, settings) for name in settings.impact.jobs]


def _profile_impact(name: str, risks: RiskList, history: History, settings: Settings) -> ProfileImpact:
    job, price = settings.impact.jobs[name], settings.impact.gpu_hour_price
    entry = ProfileImpact(name, job.gpus, settings.impact.avoid_percent, settings.impact.currency)
    is_slow = has_status(Status.SLOW)
    is_avoided = is_slow | (pl.col("rank") <= risks.top(entry.avoid_percent).height)
    try:
        recovery = recovery_in(history, settings, job)
        hosts = (
            rated_hosts(risks, settings, job.pool).select("rank", "gpus", "rate", "status", "speed").filter(TAKES_JOBS)
        )
        gpus = job_size(job, hosts["gpus"])
        if (others := hosts.filter(~is_avoided))["gpus"].sum() < gpus:
            # It takes the safest of the top, and then the fastest of the slow.
            ordered = hosts.sort(is_slow, -pl.col("speed").fill_null(1), maintain_order=True)
            others = ordered.filter(pl.col("gpus").cum_sum() - pl.col("gpus") < gpus)
        anywhere, avoiding = (outlook_at_random(choice, gpus, recovery, price) for choice in (hosts, others))
    except (InputError, NotEnoughDataError) as error:
        return replace(entry, note=str(error))
    crowded = not others.filter(is_avoided).is_empty()
    return replace(
        entry,
        gpus=gpus,
        avoided_hosts=hosts.height - others.height,
        anywhere=anywhere,
        avoiding_top=avoiding,
        monthly_saving=anywhere.monthly_lost_money - avoiding.monthly_lost_money,
        note="The job is too large to avoid every host that is slow or at the top of the list." if crowded else None,
        assumed=assumed_of(recovery, price, job.pool),
    )
