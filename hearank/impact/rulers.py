"""Golomb rulers modulo N: marks whose differences are all distinct.

If group g holds the shard types g + mark, then no two types share more than one group.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from hearank.core import InputError
from hearank.impact._checks import require_between

MAX_GROUPS = 100_000
MAX_MARKS = 64
_WINDOWS_TRIED = 2000
_SEARCH_STEPS = 200_000

Ruler = tuple[int, ...]


def is_ruler(marks: Sequence[int], modulus: int) -> bool:
    differences = [(a - b) % modulus for a, b in itertools.permutations(marks, 2)]
    return len({0, *differences}) == len(differences) + 1


def most_marks(modulus: int) -> int:
    """No ruler has more, since its r(r - 1) differences must fit among the N - 1 that exist."""
    require_between(1, MAX_GROUPS, number_of_groups=modulus)
    return min((1 + math.isqrt(4 * modulus - 3)) // 2, MAX_MARKS)


def golomb_ruler(modulus: int, marks: int) -> Ruler:
    """A verified ruler. Close to `most_marks` one may exist and not be found."""
    if not 1 <= marks <= most_marks(modulus):
        raise InputError(
            f"With {modulus:,} groups the redundancy must be from 1 to {most_marks(modulus)}, not {marks}."
        )
    if ruler := find_ruler(modulus, marks):
        return ruler
    raise InputError(f"No placement of {marks} shards on each of {modulus:,} groups was found. Lower the redundancy.")


@lru_cache(maxsize=256)
def find_ruler(modulus: int, marks: int) -> Ruler | None:
    candidates = itertools.chain(_singer_windows(marks), _searched(modulus, marks))
    return next((ruler for ruler in candidates if ruler[-1] < modulus and is_ruler(ruler, modulus)), None)


def _singer_windows(marks: int) -> Iterator[Ruler]:
    """Runs of consecutive marks from multiples of Singer's difference sets, shortest first for each prime.

    Most of the shortest rulers known are made this way. One shorter than half the modulus always serves.
    """
    primes = (n for n in itertools.count(max(marks - 1, 2)) if all(n % d for d in range(2, math.isqrt(n) + 1)))
    for prime in itertools.islice(primes, 3):
        size = prime * prime + prime + 1
        multipliers = [k for k in range(1, size // 2 + 1) if math.gcd(k, size) == 1]
        sets = np.unique(np.sort(np.outer(multipliers, _singer_set(prime)) % size), axis=0)
        runs = np.lib.stride_tricks.sliding_window_view(np.hstack([sets, sets + size]), marks, axis=1)[:, : prime + 1]
        shortest = np.argsort(runs[..., -1] - runs[..., 0], axis=None, kind="stable")[:_WINDOWS_TRIED]
        chosen = runs[np.unravel_index(shortest, runs.shape[:2])]
        yield from dict.fromkeys(map(tuple, (chosen - chosen[:, :1]).tolist()))


def _singer_set(prime: int) -> list[int]:
    """p + 1 marks modulo p² + p + 1: where a primitive recurrence of order three is zero."""
    size = prime * prime + prime + 1

    def zeros(c: int, b: int, a: int) -> list[int]:
        terms = [0, 0, 1]
        while len(terms) < size:
            terms.append((a * terms[-1] + b * terms[-2] + c * terms[-3]) % prime)
        return [place for place, term in enumerate(terms) if not term]

    tries = (zeros(c, b, a) for a in range(prime) for b in range(1, prime) for c in range(1, prime))
    return next(found for found in tries if len(found) == prime + 1 and is_ruler(found, size))


def _searched(modulus: int, marks: int) -> Iterator[Ruler]:
    """A depth-first search of bounded length, which settles the small cases that the construction misses."""
    steps = itertools.count()

    def extend(ruler: Ruler, used: frozenset[int]) -> Iterator[Ruler]:
        if len(ruler) == marks:
            yield ruler
            return
        for mark in range(ruler[-1] + 1, modulus):
            if next(steps) > _SEARCH_STEPS:
                return
            if used.isdisjoint(mark - old for old in ruler):
                new = {difference for old in ruler for difference in (mark - old, modulus - mark + old)}
                if len(new) == 2 * len(ruler):
                    yield from extend((*ruler, mark), used | new)

    yield from extend((0,), frozenset())
