import copy

import torch

from hearank.model.learning.networks import Schedule, _adamw_step, repeatable


def test_its_steps_are_those_of_pytorchs_own_optimiser():
    with repeatable(0):
        ours, inputs = torch.nn.Linear(4, 3), torch.randn(20, 4)
    theirs, before = copy.deepcopy(ours), ours.weight.clone()
    steps = {
        ours: _adamw_step(list(ours.parameters()), Schedule(0.01, 0.1, 20, 1, 1, 0)),
        theirs: torch.optim.AdamW(theirs.parameters(), 0.01, weight_decay=0.1, fused=True).step,
    }
    for network, step in [*steps.items()] * 5:
        network.zero_grad()
        network(inputs).square().sum().backward()
        step()
    assert all(map(torch.equal, ours.parameters(), theirs.parameters()))
    assert not torch.equal(ours.weight, before)
