import pytest

from hearank.core.errors import InputError
from hearank.impact import TimeSpent, fail_slow, fail_stop, improvements, mixed

COMMON = {"slow_recovery": 10, "recovery_speed": 0.5, "healthy": 540, "saving": 18, "repair": 20}
STOP = fail_stop(**COMMON, rolled_back=12)
SLOW = fail_slow(**COMMON, degraded=60, degraded_speed=0.4)


def test_closed_forms():
    assert STOP.tor == pytest.approx(545 / 600)
    assert SLOW.tor == pytest.approx(569 / 648)


def test_a_mix_adds_times_and_does_not_average_ratios():
    assert mixed([(3, STOP), (1, SLOW)]).tor == pytest.approx(0.90033, abs=5e-6)


def test_halving_the_largest_loss_wins_most():
    best, *others = improvements(SLOW)
    assert "stragglers" in best.change
    assert best.tor == pytest.approx(569 / (648 - 18))
    assert len(others) == 3


def test_a_lopsided_checkpoint_interval_is_the_first_thing_to_change():
    best = improvements(fail_stop(healthy=1000, saving=1, rolled_back=100))[0]
    assert best.change == "Checkpoint 10 times as often"
    assert best.tor == pytest.approx(fail_stop(healthy=1000, saving=10, rolled_back=10).tor)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fail_stop(healthy=-1), "healthy time must be from 0"),
        (lambda: fail_stop(healthy=float("nan")), "healthy time"),
        (lambda: fail_slow(healthy=1, degraded=1, degraded_speed=1.5), "degraded speed must be from 0 to 1,"),
        (lambda: mixed([(-1, STOP)]), "number of cycles"),
        (lambda: TimeSpent().tor, "No time passed"),
    ],
)
def test_impossible_cycles_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()
