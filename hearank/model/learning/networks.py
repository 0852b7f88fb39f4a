"""Training and running a PyTorch network, repeatably."""

import copy
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import polars as pl
import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from hearank.core import SettingsError
from hearank.core.arrays import Floats
from hearank.model.learning.encoding import Encoder
from hearank.model.learning.losses import LOSSES
from hearank.settings.ranking import TrainingSettings

_ROWS_AT_ONCE = 8192
_RUN_LENGTH = 128  # rows of one date kept together in a batch, for the losses that compare hosts
_ADAMW = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False, "fused": True}


class Examples(NamedTuple):
    numbers: Tensor
    codes: Tensor
    offset: Tensor  # added to the network's output before the loss
    failed: Tensor
    weight: Tensor
    date: Tensor

    @classmethod
    def of(cls, encoder: Encoder, rows: pl.DataFrame, offset: Floats, weight: Floats) -> "Examples":
        floats = (torch.tensor(array, dtype=torch.float32) for array in (offset, rows["failed"].to_numpy(), weight))
        inputs = map(torch.from_numpy, (encoder.numbers(rows), encoder.codes(rows)))
        return cls._make((*inputs, *floats, torch.tensor(rows["now"].to_numpy())))

    def take(self, index: Tensor) -> "Examples":
        return Examples(*(tensor[index] for tensor in self))


@dataclass(frozen=True)
class Schedule:
    learning_rate: float
    weight_decay: float
    batch_size: int
    max_epochs: int
    patience: int
    least_gain: float  # the untrained network stands unless training lowers the summed validation loss by this much


@contextmanager
def repeatable(seed: int) -> Iterator[None]:
    """Seed PyTorch, and use one thread so that sums come out alike on any number of cores."""
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS is not repeatable without it
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng():
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


def train(network: nn.Module, learn: Examples, check: Examples, schedule: Schedule, settings: TrainingSettings) -> None:
    """Leave `network` on the CPU, with the weights of the epoch that did best on `check`."""
    batch_loss = _loss_on_device(network, settings)
    descend = _adamw_step(list(network.parameters()), schedule)

    @torch.no_grad()
    def check_loss(examples: Examples) -> float:
        network.eval()
        parts = torch.split(examples.date.argsort(stable=True), _ROWS_AT_ONCE)
        return sum(float(batch_loss(examples.take(part))) * len(part) for part in parts)

    best, best_epoch, best_weights = check_loss(check), 0, copy.deepcopy(network.state_dict())
    to_beat = best - schedule.least_gain
    for epoch in range(1, schedule.max_epochs + 1):
        network.train()
        for index in _batches(learn, schedule.batch_size, by_date=settings.loss != "pointwise"):
            network.zero_grad()
            batch_loss(learn.take(index)).backward()  # type: ignore[no-untyped-call]
            descend()
        reached = check_loss(check)
        if reached < best:
            best, best_epoch = reached, epoch
            if reached < to_beat:
                best_weights = copy.deepcopy(network.state_dict())
        elif epoch - best_epoch >= schedule.patience:
            break
    network.load_state_dict(best_weights)
    network.cpu().eval()


def anneal(
    network: nn.Module,
    groups: list[dict[str, Any]],
    batch: Callable[[int], Examples],
    steps: int,
    settings: TrainingSettings,
) -> None:
    """Train AdamW's parameter `groups` at rates that fall evenly to zero, and leave `network` on the CPU."""
    batch_loss = _loss_on_device(network.train(), settings)
    optimiser = torch.optim.AdamW(groups, fused=True)
    rates = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for step in range(steps):
        optimiser.zero_grad()
        batch_loss(batch(step)).backward()  # type: ignore[no-untyped-call]
        optimiser.step()
        rates.step()
    network.cpu().eval()


@torch.no_grad()
def run(network: nn.Module, encoder: Encoder, rows: pl.DataFrame) -> Floats:
    """The network's outputs. Rounding them keeps equal hosts tied, wherever in a batch they sit."""
    exact = copy.deepcopy(network).double().eval()
    numbers, codes = torch.from_numpy(encoder.numbers(rows)), torch.from_numpy(encoder.codes(rows))
    with repeatable(0):
        batches = zip(torch.split(numbers, _ROWS_AT_ONCE), torch.split(codes, _ROWS_AT_ONCE), strict=True)
        return torch.cat([exact(some.double(), coded) for some, coded in batches]).numpy().round(9)


def _loss_on_device(network: nn.Module, settings: TrainingSettings) -> Callable[[Examples], Tensor]:
    device, loss = _device(settings), LOSSES[settings.loss]
    network.to(device)

    def batch_loss(batch: Examples) -> Tensor:
        numbers, codes, offset, *outcomes = (tensor.to(device) for tensor in batch)
        return loss(network(numbers, codes) + offset, *outcomes)

    return batch_loss


def _adamw_step(weights: list[Tensor], schedule: Schedule) -> Callable[[], None]:
    """The `step` of `torch.optim.AdamW`. That class imports PyTorch's compiler, which takes longer than most fits."""
    means, squares = ([torch.zeros_like(weight) for weight in weights] for _ in range(2))
    steps = [torch.zeros((), device=weight.device) for weight in weights]
    rates: dict[str, Any] = {"lr": schedule.learning_rate, "weight_decay": schedule.weight_decay, **_ADAMW}

    @torch.no_grad()
    def step() -> None:
        adamw(weights, [cast("Tensor", weight.grad) for weight in weights], means, squares, [], steps, **rates)

    return step


def _batches(examples: Examples, size: int, *, by_date: bool) -> tuple[Tensor, ...]:
    order = torch.randperm(len(examples.date))
    if by_date:
        runs = torch.split(order[examples.date[order].argsort(stable=True)], _RUN_LENGTH)
        order = torch.cat([runs[index] for index in torch.randperm(len(runs))])
    return order.tensor_split(max(1, len(order) // size))


def _device(settings: TrainingSettings) -> str:
    if settings.device == "cuda" and not torch.cuda.is_available():
        raise SettingsError("training.device is 'cuda', but PyTorch finds no GPU. Set it to 'auto'.")
    return "cuda" if settings.device != "cpu" and torch.cuda.is_available() else "cpu"
