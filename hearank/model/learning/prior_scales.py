"""What the baselines may assume of each feature before any evidence.

Standardising gives a rare category as much say as a host's whole record. With the few hundred failures that most fleets
have, a learner then fits the accidents of a few hosts.
"""

import numpy as np

from hearank.core.arrays import Floats
from hearank.model.learning.encoding import Encoder

# Features go by how their names begin, and the first match counts.
_PRIOR_SCALES: dict[tuple[str, ...], float] = {
    # What sums up the evidence.
    ("cohorts.rate",): 6,
    ("recurrence.days_since_failure",): 3,
    # Details of what another feature sums up.
    ("composition.count.", "decay.last_", "recurrence.last_gap", "recurrence.mean_gap"): 0.25,
    ("cohorts.field.", "cohorts.installed", "cohorts.neighbours"): 0.25,
}
_DIRECTION: dict[tuple[str, ...], float] = {
    ("recurrence.days_since_failure",): -1,
    ("decay.last_", "recurrence.last_gap", "recurrence.mean_gap"): 0,
    ("recurrence.", "composition.", "decay.", "cohorts.", "sign_weights."): 1,
}


def prior_scale(encoder: Encoder) -> Floats:
    """For each column of `encoder.numbers`, how large an effect is plausible, with 1 as usual."""
    return _by_column(encoder, _PRIOR_SCALES, 1)


def direction(encoder: Encoder) -> Floats:
    """For each column, 1 if more of it can only raise the risk, -1 if it can only lower it, and otherwise 0."""
    return _by_column(encoder, _DIRECTION, 0)


def _by_column(encoder: Encoder, table: dict[tuple[str, ...], float], usual: float) -> Floats:
    values = [next((table[starts] for starts in table if name.startswith(starts)), usual) for name in encoder.scales]
    return np.array(values or [usual], np.float64)
