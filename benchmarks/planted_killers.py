"""How often blame is right on simulated queues, in which the hosts that kill jobs are known.

python -m benchmarks.planted_killers [FLEETS] [FIRST_SEED]
"""

import sys
from collections import defaultdict

import numpy as np
import polars as pl
import scipy

from benchmarks._queues import Troubles, simulate_queue
from hearank.advice.actions.killers import killer_actions
from hearank.domain.attempts import with_each_host
from hearank.domain.hostlist import expand_hostlist
from hearank.model.blame.inference import Blame, infer
from hearank.model.blame.verdicts import suspected_hosts
from hearank.settings import Settings
from tests.support.fleets import START, day, history_of, interval

_FIRST_SEED = 8000  # the model was developed on seeds below 100
_HOSTS = [f"n{number:03}" for number in range(512)]
_DAYS, _LOOKS = 21, (9, 13, 17, 21)
_PLANTED = 3
_LONE_FAILURES = 0.002  # a day of a host
_ODDS = [0.01, 0.05, 0.2, 0.5, 0.8, 0.95]
_RATE = Settings().actions.false_discovery_rate
_HISTORY = history_of([interval(host, -100) for host in _HOSTS])


def main(fleets: int = 50, first_seed: int = _FIRST_SEED) -> None:
    found, odds = (
        defaultdict[tuple[int, str], list[dict[str, object]]](list),
        defaultdict[str, list[pl.DataFrame]](list),
    )
    for seed in range(first_seed, first_seed + fleets):
        for planted in (_PLANTED, 0):
            attempts, killers = _queue(seed, planted)
            nameless = attempts.with_columns(pl.lit(None, pl.String).alias(name) for name in ("user", "name"))
            for method, given in (("Inference", attempts), ("Inference, with no names", nameless)):
                for look in _LOOKS if planted else _LOOKS[1::2]:
                    blame = infer(past := given.filter(pl.col("end") < day(look)), _HISTORY, day(look), None, {})
                    found[planted, method] += _judged(_named(blame), killers, past, seed, look)
                odds[method].append(_odds(blame))
            for look in _LOOKS if planted else ():
                past = attempts.filter(pl.col("end") < day(look))
                found[planted, "Most dead jobs"] += _judged(_most_deaths(past), killers, past, seed, look)

    print("| Method | Named and right | Killers found | After how many kills: median (quartiles) | Ties, and right |")
    print("|---" * 5 + "|")
    for (planted, method), rows in found.items():
        if planted:
            print(f"| {method} | {' | '.join(_figures(pl.DataFrame(rows), fleets))} |")
    for (planted, method), rows in found.items():
        if not planted:
            wrong = len({(row["seed"], row["look"]) for row in rows})
            print(f"\n{method}, and none planted: {_share(wrong, 2 * fleets)} work lists name any host.", end=" ")
            print(f"The stated rate is {_RATE:.0%}.")
    for method, parts in odds.items():
        print(f"\n{method}\n\n| A suspect's odds | Suspects | Their mean | Share that did it |\n|---|---|---|---|")
        bands = pl.concat(parts).group_by(band=pl.col("odds").cut(_ODDS)).agg(pl.len(), pl.mean("odds", "did_it"))
        for band, count, mean, share in bands.sort("odds").iter_rows():
            print(f"| {band} | {count:,} | {mean:.2%} | {share:.2%} |")


def _queue(seed: int, planted: int) -> tuple[pl.DataFrame, set[str]]:
    """Killers begin from day 4 to day 16, and kill from once in two days of work to twice an hour."""
    random, count = np.random.default_rng([seed, planted]), len(_HOSTS)
    rates, killers = np.zeros(count), random.choice(count, planted, replace=False)
    rates[killers] = np.exp(random.uniform(np.log(1 / 48), np.log(2), planted))
    times = np.sort(random.uniform(0, 24 * _DAYS, random.poisson(_LONE_FAILURES * count * _DAYS)))
    lone = list(zip(times, random.integers(count, size=len(times)), strict=True))
    troubles = Troubles(24 * random.uniform(4, 16, count), rates, lone, [int(random.integers(_DAYS))])
    return simulate_queue(_HOSTS, _DAYS, troubles, START, seed), {_HOSTS[killer] for killer in killers}


def _named(blame: Blame) -> list[list[str]]:
    actions = killer_actions(suspected_hosts(blame, 7), _RATE)
    return [expand_hostlist(action.host or action.slot or "") for action in actions]


def _most_deaths(attempts: pl.DataFrame) -> list[list[str]]:
    """It is told how many to name: as many as have killed."""
    deaths = with_each_host(attempts.filter(pl.col("state") != "COMPLETED")).group_by("host").len()
    killers = (attempts["culprit"].drop_nulls().unique_counts() > 2).sum()
    return [[host] for host in deaths.sort("len", "host", descending=True)["host"].head(int(killers))]


def _judged(
    named: list[list[str]], killers: set[str], past: pl.DataFrame, seed: int, look: int
) -> list[dict[str, object]]:
    return [
        {"seed": seed, "look": look, "hosts": ",".join(hosts), "tie": len(hosts) > 1, "right": bool(killers & {*hosts})}
        | {"kills": past["culprit"].is_in(hosts).sum()}
        for hosts in named
    ]


def _figures(named: pl.DataFrame, fleets: int) -> list[str]:
    named = named.unique(["seed", "hosts"], keep="first")
    alone, ties = named.filter(tie=False), named.filter(tie=True)
    low, median, high = np.percentile(kills := alone.filter("right")["kills"], [25, 50, 75])
    return [
        _share(len(kills), alone.height),
        _share(len(kills), _PLANTED * fleets),
        f"{median:.0f} ({low:.0f} to {high:.0f})",
        f"{ties['right'].sum()} of {ties.height}",
    ]


def _share(some: int, of: int) -> str:
    """With a 95% interval."""
    low, high = scipy.stats.binomtest(some, of).proportion_ci()
    return f"{some} of {of} ({some / of:.0%}, {low:.0%} to {high:.0%})"


def _odds(blame: Blame) -> pl.DataFrame:
    """Each host of each death of the last week."""
    deaths = blame.jobs.attempts.select("ended", "culprit")[blame.jobs.death]
    did_it = (deaths["culprit"] == blame.jobs.hosts[blame.jobs.host]).fill_null(False)
    return pl.DataFrame({"odds": blame.culprits, "did_it": did_it}).filter(deaths["ended"] > -7 * 24)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
