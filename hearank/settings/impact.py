"""Settings that turn risk into training time and money."""

from datetime import timedelta
from typing import Self

from pydantic import Field

from hearank.core import InputError, did_you_mean
from hearank.settings.section import Duration, Section


class JobProfile(Section):
    gpus: int | None = Field(None, ge=1, le=10**9, description="The job's size. Without it, `share` sets the size.")
    share: float = Field(0.5, gt=0, le=1, description="The job's size as a share of the available hosts.")
    pool: str | None = Field(None, description="The pool that the job runs in. By default, the whole fleet.")
    interval: Duration | None = Field(
        None, gt=timedelta(0), description="Work between checkpoints. By default, the best for the failure rate."
    )
    save: Duration = Field(timedelta(minutes=1), description="How long a checkpoint blocks training.")
    restart: Duration = Field(timedelta(minutes=10), description="From having hosts again until training resumes.")
    queue: Duration = Field(timedelta(0), description="The wait for hosts, at submission and after each failure.")
    wait_for_repair: bool = Field(
        False, description="The job gets no replacement host, so a failure also costs the measured mean repair time."
    )
    repair: Duration = Field(timedelta(days=1), description="How long a failed host is away, for the number of spares.")
    slow_recovery: Duration = Field(timedelta(0), description="How long the job runs slowly after a restart.")
    recovery_speed: float = Field(0.5, ge=0, le=1, description="The job's speed during slow recovery; 1 is full speed.")

    def of_size(self, gpus: int | None, share: float | None) -> Self:
        """Either, if it is given, takes the place of the profile's size."""
        return self.with_values(gpus=gpus, share=share or self.share) if gpus or share else self


class ImpactSettings(Section):
    gpu_hour_price: float = Field(2.0, ge=0, le=1e9, description="What one GPU costs for an hour.")
    currency: str = Field("USD", description="The price's currency, used only as a label.")
    avoid_percent: float = Field(5, gt=0, le=100, description="A list's impact is that of avoiding this top share.")
    rack_field: str = Field("rack", description="The metadata field that names a host's rack, for `place`.")
    measure_over: Duration = Field(
        timedelta(days=90), gt=timedelta(0), description="Failure and repair times are measured over this much history."
    )
    jobs: dict[str, JobProfile] = Field(
        default_factory=lambda: {"half-fleet": JobProfile()},
        description="Job profiles by name. Each list carries its impact on them, and commands default to the first.",
    )

    def job(self, name: str | None = None) -> JobProfile:
        if name is None:
            return next(iter(self.jobs.values()), JobProfile())
        if name not in self.jobs:
            remedy = did_you_mean(name, self.jobs) or " Define it under [impact.jobs] in the configuration."
            raise InputError(f"There is no job profile '{name}'.{remedy}")
        return self.jobs[name]
