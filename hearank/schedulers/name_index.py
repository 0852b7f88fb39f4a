"""Looking up thousands of names at once.

A dict follows several pointers for each name, and waiting on them took as long as all the rest of a request.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

_WORD = 8
_LONGEST = 255
_SLOTS_PER_NAME_LOG2 = 4


class NameIndex:
    """A hash table in arrays, with one name a slot. The dict answers for the few that it cannot hold."""

    def __init__(self, numbers: Mapping[str, int]) -> None:
        self.numbers = numbers
        held = [name for name in numbers if name.isascii() and len(name) <= _LONGEST]
        # Wider than any name held, so that a longer name is not cut down to one of them.
        words = max(map(len, held), default=0) // _WORD + 1
        self._multipliers = np.random.default_rng(0).integers(2**64, size=words, dtype=np.uint64) | np.uint64(1)
        self._bits = len(held).bit_length() + _SLOTS_PER_NAME_LOG2
        self._keys = self._as_words(held)
        self._values = np.array([numbers[name] for name in held], np.intp)
        self._entries = np.zeros(2**self._bits, np.int32)
        self._entries[self._slots(self._keys)] = np.arange(len(held))

    def find(self, names: Sequence[str]) -> NDArray[np.intp]:
        """The number of each name. Raises KeyError as the dict would."""
        try:
            keys = self._as_words(names)
            entries = self._entries.take(self._slots(keys))
            found = self._values.take(entries)
        except (UnicodeEncodeError, IndexError):  # a name is not ASCII, or the table is empty
            return np.array([self.numbers[name] for name in names], np.intp)
        differences = self._keys.take(entries, axis=0) ^ keys
        missed = np.flatnonzero(differences != 0) // keys.shape[1]
        found[missed] = [self.numbers[names[position]] for position in missed.tolist()]
        return found

    def _as_words(self, names: Sequence[str]) -> NDArray[np.uint64]:
        words = len(self._multipliers)
        return np.array(names, f"S{words * _WORD}").view(np.uint64).reshape(-1, words)

    def _slots(self, keys: NDArray[np.uint64]) -> NDArray[np.intp]:
        # Names differ in a few digits. Folding each word first lets its high bytes reach the whole hash.
        hashes: NDArray[np.uint64] = (keys ^ (keys >> np.uint64(29))) @ self._multipliers
        return (hashes >> np.uint64(64 - self._bits)).astype(np.intp)
