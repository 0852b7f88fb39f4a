from itertools import permutations, product

import numpy as np
import pytest
import torch

from hearank.core.errors import InputError
from hearank.impact import Controller, golomb_ruler


def covers(stacks, depth, groups):
    return len({shard for stack in stacks for shard in stack[:depth]}) == groups


def test_training_gets_the_gradients_of_a_failure_free_run_up_to_each_wipe_out():
    groups, random = 21, np.random.default_rng(0)
    controller = Controller(groups, golomb_ruler(groups, 4))
    placement = [set(stack) for stack in controller.stacks.tolist()]

    def network():
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1)).double()
        return model, torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)

    (model, optimiser), (reference, reference_optimiser) = network(), network()

    def is_held_by(survivors):
        return len(set().union(*(placement[group] for group in survivors))) == groups

    def compute(group, shards, batch):
        assert set(shards) <= placement[group], "a group can compute only the shards that it holds"
        losses = {shard: (model(batch[shard, :, :4]) - batch[shard, :, 4:]).square().mean() for shard in shards}
        return {shard: torch.autograd.grad(loss, list(model.parameters())) for shard, loss in losses.items()}

    survivors, wipe_outs, patches, moves = set(range(groups)), 0, 0, 0
    while wipe_outs < 4:
        batch = torch.randn(groups, 3, 5, dtype=torch.float64)
        planned = controller.start_step().tolist()
        memory = {group: compute(group, planned[group], batch) for group in survivors}
        # A second failure in a step strikes after the first one's patch, and may take that with it.
        for group in random.permutation(sorted(survivors))[: random.integers(3)].tolist():
            survivors.remove(group)
            del memory[group]
            decision = controller.fail(group)
            assert decision.wiped_out != is_held_by(survivors)
            if decision.wiped_out:
                break
            for helper, shards in decision.patch.items():
                memory[helper] |= compute(helper, shards, batch)
            patches, moves = patches + len(decision.patch), moves + decision.moves
        if not is_held_by(survivors):
            controller.restart()
            survivors, wipe_outs = set(range(groups)), wipe_outs + 1
            continue

        reduced = [memory[group][shard] for shard, group in enumerate(controller.suppliers().tolist())]
        reference_optimiser.zero_grad()
        (reference(batch[..., :4]) - batch[..., 4:]).square().mean().backward()
        for parameter, expected, *parts in zip(model.parameters(), reference.parameters(), *reduced, strict=True):
            parameter.grad = torch.stack(parts).mean(dim=0)
            torch.testing.assert_close(parameter.grad, expected.grad, rtol=0, atol=1e-12)
        optimiser.step()
        reference_optimiser.step()
    assert min(patches, moves) > 10


@pytest.mark.parametrize("seed", range(5))
def test_depth_and_moves_are_the_least_that_an_exhaustive_search_finds(seed):
    controller = Controller(7, golomb_ruler(7, 3))
    first, *others = np.random.default_rng(seed).permutation(7)
    controller.fail(first)
    for group in others:
        before = controller.stacks.copy()
        controller.start_step()
        if (decision := controller.fail(group)).wiped_out:
            break
        before, after = before[controller.alive].tolist(), controller.stacks[controller.alive].tolist()
        orders = list(product(*map(permutations, before)))
        depth = next(depth for depth in (1, 2, 3) if any(covers(order, depth, 7) for order in orders))
        in_place = max(
            len(
                {
                    a
                    for old, new in zip(before, order, strict=True)
                    for a, b in zip(old[:depth], new, strict=False)
                    if a == b
                }
            )
            for order in orders
            if covers(order, depth, 7)
        )
        assert (controller.depth, decision.moves) == (depth, 7 - in_place)
        assert covers(after, depth, 7)
        assert list(map(sorted, after)) == list(map(sorted, before))


def test_a_restart_returns_to_one_shard_a_group():
    controller = Controller(13, golomb_ruler(13, 4))
    assert controller.fail(0, 1).patch_depth == 1
    assert controller.depth == 2
    assert controller.fail(*range(13)).wiped_out
    controller.restart()
    assert controller.start_step().tolist() == [[group] for group in range(13)]


def test_replication_never_patches_or_reorders():
    controller = Controller(13, golomb_ruler(13, 4), replicated=True)
    decision = controller.fail(0, 1, 2)
    assert (controller.depth, decision.patch, decision.moves, decision.wiped_out) == (4, {}, 0, False)


def test_bad_rulers_and_groups_are_refused():
    with pytest.raises(InputError, match="no Golomb ruler"):
        Controller(20, [0, 1, 2])
    with pytest.raises(InputError, match="failed group must be from 0 to 6"):
        Controller(7, [0, 1, 3]).fail(-1)
