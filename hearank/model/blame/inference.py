"""The one inference from which come both a host's chance of being a killer and a dead job's suspects."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl

from hearank.core import HOUR
from hearank.core.arrays import Flags, Floats, Integers
from hearank.history.fleet import History
from hearank.model.blame.background import died_together, node_failures, own_faults
from hearank.model.blame.jobs import Jobs
from hearank.model.blame.killers import EDGES, FAINT, PROMISING, Killers, Search, step_of

WINDOW = -float(EDGES[0]) * HOUR
_USUAL_HAZARD = 0.004 / 24  # failures an hour, where there is no list
_UNSEEN = 0.5  # failures that stop a job and leave no record, for each that a list expects
_MOST_PRIOR = 0.02  # or one host of a handful would be taken for a killer before any job had died
_TURNS = 3


@dataclass(frozen=True, eq=False)
class Blame:
    now: datetime
    jobs: Jobs
    prior: Floats  # each host's chance of a spell, before its jobs are looked at
    killers: Killers
    culprits: Floats  # for each host of each death, the chance that it killed it: in a spell, or by a lone failure
    together: Integers  # by attempt, the deaths on other hosts that likely had the same cause


def infer(
    attempts: pl.DataFrame, history: History, now: datetime, hazards: pl.DataFrame | None, aliases: Mapping[str, str]
) -> Blame:
    """`attempts` ended by `now`, and there is at least one. `hazards` has each `host`'s hourly `hazard`."""
    jobs = Jobs.of(attempts, history, now, aliases)
    hazard, search = _hazards(jobs.hosts, hazards), Search.of(jobs, _repaired(jobs.hosts, history, now))
    lone, is_node_fail = _UNSEEN * (jobs.ran_on @ hazard), jobs["state"] == "NODE_FAIL"
    everyone, layers = np.ones(len(hazard), bool), list[Killers]()

    # The other causes, and how many killers there are, are learned from the same deaths as the killers.
    for turn in range(_TURNS):
        blamed = np.minimum(sum((jobs.by_death(layer.kills) for layer in layers), np.zeros(len(lone))), 1)
        own, (of_nodes, bad_time) = own_faults(jobs, 1 - blamed), node_failures(jobs, 1 - blamed, lone)
        other, count = np.where(is_node_fail, of_nodes, own + lone), 1 + sum(layer.ever.sum() for layer in layers)
        prior = min(count / len(hazard), _MOST_PRIOR) * np.clip(hazard / hazard.mean(), 0.2, 5)
        if not turn:
            killers = search.layer(everyone, other, prior)
            candidates = killers.alone > PROMISING * prior
        if not (layers := search.refined(layers, candidates, other, prior)):
            break
    if layers:
        # For a host that a layer has, a faint chance of a second spell would only count the same deaths again.
        found = Killers.together(layers)
        killers = Killers.together([found, search.layer(found.ever < FAINT, other + found.rate, prior)])

    in_spells, by_a_bug = jobs.by_death(killers.kills), np.zeros(len(lone))
    instead = np.minimum(killers.or_a_bug, 1) / np.maximum(killers.ever, FAINT)
    np.maximum.at(by_a_bug, jobs.death, killers.kills * instead[jobs.host] * jobs["failed"][jobs.death])
    by_any_host = np.where(is_node_fail, 1 / bad_time, lone / (lone + own / jobs["weight"]))
    by_any_host = np.minimum(by_any_host, 1 / (1 + (together := died_together(jobs))))
    alone = (np.maximum(1 - in_spells - by_a_bug, 0) * by_any_host * _UNSEEN / lone)[jobs.death] * hazard[jobs.host]
    return Blame(now, jobs, prior, killers, killers.kills / np.maximum(in_spells, 1)[jobs.death] + alone, together)


def _hazards(hosts: pl.Series, hazards: pl.DataFrame | None) -> Floats:
    """A host that has none is taken for an average one."""
    if hazards is None or not hazards["hazard"].count():
        return np.full(len(hosts), _USUAL_HAZARD)
    known = hosts.to_frame().join(hazards, "host", "left", maintain_order="left")["hazard"]
    return known.fill_null(hazards["hazard"].mean()).to_numpy().clip(1e-9)


def repairs_of(history: History, since: datetime) -> pl.DataFrame:
    """Each `host` and `time` at which one was repaired or given a card."""
    return pl.concat([history.repairs.select("host", "time"), history.swaps.select("host", "time")]).filter(
        pl.col("time") > since
    )


def _repaired(hosts: pl.Series, history: History, now: datetime) -> Flags:
    """By step and host. Being rebuilt counts too, and so does coming back from a failure."""
    rebuilt = history.service_intervals.select("host", time="in_service_from")
    back = history.failures.filter(pl.col("end") > pl.col("start")).select("host", time="end")
    times = pl.concat([repairs_of(history, now - WINDOW), rebuilt, back])
    times = times.filter(pl.col("time").is_between(now - WINDOW, now)).join(hosts.to_frame().with_row_index(), "host")
    repaired = np.zeros((len(EDGES) - 1, len(hosts)), bool)
    repaired[step_of((times["time"] - now).dt.total_seconds().to_numpy() / 3600), times["index"]] = True
    return repaired
