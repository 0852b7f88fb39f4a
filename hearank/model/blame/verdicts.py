"""What the inference says of a host and of a dead job, in words too."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from hearank.core import count_of
from hearank.core.arrays import Floats, Integers
from hearank.domain.attempts import POD_GONE
from hearank.history.events.killed_jobs import is_explained
from hearank.history.fleet import History
from hearank.history.names.matching import match_names
from hearank.model.blame.background import A_BAD_DAY, TOGETHER_MINUTES
from hearank.model.blame.inference import Blame, infer
from hearank.model.blame.jobs import DEATHS, Jobs
from hearank.model.blame.killers import RATES

NOTHING_SHOWN = "its other jobs do not single it out"
ON_RECORD = "a host's failure is on record"
_USUAL_RUN = timedelta(hours=2)  # of a job whose start is not known
_STANDS_OUT = 3  # times its chance before its jobs were looked at
_MANY = 5  # deaths
_SLIGHT, _DOUBT = 0.005, 0.1
_SUSPECTED = 0.15  # the chance of a host, with those alike, from which a list shows it
_ALIKE_WITHIN = 3  # a factor on the chances of hosts that were in the same deaths
_HOST, _DIED = pl.col("host"), pl.col("died")


@dataclass(frozen=True, eq=False)
class Suspects:
    # Each `host` of the job, the likeliest first, with its `probability` and `why`. Those that the record cannot tell
    # apart share a number in `alike`, which is null for the others. `again` is the part of the probability that is a
    # killer's, which would go on to kill the next try.
    hosts: pl.DataFrame
    no_host: float  # the chance that none of them killed it
    why_no_host: str


def suspected_hosts(blame: Blame, horizon_days: float) -> pl.DataFrame:
    """Each `host` that the jobs speak against, with `why`, its `last_death`, and a number that those `alike` share.

    Its chances are that it was `ever` a killer, that it is one `now`, and the `risk` that it kills within the horizon.
    """
    killers = blame.killers
    now = killers.now.sum(axis=1)
    some = np.flatnonzero(now > np.maximum(_STANDS_OUT * blame.prior, _SLIGHT))
    risk = killers.now[some] @ -np.expm1(-24 * horizon_days * RATES)
    hosts = _records(blame, some, killers.ever[some]).with_columns(ever=killers.ever[some], now=now[some], risk=risk)
    hosts = hosts.filter(pl.col("deaths") > 1, pl.sum("now").over("alike") >= _SUSPECTED)
    return hosts.select("host", "why", "last_death", "alike", "ever", "now", "risk")


def suspects_of(
    dead: pl.DataFrame,
    attempts: pl.DataFrame,
    history: History,
    now: datetime,
    hazards: pl.DataFrame | None,
    aliases: Mapping[str, str],
) -> Suspects:
    """`dead` is one attempt, which may be among the `attempts`. A failure on record just then settles the matter."""
    dead = dead.with_columns(
        pl.col("job").fill_null(""),
        pl.col("start").fill_null(pl.col("end") - _USUAL_RUN),
        state=pl.when(pl.col("state").is_in(DEATHS)).then("state").otherwise(pl.lit("FAILED")),
    )
    others = attempts.join(dead, on=["hosts", "end"], how="anti")
    both = pl.concat([others.with_columns(asked=False), dead.with_columns(asked=True)])
    blame = infer(both, history, now, hazards, aliases)
    attempt = blame.jobs.attempts.row(by_predicate=pl.col("asked"), named=True)
    return _inferred(blame, attempt) if attempt["died"] else _known(blame, attempt, history, aliases)


def _known(blame: Blame, attempt: dict[str, Any], history: History, aliases: Mapping[str, str]) -> Suspects:
    hosts = blame.jobs.hosts[blame.jobs.ran_on[[attempt["row"]]].indices].to_frame()
    if named := attempt["failed_host"]:
        named = match_names([named], hosts["host"].to_list(), aliases).get(named, named)
        hosts = hosts.vstack(pl.DataFrame({"host": [named]})).unique()
        did_it, why = _HOST.eq(named), "the scheduler named it"
    else:
        did_it = pl.lit(is_explained(hosts.with_columns(end=pl.lit(attempt["end"])), history))
        why = "it failed, went silent or was set down just then"
    hosts = hosts.with_columns(
        probability=did_it / did_it.sum(),
        why=pl.when(did_it).then(pl.lit(why)).otherwise(pl.lit("another host explains it")),
        again=0.0,
        alike=pl.lit(None, pl.UInt32),
    )
    return Suspects(hosts.sort("probability", "host", descending=[True, False]), 0.0, ON_RECORD)


def _inferred(blame: Blame, attempt: dict[str, Any]) -> Suspects:
    jobs = blame.jobs
    pairs = jobs.death == attempt["row"]
    stands_out = pl.Series(blame.killers.ever[jobs.host[pairs]] > _STANDS_OUT * blame.prior[jobs.host[pairs]])
    chances = blame.culprits[pairs]
    hosts = _records(blame, jobs.host[pairs], chances).with_columns(
        probability=chances,
        again=np.minimum(blame.killers.kills[pairs], chances),
        why=pl.when(stands_out & (pl.col("deaths") > 1)).then("why").otherwise(pl.lit(NOTHING_SHOWN)),
    )
    hosts = hosts.sort(pl.col("probability").round(12), "host", descending=[True, False]).with_row_index("place")
    alike = pl.when(pl.len().over("alike") > 1).then(pl.min("place").over("alike")).rank("dense")
    no_host = max(0.0, 1 - float(chances.sum()))
    why_no_host = _why_no_host(attempt, blame, is_repeated=blame.killers.or_a_bug[jobs.host[pairs]].max() > _DOUBT)
    return Suspects(hosts.select("host", "probability", "why", "again", alike=alike), no_host, why_no_host)


def _why_no_host(attempt: dict[str, Any], blame: Blame, *, is_repeated: bool) -> str:
    jobs = blame.jobs
    if together := blame.together[attempt["row"]]:
        return _bad_day(attempt, jobs) or (
            f"{together:,} jobs on other hosts died within {TOGETHER_MINUTES} minutes of it, as in an outage"
        )
    if attempt["state"] == "NODE_FAIL":
        return _bad_day(attempt, jobs) or "a fault of the whole cluster can fail nodes"
    if attempt["state"] == POD_GONE:
        return "its pod went between two scrapes, so a bug or a person's deletion may have stopped it"
    if attempt["in_outage"] > 1:
        return f"{attempt['in_outage']:,} jobs in a row died, on several hosts, as in an outage or a broken array"
    if bad_day := _bad_day(attempt, jobs):
        return bad_day
    users = jobs.attempts.filter("failed", streak=attempt["streak"])["user"]
    if is_repeated and 2 * users.eq_missing(attempt["user"]).sum() < len(users):
        return "it may be an outage, since no job that began meanwhile completed anywhere"
    namesakes = jobs.attempts.filter(pl.col("name") == pl.lit(attempt["name"], pl.String))["died"]
    if namesakes.sum() > max(1, len(namesakes) / 2):
        whose = "its user's" if attempt["user"] else "the"
        return f"it may be a bug, since {namesakes.sum():,} of {whose} {len(namesakes):,} jobs of that name died"
    if attempt["tries"] > 1:
        return f"it may be a bug, since what looks like the same job died {attempt['tries']:,} times"
    if is_repeated:
        return "it may be a bug that asks for the same host, or is handed it again and again"
    if attempt["ended"] - attempt["began"] < 0.25:
        return "it died in its first minutes, as jobs with a bug do"
    return "jobs also fail by their own fault"


def _bad_day(attempt: dict[str, Any], jobs: Jobs) -> str | None:
    """In words, if other users' jobs on other hosts died far more than usual at about that time."""
    shared = jobs.ran_on @ jobs.ran_on[[attempt["row"]]].toarray()[0]
    others = jobs.attempts.filter(shared == 0, (pl.col("user") != pl.lit(attempt["user"], pl.String)).fill_null(True))
    is_near = (pl.col("ended") - attempt["ended"]).abs() <= A_BAD_DAY
    near, usual = others.filter(is_near), jobs.attempts.filter(~is_near)["died"]
    deaths = near.filter("died")
    if deaths["own_weight"].sum() < _MANY or deaths.height / near.height < _STANDS_OUT * usual.sum() / max(
        len(usual), 1
    ):
        return None
    return (
        f"it was a bad day for the whole cluster, with {deaths.height:,} of {count_of(near.height, 'job')} "
        f"on other hosts dying within {A_BAD_DAY} hours"
    )


