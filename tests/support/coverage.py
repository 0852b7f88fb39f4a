"""How often each kind of interval holds the truth, over many records of one simulated fleet.

Its hosts differ and stay as they are. Failures come in bursts, and the whole fleet's rate in waves that last for
weeks. The truth of a figure is its value over all the records together.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy.signal import lfilter
from scipy.special import ndtr

from hearank.advice import replay
from hearank.advice.replay_inputs import NumberedList
from hearank.core import DAY_SECONDS, NotEnoughDataError
from hearank.evaluation.metrics import METRICS, metrics_by_date, ratio_terms
from hearank.evaluation.paired import Paired
from hearank.evaluation.warned import WARNED, places_in, warned_shares
from hearank.impact import Record, Recovery
from hearank.settings.ranking import TrainingSettings
from hearank.studies import cold_start, concentration, probation
from hearank.studies.chance import ALPHA
from hearank.studies.predictability import signals, windows
from hearank.studies.repairs import rates
from hearank.studies.trials import Plan
from tests.support.fleets import day

HORIZON = 7
WARM_UP = 90  # days before the first list
REPAIR = 1 / 3


@dataclass(frozen=True)
class Fleet:
    hosts: int
    days: int
    step: int = HORIZON

    @property
    def dates(self):
        return np.arange(0, self.days, self.step)

    def rates_and_hunches(self):
        """Each host's failures a day, and a noisy guess at them."""
        random = np.random.default_rng(self.hosts)
        rates = 0.003 * random.gamma(1, 1, self.hosts)
        return rates, rates * random.lognormal(0, 1, self.hosts)

    def failures(self, random):
        """Their days and hosts. Each brings on 0.3 more, about 5 days later."""
        days = np.arange(-WARM_UP, self.days + HORIZON)
        waves = np.exp(0.4 * wandering(random, len(days), memory=30))
        counts = random.poisson(waves[:, None] * self.rates_and_hunches()[0])
        date, host = (np.repeat(index, counts[counts > 0]) for index in np.nonzero(counts))
        times, hosts = [days[date] + random.random(len(date))], [host]
        while len(times[-1]):
            more = random.poisson(0.3, len(times[-1]))
            times.append(np.repeat(times[-1], more) + REPAIR + random.exponential(5, more.sum()))
            hosts.append(np.repeat(hosts[-1], more))
        return np.concatenate(times), np.concatenate(hosts)

    def lists(self, time, host):
        """A row a date and a column a host: whether it failed, and its score by two rankers."""
        age, whose = self.dates[:, None] - time, np.eye(self.hosts)[host]
        faded = np.where(age > 0, 0.5 ** (age.clip(0) / 16), 0) @ whose
        scores = {"ranker": self.rates_and_hunches()[1] + 0.01 * faded, "count": (age > 0) @ whose}
        return ((age <= 0) & (age > -HORIZON)) @ whose > 0, scores

    def frame(self, **columns):
        dates = pl.Series([day(int(date)) for date in self.dates])
        date, host = np.indices((len(dates), self.hosts)).reshape(2, -1)
        return pl.DataFrame({"as_of": dates[date], "host": host} | {key: each.ravel() for key, each in columns.items()})


def wandering(random, shape, memory):
    """Standard normal along its last axis, forgetting over `memory` steps."""
    kept, shocks = np.exp(-1 / memory), random.normal(size=shape)
    shocks[..., 1:] *= np.sqrt(1 - kept**2)
    return lfilter([1], [1, -kept], shocks)


def coverage(trial, records):
    """For each figure, the share of intervals that hold the truth, and their median width over the one that is needed.

    That is the width of a normal 95% range with the spread that the estimates really have. `trial` gives a name, an
    estimate and its weight in the truth for each figure of one record.
    """
    found = defaultdict(list)
    for seed in range(records):
        for name, *figure in trial(np.random.default_rng(seed)):
            found[name].append(figure)
    shares, widths = {}, {}
    for name, figures in found.items():
        estimates, weights = zip(*figures, strict=True)
        values, intervals = [one.value for one in estimates], [one for one in estimates if one.low is not None]
        truth = np.average(values, weights=weights)
        shares[name] = np.mean([one.side_of(truth) == 0 for one in intervals])
        widths[name] = np.median([one.high - one.low for one in intervals]) / (2 * 1.96 * np.std(values, ddof=1))
    return shares, widths


def rankings(fleet, random, metrics=(*METRICS, "lift")):
    """What the backtest, the scorecard, the report and the studies of rankers print."""
    time, host = fleet.failures(random)
    failed, scores = fleet.lists(time, host)
    lists = {name: fleet.frame(score=score, failed=failed) for name, score in scores.items()}
    try:
        judges = dict.fromkeys(metrics, Paired.of({name: metrics_by_date(lists[name]) for name in lists}, HORIZON))
    except NotEnoughDataError:
        return
    within = (time >= 0) & (time < fleet.dates[-1])
    failures = pl.DataFrame({"host": host[within], "start": [day(float(start)) for start in time[within]]})
    if failures.height:
        places = {name: places_in(rows, failures) for name, rows in lists.items()}
        judges |= dict.fromkeys(WARNED, warned_shares(places, day(0), day(int(fleet.dates[-1])), HORIZON))
    for metric, paired in judges.items():
        weight = ratio_terms(paired.by_date["ranker"], metric)[1].sum()
        yield metric, paired.figure("ranker", metric), weight
        yield f"{metric} lead", paired.difference("ranker", "count", metric), weight


