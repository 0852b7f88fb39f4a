import pytest

from hearank.core.text import did_you_mean


@pytest.mark.parametrize("typed", ["gpu-040", "gpu40", "GPU_0040", "gpu-00040"])
def test_zeros_dashes_and_case_count_for_least_in_a_suggestion(typed):
    assert did_you_mean(typed, (f"gpu-{number:04}" for number in range(400))) == " Did you mean 'gpu-0040'?"