def _records(blame: Blame, numbers: Integers, chances: Floats) -> pl.DataFrame:
    """For some hosts, in their order: how their attempts have ended, from the first that they may have killed on."""
    jobs = blame.jobs
    most = np.zeros(len(jobs.hosts))
    np.maximum.at(most, jobs.host, blame.killers.kills)
    first = np.full(len(jobs.hosts), jobs.attempts.height)
    likely = blame.killers.kills >= most[jobs.host] / 10
    np.minimum.at(first, jobs.host[likely], jobs.death[likely])

    ran = jobs.ran_on[:, numbers].tocoo()
    runs = pl.DataFrame({"number": numbers[ran.col], "row": ran.row}).filter(ran.row >= first[numbers[ran.col]])
    runs = runs.hstack(jobs.attempts.select("died", "end", "streak", "user")[runs["row"]])
    counts = runs.group_by("number").agg(
        runs=pl.len(),
        deaths=_DIED.sum(),
        last_death=pl.col("end").filter(_DIED).max(),
        in_a_row=(pl.col("streak").filter(_DIED).n_unique() == 1) & (pl.col("user").filter(_DIED).n_unique() > 1),
        same=pl.col("row").filter(_DIED).sort(),
    )
    in_all = np.append(jobs["died"][::-1].cumsum()[::-1], 0)[first[numbers]]
    hosts = pl.DataFrame({"number": numbers, "host": jobs.hosts[numbers], "in_all": in_all})
    hosts = hosts.with_columns(chance=chances).join(counts, on="number", maintain_order="left")
    hosts = hosts.with_columns(same=pl.min("number").over("same"))
    is_close = pl.col("chance") * _ALIKE_WITHIN >= pl.max("chance").over("same")
    hosts = hosts.with_columns(
        alike=pl.when(is_close).then(pl.min("number").over("same", is_close)).otherwise("number")
    )
    rival = pl.when("in_a_row").then(pl.lit("an outage")).otherwise(pl.lit("one program's bug"))
    rival = pl.when(pl.Series(blame.killers.or_a_bug[numbers] > _DOUBT)).then(rival)
    whys = [_why(*row) for row in hosts.select("deaths", "runs", "in_all", pl.len().over("alike"), rival).rows()]
    return hosts.with_columns(why=pl.Series(whys, dtype=pl.String))


def _why(deaths: int, runs: int, in_all: int, alike: int, rival: str | None) -> str:
    if deaths == in_all:
        why = f"in {deaths:,} of {count_of(in_all, 'job')} that died"
        why += f", and in {runs - deaths:,} that did not" if runs > deaths else ""
    elif deaths == runs:
        why = f"its last {count_of(runs, 'job')} died"
    else:
        why = f"{deaths:,} of its last {count_of(runs, 'job')} died"
    why += f", though {rival} may explain that" if rival else ""
    return why + (f" (it can't be told apart from {count_of(alike - 1, 'host')} beside it)" if alike > 1 else "")