def stages(fleet, random):
    """`study cold-start`, for the hosts that failed once before."""
    failed, scores = fleet.lists(*fleet.failures(random))
    rows = fleet.frame(failed=failed, count=scores["count"]).with_columns(usual=pl.mean("failed").over("as_of"))
    rows = rows.filter(count=1).with_columns(weight=1.0, probability=0.0, place=0.0, counting_place=0.0)
    if rows.height:
        plan = Plan(TrainingSettings(), [day(int(date)) for date in fleet.dates], fleet.step, fleet.days, 0)
        figures = cold_start._figures(rows, plan)
        yield "failed", figures["failed"], rows.height
        yield "against_fleet", figures["against_fleet"], rows["usual"].sum()


def probations(fleet, random):
    """`study probation`, for hosts that are held for a day or a week after each return."""
    time, host = fleet.failures(random)
    failures = pl.DataFrame({"time": time, "host": host}).filter(pl.col("time") < fleet.days).sort("time")
    following = pl.col("time").shift(-1).over("host")
    returns = failures.select(back=pl.col("time") + REPAIR, until=following).filter(pl.col("until") >= 0)
    back, until = returns.to_numpy().T
    daily = np.bincount(time[(time >= 0) & (time < fleet.days)].astype(int), minlength=fleet.days)
    record = probation._Record(back, until - back, returns["until"].is_not_null(), daily, fleet.hosts * fleet.days)
    for days in (1, 7):
        yield f"{days} days", record.bought_by("", days)["failures_covered"], daily.sum()


def repairs(fleet, random):
    """`study repairs`, where a repair's kind is drawn at random."""
    time, host = fleet.failures(random)
    failures = pl.DataFrame({"time": time, "host": host}).filter(pl.col("time").is_between(0, fleet.days - REPAIR))
    gap = pl.col("time").shift(-1).over("host") - pl.col("time") - REPAIR
    limit = (fleet.days - REPAIR - pl.col("time")).clip(upper_bound=30)
    watches = failures.sort("time").select(
        "host",
        days=pl.min_horizontal(gap, limit),
        relapsed=(gap <= limit).fill_null(False),
        kind=pl.Series(random.choice(["swap", "other"], failures.height, p=[0.3, 0.7])),
        usual=0.004,
        waited=0.0,
    )
    watches = watches.filter(pl.col("days") > 0)
    swaps = watches.filter(kind="swap")
    figures = {
        "within 7 days": rates.relapsed_within(swaps, 7),
        "within 30 days": rates.relapsed_within(watches, 30),
        "share": rates.share_of(swaps, "relapsed"),
        "against fleet": rates.against_usual(watches),
        "against others": rates.against_others(watches, "swap"),
    }
    yield from ((name, estimate, watches.height) for name, estimate in figures.items() if estimate)


def replays(fleet, share, random):
    """`impact replay`, for a job a week on this share of the hosts."""
    time, host = fleet.failures(random)
    _, scores = fleet.lists(time, host)
    joins, fails = np.ones(fleet.hosts), np.ones(len(time))
    changes = np.r_[-np.inf * joins, time, time + REPAIR] * DAY_SECONDS
    kinds = (
        np.r_[np.arange(fleet.hosts), host, host],
        np.r_[joins, 0 * fails, 0 * fails],
        np.r_[0 * joins, fails, -fails],
    )
    record = Record(joins.astype(int), *(column[changes.argsort()] for column in (changes, *kinds)))
    job, rows = (HORIZON * DAY_SECONDS, round(share * fleet.hosts), Recovery(save=60, restart=600), 7200), []
    for date, score, count in zip(fleet.dates, scores["ranker"], scores["count"], strict=True):
        ranks = {"ranker": score.argsort().argsort(), "count": count, "random": 0 * count}
        rows += replay._run_placements(
            record, [NumberedList(date * DAY_SECONDS, np.nan * count, count, ranks)], *job, random
        )
    results = pl.DataFrame(rows).group_by("placement", "start").mean().sort("start")
    result = replay._summary("ranker", results, "ranker", price=1)
    if result.fewer_stops:
        yield "fewer_stops", result.fewer_stops, results.filter(placement="random")["stops"].sum()
    yield "monthly_saving", result.monthly_saving, 1
    yield "monthly_saving_over_count", result.monthly_saving_over_count, 1


def timing_auc_holds(hosts, random, auc=None):
    """`study predictability`. Each host's score wanders, and is one deviation higher before its one failure."""
    failed = (np.arange(200) - random.integers(194, size=(hosts, 1))) // 6 == 0
    host, hour = np.indices(failed.shape).reshape(2, -1)
    scores = wandering(random, failed.shape, memory=6) + failed
    estimate = windows._timing_auc(windows.Windows(host, hour, None, failed.ravel()), scores.ravel())
    return estimate.side_of(auc or ndtr(0.5**0.5)) == 0


def chance_distance_holds(random, rise=0):
    """The same study's bound on the KL distance, where readings `rise` by this much before failures."""
    before = (np.arange(300) - random.integers(276, size=(10, 1))) // 24 == 0
    found, *by_chance = signals._kl_distances(wandering(random, before.shape, memory=24) + rise * before, before)
    return found <= np.quantile(by_chance, 1 - ALPHA, method="higher")


def alike_range_holds(hosts, random, spread=0):
    """`study concentration`, where the logarithms of the hosts' rates have this spread."""
    days = random.uniform(30, 90, hosts)
    rate = 0.01 * np.exp(spread * np.linspace(-(3**0.5), 3**0.5, hosts))
    figures = concentration._judge(concentration._Period(random.poisson(rate * days).astype(float), days))
    return figures["if_alike"].side_of(figures["top_share"]) == 0
