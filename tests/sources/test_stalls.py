import pytest

from hearank.sources.stalls import first_readable


@pytest.mark.parametrize("count", [1, 2, 3, 100])
def test_the_end_of_an_unreadable_run_is_found_exactly_in_few_tries(count):
    for run in range(1, count + 1):
        tried = []
        assert first_readable(lambda piece, run=run, tried=tried: tried.append(piece) or piece >= run, count) == run
        assert len(tried) <= 2 * run.bit_length()
        assert set(tried) <= set(range(1, count))
