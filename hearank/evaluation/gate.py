"""Whether a new model may be served, and if not, which of its rivals serves in its place.

A false rejection replaces a whole list, so only clear evidence counts. The constants were chosen on simulated fleets.
`python -m benchmarks.gate` measures how often a sound model is rejected, and how often a worse one is caught.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl
from scipy.special import stdtrit

from hearank.core import Diagnostic, Subject
from hearank.domain.enough import MIN_FAILURES
from hearank.evaluation.calibration import calibration_summary
from hearank.evaluation.drift import differs
from hearank.evaluation.held_out import Trial, credit_failures
from hearank.model.fitting import Model, TrainingSet

BASELINES = ("prior", "decayed-count", "count")  # cheap to fit; in order of preference


class _Bar(NamedTuple):
    """How sure one test must be, one-sided. A model meets up to 18, which are far from independent."""

    held_out: float
    flattered: float  # on dates that the model learned from, where a sound one is hardly ever behind
    least_auc: float
    least_hits: float


_CLEAR = _Bar(held_out=0.995, flattered=0.95, least_auc=0.01, least_hits=0.03)
# A ranker that stands in stays on less, or evidence near the line would swap the list every week.
_STILL_LIKELY = _Bar(held_out=0.9, flattered=0.7, least_auc=0.005, least_hits=0.015)
_ABOVE_CHANCE = 1.645  # standard errors
_MISCALIBRATED = 1.5  # times too many failures expected, or too few
_MIN_HOSTS = 5


@dataclass(frozen=True)
class Lead:
    """One ranking's AUC less another's, and the same for its share of failures in the top 5%."""

    auc: float
    error: float
    hits: float
    hits_error: float
    hosts: int  # that failed

    def side(self, bar: _Bar = _CLEAR, *, flattered: bool = False) -> int:
        """1 if clearly ahead, -1 if clearly behind, or else 0. The top decides first, since people act on it."""
        errors = stdtrit(self.hosts - 1, bar.flattered if flattered else bar.held_out)
        for lead, error, least in ((self.hits, self.hits_error, bar.least_hits), (self.auc, self.error, bar.least_auc)):
            if abs(lead) > max(errors * error, least):
                return 1 if lead > 0 else -1
        return 0

    @property
    def is_loss(self) -> bool:
        return self.side() < 0

    @property
    def is_win(self) -> bool:
        return self.side() > 0

    def __str__(self) -> str:
        return (
            f"{self.auc:+z.3f} in AUC (standard error {self.error:.3f}) and "
            f"{self.hits:+z.3f} in hit@5% ({self.hits_error:.3f})"
        )


@dataclass(frozen=True)
class Verdict:
    text: str
    instead: str | None = None  # the rival that is to serve, if the model is rejected


def judge(model: Trial, rivals: Mapping[str, Trial], standing_in: str | None = None) -> Verdict:
    """`rivals` are in order of preference. `standing_in` is the one that serves since this recipe was last rejected."""
    leads = {name: lead for name in rivals if (lead := _lead(model.recent, rivals[name].recent))}
    if not leads:
        return Verdict("Accepted untested: too few recent failures to judge by.")
    losses = {
        name: loss
        for name, rival in rivals.items()
        if (loss := _loss(model, rival, _STILL_LIKELY if name == standing_in else _CLEAR))
    }
    if not losses:
        best = min(leads, key=lambda name: leads[name].auc + leads[name].hits)
        return Verdict(
            f"Accepted: no rival is clearly better. On held-out dates it is {leads[best]} against the best, {best}."
        )

    def serves_well(name: str) -> bool:
        """A rival that the model loses to, or that is ahead of it, and that loses to none of the others."""
        is_ahead = name in losses or leads[name].auc + leads[name].hits < 0
        return is_ahead and not any(_loss(rivals[name], rivals[other], _CLEAR) for other in rivals if other != name)

    instead = next(filter(serves_well, rivals), next(iter(losses)))
    winner = instead if instead in losses else next(iter(losses))
    return Verdict(f"Rejected in favour of {instead}: against {winner}, {losses[winner]}.", instead)


def caveats(model: Model, trial: Trial, training: TrainingSet, wanted: str) -> Iterator[Diagnostic]:
    """What the readers of a model's lists must know, where the ranker `wanted` was to be trained."""
    if model.name != wanted:
        lack = "too few failures" if training.failures < MIN_FAILURES else "no healthy hosts"
        message = f"With {lack} to learn from, built-in weights rank hosts, and the probabilities are rough."
        yield Diagnostic("model.untrained", "warning", Subject("model"), message)
        return
    lead = lead_over(trial.held_out, trial.held_out.with_columns(score=0.0))
    if lead and lead.auc <= _ABOVE_CHANCE * lead.error:
        message = "On the most recent weeks before training, this model could not be told apart from chance."
        yield Diagnostic("model.like-chance", "warning", Subject("model"), message)


