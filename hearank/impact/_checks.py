"""Bounds on the models' inputs. Within them no product overflows, and NaN fails every one."""

from hearank.core import InputError, count_of
from hearank.core.arrays import Integers

MAX_GPUS = 1_000_000_000
LARGEST = 1e15


def require_between(low: float, high: float, **values: float) -> None:
    for name, value in values.items():
        if not low <= value <= high:
            allowed = f"{low:,.15g}" if low == high else f"from {low:,.15g} to {high:,.15g}"
            raise InputError(f"The {name.replace('_', ' ')} must be {allowed}, not {value}.")


def require_zero_or_more(**values: float) -> None:
    require_between(0, LARGEST, **values)


def require_positive(**values: float) -> None:
    for name, value in values.items():
        if not value > 0:
            raise InputError(f"The {name.replace('_', ' ')} must be above zero, not {value}.")
    require_between(1 / LARGEST, LARGEST, **values)


def require_room(gpus: Integers, needed: int) -> None:
    require_between(1, MAX_GPUS, number_of_GPUs=needed)
    if gpus.sum() < needed:
        raise InputError(
            f"The job needs {count_of(needed, 'GPU')}, and the available hosts have {gpus.sum():,}. "
            "Ask for fewer, or offer more hosts."
        )
