"""What failures cost a long job, as a list and a placement state it."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated

from hearank.core import format_duration
from hearank.core.results import OPTIONAL, As

_OrNever = Annotated[float, As(float | None)]  # infinite if nothing fails


@dataclass(frozen=True)
class Outlook:
    mttf_hours: Annotated[_OrNever, "The job's mean time to failure. Null for never."]
    tor: Annotated[float, "Training overhead ratio: the share of the job's time that is useful."]
    ettr: Annotated[float, "Effective training time ratio: the same, with slow running counted as useful."]
    goodput_gpus: Annotated[float, "The GPUs' worth of useful work that it does."]
    interval_seconds: Annotated[_OrNever, "The work between checkpoints: as configured, or else the best."]
    monthly_lost_gpu_hours: Annotated[float, "To failures, checkpoints and slow hosts, in 730 hours."]
    monthly_lost_money: Annotated[float, "What those GPU-hours cost."]
    speed: Annotated[float, OPTIONAL, "The mean share of full speed that slow hosts leave it. Older lists lack it."] = 1


@dataclass(frozen=True)
class Assumed:
    gpu_hour_price: Annotated[float, "The price when the list was made."]
    save_seconds: Annotated[float, "For which a checkpoint blocks training."]
    restart_seconds: Annotated[float, "From having hosts again until training resumes."]
    queue_seconds: Annotated[float, "The wait for hosts after a failure."]
    interval_seconds: Annotated[float | None, OPTIONAL, "The work between checkpoints. Null for the best."]
    slow_recovery_seconds: Annotated[float, OPTIONAL, "For which it runs slowly after a restart."]
    recovery_speed: Annotated[float, OPTIONAL, "Its share of full speed then."]
    pool: Annotated[str | None, OPTIONAL, "That it runs in. Null for the whole fleet."]

    def in_words(self, currency: str) -> str:
        def said(seconds: float) -> str:
            return format_duration(timedelta(seconds=seconds))

        often = f"every {said(self.interval_seconds)}" if self.interval_seconds else "at the best interval"
        wait = f"waits {said(self.queue_seconds)}" if self.queue_seconds else "does not wait"
        slow = f"a slow recovery of {said(self.slow_recovery_seconds)} at {self.recovery_speed:.0%} speed"
        return (
            f"The job runs all month in {f'the pool {self.pool}' if self.pool else 'a pool of the whole fleet'}, at "
            f"{self.gpu_hour_price:,.2f} {currency} a GPU-hour. It saves a checkpoint {often}, which takes "
            f"{said(self.save_seconds)}. After a failure it {wait} for hosts, restarts in "
            f"{said(self.restart_seconds)}, and has {slow if self.slow_recovery_seconds else 'no slow recovery'}."
        )


def as_example(assumed: Assumed, currency: str) -> str:
    """What must stand beside money that follows from a list's risks."""
    return (
        f"The money is an example, not a measurement. This list's risks are taken to last. {assumed.in_words(currency)}"
    )


@dataclass(frozen=True)
class ProfileImpact:
    """A random placement against one that avoids slow hosts and the top of the list."""

    profile: Annotated[str, "The job's name under `[impact.jobs]`."]
    gpus: Annotated[int | None, "Its size."]
    avoid_percent: Annotated[float, "The share of the fleet, from the top of the list, that it avoids."]
    currency: Annotated[str, "Of the sums of money."]
    avoided_hosts: Annotated[int | None, "How many hosts that is, with the slow ones."] = None
    anywhere: Annotated[Outlook | None, "The job on random hosts."] = None
    avoiding_top: Annotated[Outlook | None, "The job on random hosts that are neither in the top nor slow."] = None
    monthly_saving: Annotated[float | None, "The money that avoiding those would save such a job: an example."] = None
    note: Annotated[str | None, "Why the figures are null, or that the job cannot avoid the whole top."] = None
    assumed: Annotated[Assumed | None, OPTIONAL, "What the figures rest on. A list of release 0.1 lacks it."] = None

    @property
    def basis(self) -> Annotated[str | None, OPTIONAL, "That the money is an example, and all that it assumes."]:
        return as_example(self.assumed, self.currency) if self.assumed else None