def lead_over(ours: pl.DataFrame, theirs: pl.DataFrame) -> Lead | None:
    """Compare two scorings of the same rows. None if too few hosts failed to tell."""
    return _lead(credit_failures(ours), credit_failures(theirs))


def _lead(ours: pl.DataFrame, theirs: pl.DataFrame) -> Lead | None:
    if (hosts := ours["host"].n_unique()) < _MIN_HOSTS:
        return None
    gains = ours.with_columns(pl.col(name) - theirs[name] for name in ("auc", "hits"))
    return Lead(*_mean_and_error(gains, "auc"), *_mean_and_error(gains, "hits"), hosts)


def _loss(ours: Trial, theirs: Trial, bar: _Bar) -> str | None:
    """A way in which ours is clearly worse, as a clause."""
    if not (recent := _lead(ours.recent, theirs.recent)):
        return None
    if recent.side(bar) < 0:
        return f"on held-out dates it is {recent}"
    # A few weeks seldom tell two tops apart. The dates that a model learned from flatter it and no fixed rule,
    # so to lose to one there is to lose, unless the fleet has changed and its top is now the better.
    if not theirs.learns and not (recent.is_win and recent.hits > 0):
        year = _lead(ours.past_year, theirs.past_year)
        if year and year.side(bar, flattered=ours.learns) < 0:
            return f"over the past year it is {year}"
    return next(_miscalibration(ours, theirs, bar.held_out), None)


def _miscalibration(ours: Trial, theirs: Trial, sureness: float) -> Iterator[str]:
    """A wave of failures surprises every ranker, so a miss counts only if the rival's log loss was clearly lower."""
    rows, rival = ours.forecasts.filter("informed"), theirs.forecasts.filter("informed")
    if (hosts := rows.filter("failed")["host"].n_unique()) < _MIN_HOSTS:
        return
    risk = pl.col("probability")
    likelihood = pl.when("failed").then(risk).otherwise(1 - risk).log() * pl.col("weight")
    gain, error = _mean_and_error(rows.select("host", gain=likelihood - rival.select(likelihood).to_series()), "gain")
    if gain >= -stdtrit(hosts - 1, sureness) * error:
        return
    totals = calibration_summary(rows)
    for suffix, where in (("", ""), ("_top", " in its top 5%")):
        expected, observed = totals[f"expected{suffix}"], totals[f"observed{suffix}"]
        if differs(observed * ours.failures_per_row, expected * ours.failures_per_row, _MISCALIBRATED):
            yield (
                f"its probabilities are worse: on held-out dates it expected {expected:,.0f} failures{where}, "
                f"and {observed:,.0f} happened"
            )


def _mean_and_error(rows: pl.DataFrame, column: str) -> tuple[float, float]:
    """Hosts are the independent units, since a host's rows on neighbouring dates tell of the same failure."""
    by_host = rows.group_by("host").agg(pl.sum(column), pl.len()).sort("host")
    totals, counts = by_host[column].to_numpy(), by_host["len"].to_numpy()
    mean = totals.sum() / rows.height
    spread = ((totals - mean * counts) ** 2).sum() * len(totals) / (len(totals) - 1)
    return float(mean), math.sqrt(spread) / rows.height
