"""Each kind of 95% interval holds the truth about that often, and not by being wide.

`-m long -s` prints the manual's figures.
"""

from functools import partial

import numpy as np
import pytest

from hearank.advice import replay
from tests.support.coverage import (
    Fleet,
    alike_range_holds,
    chance_distance_holds,
    coverage,
    probations,
    rankings,
    repairs,
    replays,
    stages,
    timing_auc_holds,
)

LONG_TRIALS = {
    "rankings, 60 hosts, 26 weekly lists": partial(rankings, Fleet(60, 182)),
    "rankings, 400 hosts, 26 weekly lists": partial(rankings, Fleet(400, 182)),
    "rankings, 400 hosts, 70 daily lists": partial(rankings, Fleet(400, 70, step=1)),
    "stages, 100 hosts, 91 daily lists": partial(stages, Fleet(100, 91, step=1)),
    "stages, 400 hosts, 26 weekly lists": partial(stages, Fleet(400, 182)),
    "probation, 400 hosts, 26 weeks": partial(probations, Fleet(400, 182)),
    "repairs, 100 hosts, 26 weeks": partial(repairs, Fleet(100, 182)),
    "repairs, 400 hosts, 26 weeks": partial(repairs, Fleet(400, 182)),
    "replay, 26 jobs on half of 200 hosts": partial(replays, Fleet(200, 182), 0.5),
    "replay, 12 jobs on half of 200 hosts": partial(replays, Fleet(200, 84), 0.5),
    "replay, 26 jobs on a twentieth": partial(replays, Fleet(200, 182), 0.05),
}
CHECKS = {
    "timing AUC, 5 hosts": partial(timing_auc_holds, 5),
    "timing AUC, 20 hosts": partial(timing_auc_holds, 20),
    "KL distance by chance": chance_distance_holds,
    "top share if alike": partial(alike_range_holds, 100),
}
# An interval allows for few runs and for failures that the dates lacked, so on a short record it is up to twice as wide
# as its estimate's real spread calls for.
WIDEST = 2.5


@pytest.fixture(autouse=True)
def _fewer_placements(monkeypatch):
    monkeypatch.setattr(replay, "DRAWS", 3)


def share_that_hold(check, records):
    return np.mean([check(np.random.default_rng(seed)) for seed in range(records)])


@pytest.mark.parametrize(
    "trial",
    [
        partial(rankings, Fleet(60, 105), metrics=("auc", "ndcg@5", "hit@5%")),
        partial(stages, Fleet(100, 70, step=1)),
        partial(probations, Fleet(100, 105)),
        partial(repairs, Fleet(100, 182)),
        partial(replays, Fleet(100, 112), 0.1),
    ],
    ids=["rankings", "stages", "probation", "repairs", "replay"],
)
def test_intervals_hold_where_failures_are_rare(trial):
    shares, widths = coverage(trial, 30)
    assert min(shares.values()) >= 0.85
    assert all(width < WIDEST for width in widths.values()), widths


@pytest.mark.parametrize("name", CHECKS)
def test_the_other_studies_ranges_hold(name):
    assert share_that_hold(CHECKS[name], 30) >= 0.85


@pytest.mark.parametrize(
    "check",
    [
        partial(timing_auc_holds, 20, auc=0.5),
        partial(chance_distance_holds, rise=2),
        partial(alike_range_holds, 100, spread=2),
    ],
    ids=["timing AUC", "KL distance", "top share"],
)
def test_the_other_studies_ranges_leave_out_what_is_plainly_false(check):
    assert share_that_hold(check, 10) <= 0.2


@pytest.mark.long
@pytest.mark.parametrize("name", LONG_TRIALS)
def test_intervals_hold_over_many_records(name):
    shares, widths = coverage(LONG_TRIALS[name], 400)
    print(name, {figure: f"{share:.1%}, {widths[figure]:.1f} times as wide" for figure, share in shares.items()})
    assert min(shares.values()) >= 0.9
    assert all(width < WIDEST for width in widths.values()), widths


@pytest.mark.long
@pytest.mark.parametrize("name", CHECKS)
def test_the_other_studies_ranges_hold_over_many_records(name):
    share = share_that_hold(CHECKS[name], 1000)
    print(name, f"{share:.1%}")
    assert share >= 0.92
