"""Settings for training models and writing lists."""

from datetime import timedelta
from typing import Literal

from pydantic import Field

from hearank.settings.section import ConfigPath, Duration, Section


class TrainingSettings(Section):
    ranker: str = Field("default", description="The ranker that `train` and `run` fit.")
    horizon_days: int = Field(7, ge=1, le=365, description="A host's risk is its chance of failing within this time.")
    query_step_days: int = Field(3, ge=1, le=365, description="Days between the as-of times of training rows.")
    history_days: int = Field(
        1095, ge=14, le=36_500, description="How far back training rows go. Features see all history."
    )
    target: list[str] = Field([], description="The failure categories to predict. Empty means all.")
    max_negatives: int = Field(
        100_000, ge=1000, description="Training rows without a failure are sampled down to about this many."
    )
    loss: Literal["pointwise", "pairwise", "listnet"] = Field(
        "pointwise", description="The loss function of the neural rankers."
    )
    telemetry: bool | Literal["peers"] = Field(
        False,
        description='Add 3 days of telemetry to the features: as it is, or with `"peers"` less that of like hosts.',
    )
    seed: int = Field(0, ge=0, lt=2**31, description="The same data and seed give the same list.")
    device: Literal["auto", "cpu", "cuda"] = Field(
        "auto", description="Where neural rankers train. `auto` prefers a GPU."
    )
    retrain_after: Duration = Field(timedelta(days=7), description="`run` trains anew once a model is this old.")

    @property
    def telemetry_groups(self) -> tuple[str, ...]:
        """Of features."""
        return () if not self.telemetry else ("peers",) if self.telemetry == "peers" else ("telemetry",)

    @property
    def failures_per_row(self) -> float:
        """Where horizons overlap, one failure marks several training rows, so each is only part of one."""
        return min(1, self.query_step_days / self.horizon_days)


class ListSettings(Section):
    valid_for: Duration = Field(timedelta(hours=36), description="A list is stale this long after its as-of time.")
    percent: float = Field(5, gt=0, le=100, description="The share of the fleet that the published files hold.")
    directory: ConfigPath | None = Field(
        None, description="Where lists are published as JSON and CSV. By default, `published` in the store."
    )


class ProbationSettings(Section):
    at_least: Duration = Field(
        timedelta(days=1), description="A host stays out of the safe tier for this long after a failure is over."
    )
    until_hazard: float = Field(
        2,
        gt=0,
        description="And then until the failure rate that recent trouble adds is under this many times the fleet's.",
    )
    at_most: Duration = Field(
        timedelta(days=14),
        le=timedelta(days=365),
        description="But no longer than this, whatever `at_least` says. `0s` turns probation off.",
    )
