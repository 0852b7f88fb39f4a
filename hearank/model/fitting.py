"""A model: a ranker, the features that it reads, and its calibration."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Self

import polars as pl

from hearank.core import DAY_SECONDS, LATEST, StoreError
from hearank.core.arrays import Floats
from hearank.core.threads import one_thread
from hearank.domain.enough import MIN_FAILURES
from hearank.domain.hazard import FADING_PREFIX
from hearank.features.index import Index
from hearank.features.spec import FeatureSpec, choose_spec
from hearank.features.table import add_features, feature_names
from hearank.features.training import training_dates, training_queries, training_returns
from hearank.history.fleet import History
from hearank.history.observation.gaps import covered_until
from hearank.model.calibration import Calibration
from hearank.model.learning.storage import Files
from hearank.model.learning.tuning import split_at
from hearank.rankers.protocol import Hazard, Ranker
from hearank.rankers.registry import ranker_class
from hearank.settings.ranking import TrainingSettings

_HELD_OUT_DAYS = 28
_HELD_OUT_FAILURES = 20
_HELD_OUT_MAX_SHARE = 0.25
_BOOKKEEPING = ("as_of", "host", "now", "failed", "days", "weight", "odds_offset", "returned")


@dataclass(frozen=True, eq=False)
class Model:
    name: str  # of the ranker
    ranker: Ranker
    spec: FeatureSpec
    features: Sequence[str]
    calibration: Calibration

    def score(self, rows: pl.DataFrame) -> Floats:
        if missing := [name for name in self.features if name not in rows]:
            raise StoreError(f"The model needs features that are not built: {', '.join(missing)}. Run `hearank train`.")
        return self.ranker.score(rows.select(self.features))

    def predict(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Add `score` and `probability`."""
        scores = self.score(rows)
        return rows.with_columns(score=scores, probability=self.calibration.probability(scores))

    def fading_shares(self, rows: pl.DataFrame) -> list[pl.Series]:
        """The columns that `over_horizon` reads. They are rounded, which keeps lists small."""
        shares = self.ranker.fading_shares(rows) if isinstance(self.ranker, Hazard) else {}
        return [pl.Series(f"{FADING_PREFIX}{days:g}", share.round(4), pl.Float32) for days, share in shares.items()]

    def dump(self) -> Files:
        described = {
            "ranker": self.name,
            "spec": asdict(self.spec),
            "features": self.features,
            "calibration": asdict(self.calibration),
        }
        return {"model.json": json.dumps(described, indent=1).encode(), **self.ranker.dump()}

    @classmethod
    def load(cls, files: Files) -> Self:
        described = json.loads(files["model.json"])
        name, spec = described["ranker"], FeatureSpec(**described["spec"])
        ranker = ranker_class(name).load(files)
        return cls(name, ranker, spec, described["features"], Calibration(**described["calibration"]))


@dataclass(frozen=True)
class TrainingSet:
    """Labelled rows from before an as-of time, with the most recent dates held out from all weights."""

    spec: FeatureSpec
    learn: pl.DataFrame
    held_out: pl.DataFrame
    failures: int  # about how many distinct ones `learn` holds
    returns: pl.DataFrame  # rows at the moments among `learn`'s dates when hosts came back
    covered_until: datetime = LATEST  # files that state no span may have ended here, so no model is judged on more

    @classmethod
    def build(cls, history: History, settings: TrainingSettings, groups: Sequence[str]) -> Self:
        index, spec = Index.of(history), choose_spec(history, groups)
        dates = training_dates(history, settings)
        queries = pl.concat(
            kind(index, dates, settings).with_columns(returned=kind is training_returns)
            for kind in (training_queries, training_returns)
        )
        rows = add_features(index, queries.rechunk(), spec)
        dated, returns = rows.filter(returned=False), rows.filter("returned")
        first_held_out = _first_held_out(dated, settings)
        learn, held_out = split_at(dated, first_held_out, settings.horizon_days)
        failures = round(learn.filter("failed").height * settings.failures_per_row)
        returns = split_at(returns, first_held_out, settings.horizon_days)[0]
        return cls(spec, learn, held_out, failures, returns, covered_until(history))


def groups_for(names: Sequence[str], settings: TrainingSettings) -> list[str]:
    """The feature groups that these rankers read, with those of the priors that they may fall back on."""
    return list(dict.fromkeys(group for name in (*names, "prior") for group in _groups(name, settings)))


def fit_model(name: str, training: TrainingSet, settings: TrainingSettings) -> Model:
    """Fit a ranker and calibrate it on the held-out dates. With too few failures, the model is `prior` instead."""
    healthy = training.learn.height - training.learn["failed"].sum()
    if ranker_class(name).needs_failures and min(training.failures, healthy) < MIN_FAILURES:
        name = "prior"
    kind = ranker_class(name)
    groups = [group for group in _groups(name, settings) if group in training.spec.groups]
    features = feature_names(training.learn, groups)
    learn, held_out = (rows.select(*_BOOKKEEPING, *features) for rows in (training.learn, training.held_out))
    if issubclass(kind, Hazard):
        learn = pl.concat([learn, training.returns.select(learn.columns)])
    with one_thread():  # so that sums come out alike on any number of cores
        ranker = kind.fit(learn, settings)
        calibration = calibrate(name, ranker.score(held_out), held_out, settings)
    return Model(name, ranker, replace(training.spec, groups=groups), features, calibration)


def calibrate(name: str, scores: Floats, rows: pl.DataFrame, settings: TrainingSettings) -> Calibration:
    are_log_odds = ranker_class(name).gives_log_odds and (settings.loss == "pointwise" or name != "mlp")
    return Calibration.fit(scores, rows, settings, are_log_odds=are_log_odds)


def _groups(name: str, settings: TrainingSettings) -> tuple[str, ...]:
    kind = ranker_class(name)
    return (*kind.groups, *settings.telemetry_groups) if kind.needs_failures else kind.groups


def _first_held_out(rows: pl.DataFrame, settings: TrainingSettings) -> int:
    """Four weeks are held out, or more if they hold few failures, but never over a quarter of the dates."""
    dates = rows.group_by("now").agg(pl.sum("failed")).sort("now", descending=True)
    short = pl.max("now") - pl.col("now") < _HELD_OUT_DAYS * DAY_SECONDS
    few = pl.col("failed").cum_sum().shift(fill_value=0) * settings.failures_per_row < _HELD_OUT_FAILURES
    held_out = dates.filter(short | few).head(max(1, int(dates.height * _HELD_OUT_MAX_SHARE)))
    return held_out["now"][-1] if held_out.height else 0
