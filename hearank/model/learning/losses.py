"""What a network minimises. Each loss takes a batch's logits, outcomes, weights and dates."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional


def pointwise(logits: Tensor, failed: Tensor, weight: Tensor, date: Tensor) -> Tensor:
    """Cross-entropy: the only one of the three whose logits are log-odds."""
    return functional.binary_cross_entropy_with_logits(logits, failed, weight)


def pairwise(logits: Tensor, failed: Tensor, weight: Tensor, date: Tensor) -> Tensor:
    """RankNet: each host that failed should outscore each that did not on its date."""
    positive = failed > 0
    rivals = (date[positive, None] == date) & ~positive
    losses = functional.softplus(logits - logits[positive, None]) * rivals
    return losses.sum(dim=1) / rivals.sum(dim=1).clamp(min=1) @ weight[positive] / len(logits)


def listnet(logits: Tensor, failed: Tensor, weight: Tensor, date: Tensor) -> Tensor:
    """ListNet: a softmax over a date's hosts should put its mass on those that failed."""
    positive = failed > 0
    rivals = torch.where(date[positive, None] == date, logits, -torch.inf)
    return (rivals.logsumexp(dim=1) - logits[positive]) @ weight[positive] / len(logits)


LOSSES: dict[str, Callable[[Tensor, Tensor, Tensor, Tensor], Tensor]] = {
    "pointwise": pointwise,
    "pairwise": pairwise,
    "listnet": listnet,
}
