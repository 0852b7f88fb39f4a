from collections import Counter
from itertools import combinations

import pytest

from hearank.core.errors import InputError
from hearank.impact import golomb_ruler, is_ruler


@pytest.mark.parametrize(
    ("groups", "marks"), [(3, 1), (3, 2), (7, 3), (21, 5), (50, 7), (200, 12), (600, 21), (1000, 26)]
)
def test_no_two_shards_share_two_groups(groups, marks):
    ruler = golomb_ruler(groups, marks)
    stacks = [sorted({(group + mark) % groups for mark in ruler}) for group in range(groups)]
    assert {len(stack) for stack in stacks} == {marks}
    assert set(Counter(pair for stack in stacks for pair in combinations(stack, 2)).values()) <= {1}


def test_the_construction_reaches_the_shortest_known_lengths():
    assert (golomb_ruler(200, 12)[-1], golomb_ruler(600, 20)[-1]) == (85, 283)


def test_differences_are_taken_around_the_circle():
    assert is_ruler([0, 1, 3], 7)
    assert not is_ruler([0, 1, 3], 6)
    assert not is_ruler([0, 1, 2], 100)
    assert not is_ruler([0, 7], 7)


def test_impossible_rulers_are_refused():
    with pytest.raises(InputError, match="must be from 1 to 14, not 15"):
        golomb_ruler(200, 15)
    with pytest.raises(InputError, match="No placement of 5 shards on each of 22 groups"):
        golomb_ruler(22, 5)
