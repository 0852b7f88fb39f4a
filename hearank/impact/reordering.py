"""SPARe's controller (arXiv 2603.00357), which keeps every shard of the data computed while groups die.

Each data-parallel group holds a stack of shards, and computes only the first `depth` of them in a step.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import scipy

from hearank.core import InputError
from hearank.core.arrays import Integers
from hearank.impact._checks import require_between
from hearank.impact.rulers import MAX_GROUPS, is_ruler

Indices = Integers


@dataclass(frozen=True)
class Decision:
    wiped_out: bool = False  # some shard has no holder left, so the job must restart
    moves: int = 0  # shards that were given another place in their stack
    patch: dict[int, list[int]] = field(default_factory=dict)  # by group, what to compute to finish this step

    @property
    def patch_depth(self) -> int:
        return max(map(len, self.patch.values()), default=0)


class Controller:
    """Call `start_step`, then `fail` for any groups that die, and all-reduce each shard from its one supplier."""

    def __init__(self, groups: int, ruler: Sequence[int], *, replicated: bool = False) -> None:
        """With `replicated`, every group always computes its whole stack, which is plain replication."""
        require_between(1, MAX_GROUPS, number_of_groups=groups)
        if not ruler or not is_ruler(ruler, groups):
            raise InputError(f"{list(ruler)} is no Golomb ruler modulo {groups}. Make one with `golomb_ruler`.")
        self.groups, self.redundancy = groups, len(ruler)
        self._first_depth = len(ruler) if replicated else 1
        self._placement = np.add.outer(np.arange(groups), ruler) % groups
        self._holders = np.subtract.outer(np.arange(groups), ruler) % groups
        self.restart()

    def restart(self) -> None:
        self.alive = np.ones(self.groups, dtype=bool)
        self.stacks: Indices = self._placement.copy()
        self.depth = self._first_depth
        self.start_step()

    def start_step(self) -> Indices:
        """The shards that each group computes in this step, a row a group. Rows of dead groups mean nothing."""
        self._planned = self.stacks[:, : self.depth].copy()
        self._patched: list[tuple[int, int]] = []
        return self._planned

    def suppliers(self) -> Indices:
        """For each shard, one live group that has computed it in this step, or -1."""
        suppliers, survivors = np.full(self.groups, -1), np.flatnonzero(self.alive)
        suppliers[self._planned[survivors]] = survivors[:, None]
        for group, shard in self._patched:
            if self.alive[group]:
                suppliers[shard] = group
        return suppliers

    def fail(self, *groups: int) -> Decision:
        """Take groups out, patch the step under way, and reorder the stacks for the steps to come."""
        for group in groups:
            require_between(0, self.groups - 1, failed_group=group)
        self.alive[list(groups)] = False
        if not self.alive[self._holders].any(axis=1).all():  # no depth would give a full matching
            return Decision(wiped_out=True)
        patch = self._patch()
        # Phase 0. In a fixed order a slot can supply one shard only, so a matching exists just if all are covered.
        if np.bincount(self.stacks[self.alive, : self.depth].ravel(), minlength=self.groups).all():
            return Decision(patch=patch)
        # Phase 1: the least depth at which some order covers every shard.
        shards = np.arange(self.groups)
        self.depth, _ = self._least_depth(shards, max(self.depth, math.ceil(self.groups / self.alive.sum())))
        # Phase 2: of those orders, the one that moves least.
        return Decision(moves=self._reorder(shards), patch=patch)

    def _patch(self) -> dict[int, list[int]]:
        """Spread the shards that the dead took with them, so that the busiest survivor computes the fewest."""
        patch: dict[int, list[int]] = {}
        if len(lost := np.flatnonzero(self.suppliers() < 0)):
            depth, slots = self._least_depth(lost, 1)
            for group, shard in zip((slots // depth).tolist(), lost.tolist(), strict=True):
                patch.setdefault(group, []).append(shard)
                self._patched.append((group, shard))
        return patch

    def _least_depth(self, shards: Indices, depth: int) -> tuple[int, Indices]:
        """By Hopcroft and Karp, the first depth from this one at which each shard gets a slot, and those slots."""
        while True:
            slots = scipy.sparse.csgraph.maximum_bipartite_matching(self._slots(shards, depth), perm_type="column")
            if (slots >= 0).all():
                return depth, slots
            depth += 1

    def _reorder(self, shards: Indices) -> int:
        costs = self._slots(shards, self.depth)
        occupants = self.stacks[:, : self.depth].ravel()
        # 1 to stay and 2 to move, since a sparse matrix would take a cost of 0 for a missing edge.
        costs.data += occupants[costs.indices] != np.repeat(shards, np.diff(costs.indptr))
        _, slots = scipy.sparse.csgraph.min_weight_full_bipartite_matching(costs)
        moved = np.flatnonzero(occupants[slots] != shards)
        for shard in moved:
            group, place = divmod(slots[shard], self.depth)
            stack = self.stacks[group]
            stack[stack == shard], stack[place] = stack[place], shard
        return len(moved)

    def _slots(self, shards: Indices, depth: int) -> Any:
        """A sparse matrix that joins each shard to the first `depth` slots of every live group that holds it."""
        holders = np.sort(self._holders[shards])
        live = self.alive[holders]
        slots = np.add.outer(holders[live] * depth, np.arange(depth)).ravel().astype(np.int32)
        row_starts = np.append(0, live.sum(axis=1).cumsum() * depth).astype(np.int32)
        return scipy.sparse.csr_array((np.ones(len(slots)), slots, row_starts), (len(shards), self.groups * depth))
