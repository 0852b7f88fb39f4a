"""What it saves to place a job anywhere but at the top of the list."""

from dataclasses import replace

import polars as pl

from hearank.advice.outlook import job_size, outlook_at_random, recovery_in
from hearank.advice.reliability import IS_AVAILABLE, rated_hosts
from hearank.core import InputError, NotEnoughDataError
from hearank.domain.outlook import Assumed, ProfileImpact
from hearank.domain.risk_list import RiskList
from hearank.history.fleet import History
from hearank.settings import Settings


def list_impact(risks: RiskList, history: History, settings: Settings) -> list[ProfileImpact]:
    return [_profile_impact(name, risks, history, settings) for name in settings.impact.jobs]


def _profile_impact(name: str, risks: RiskList, history: History, settings: Settings) -> ProfileImpact:
    job, price = settings.impact.jobs[name], settings.impact.gpu_hour_price
    entry = ProfileImpact(name, job.gpus, settings.impact.avoid_percent, settings.impact.currency)
    in_top = pl.col("rank") <= risks.top(entry.avoid_percent).height
    try:
        recovery = recovery_in(history, settings, job)
        hosts = rated_hosts(risks, settings, job.pool).filter(IS_AVAILABLE)
        gpus = job_size(job, hosts["gpus"])
        # A job too large to avoid the whole top takes the safest of it.
        others = hosts.filter(~in_top | (pl.col("gpus").cum_sum() - pl.col("gpus") < gpus))
        anywhere, avoiding = (outlook_at_random(choice, gpus, recovery, price) for choice in (hosts, others))
    except (InputError, NotEnoughDataError) as error:
        return replace(entry, note=str(error))
    crowded = not others.filter(in_top).is_empty()
    return replace(
        entry,
        gpus=gpus,
        avoided_hosts=hosts.height - others.height,
        anywhere=anywhere,
        avoiding_top=avoiding,
        monthly_saving=anywhere.monthly_lost_money - avoiding.monthly_lost_money,
        note="The job is too large to avoid every host at the top of the list." if crowded else None,
        assumed=Assumed(price, recovery.save, recovery.restart, recovery.queue),
    )
