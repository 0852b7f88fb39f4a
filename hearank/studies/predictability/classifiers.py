"""Five kinds of classifier. Each learns from windows and their outcomes, and scores other windows."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from sklearn.base import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from torch import Tensor, nn

from hearank.core.arrays import Flags, Floats
from hearank.model.learning.networks import repeatable
from hearank.studies.predictability.readings import Values

_HIDDEN = 32
_EXPERTS = 4
_STEPS = 200
_BATCH = 256


def _perceptron(inputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, _HIDDEN), nn.ReLU(), nn.Linear(_HIDDEN, 1))


class _MixtureOfExperts(nn.Module):
    """A gate shares each window out among experts, so that each can learn one kind of workload."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        self.gate = nn.Linear(inputs, _EXPERTS)
        self.experts = nn.ModuleList(_perceptron(inputs) for _ in range(_EXPERTS))

    def forward(self, windows: Tensor) -> Tensor:
        opinions = torch.cat([expert(windows) for expert in self.experts], dim=1)
        mixed: Tensor = (self.gate(windows).softmax(dim=1) * opinions).sum(dim=1, keepdim=True)
        return mixed


def _estimator(unfitted: Any, learn: Values, failed: Flags, test: Values) -> Floats:
    return np.asarray(clone(unfitted).fit(learn, failed).predict_proba(test)[:, 1], np.float64)


def _network(build: Callable[[int], nn.Module], learn: Values, failed: Flags, test: Values) -> Floats:
    inputs, outcomes = torch.tensor(learn), torch.tensor(failed, dtype=torch.float32)[:, None]
    with repeatable(0):
        network, loss = build(learn.shape[1]), nn.BCEWithLogitsLoss()
        optimiser = torch.optim.AdamW(network.parameters(), 0.005, weight_decay=0.1, fused=True)
        for batch in torch.randint(len(inputs), (_STEPS, _BATCH)):
            optimiser.zero_grad()
            loss(network(inputs[batch]), outcomes[batch]).backward()
            optimiser.step()
        with torch.no_grad():
            return np.asarray(network(torch.tensor(test))[:, 0].numpy(), np.float64)


CLASSIFIERS: dict[str, Callable[[Values, Flags, Values], Floats]] = {
    "logistic regression": partial(_estimator, LogisticRegression(C=0.3, max_iter=1000)),
    "random forest": partial(_estimator, RandomForestClassifier(50, min_samples_leaf=5, random_state=0)),
    "gradient boosting": partial(
        _estimator, HistGradientBoostingClassifier(max_iter=50, max_depth=4, early_stopping=False, random_state=0)
    ),
    "MLP": partial(_network, _perceptron),
    "mixture of experts": partial(_network, _MixtureOfExperts),
}
