"""Steps that remember their last inputs, so that a process which stays does again only what new evidence touches.

Nothing is ever told to forget. A result is used again only if its inputs are equal, so it cannot be stale.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import polars as pl

_Inputs = ParamSpec("_Inputs")
_Result = TypeVar("_Result")

Memory = dict[Hashable, tuple[Any, Any]]  # each step's last inputs and result
_in_use: ContextVar[Memory | None] = ContextVar("memory", default=None)


@contextmanager
def remembering(memory: Memory) -> Iterator[None]:
    """Outside such a block, nothing is kept."""
    token = _in_use.set(memory)
    try:
        yield
    finally:
        _in_use.reset(token)


def remembered(step: Callable[_Inputs, _Result]) -> Callable[_Inputs, _Result]:
    """For a function whose result depends on its arguments alone. No one may change either afterwards."""

    @wraps(step)
    def recalling(*arguments: _Inputs.args, **named: _Inputs.kwargs) -> _Result:
        return recall(step, (arguments, list(named.items())), lambda: step(*arguments, **named))

    return recalling


def recall(step: Hashable, inputs: object, work: Callable[[], _Result]) -> _Result:
    """The result of `work`, which is done only if the step had other inputs last time."""
    memory = _in_use.get()
    if memory is None:
        return work()
    result: _Result
    if step in memory and _same(memory[step][0], inputs):
        result = memory[step][1]
    else:
        memory.pop(step, None)  # so that the old result and the new are not both held
        result = work()
    memory[step] = inputs, result  # the newest inputs are the likeliest to be the very objects that come next
    return result


def recall_each(
    step: Hashable, key: str, rows: pl.DataFrame, inputs: object, work: Callable[[pl.DataFrame], pl.DataFrame]
) -> pl.DataFrame:
    """`work(rows)` in no particular order, for work that treats each key apart.

    The work is given only the keys whose rows have changed. `inputs` are all else that it depends on.
    """
    memory = _in_use.get()
    if memory is None:
        return work(rows)
    digests = rows.select(key, digest=rows.hash_rows()).group_by(key).agg(pl.sum("digest"))
    if step in memory and _same(memory[step][0], (rows.schema, inputs)):
        old_digests, old = memory[step][1]
        both = pl.concat([old_digests, digests])
        changed = pl.col(key).is_in(both.filter(pl.col("digest").is_unique())[key].implode())
        result = pl.concat([old.filter(~changed), work(rows.filter(changed))], rechunk=True)
    else:
        result = work(rows)
    memory[step] = (rows.schema, inputs), (digests, result)
    return result


def _same(one: Any, other: Any) -> bool:
    if one is other:
        return True
    if type(one) is not type(other):
        return False
    if isinstance(one, pl.Series):
        one, other = one.to_frame(), other.to_frame()
    if isinstance(one, pl.DataFrame):
        return bool(one.schema == other.schema and one.equals(other))
    if isinstance(one, tuple | list):
        return len(one) == len(other) and all(map(_same, one, other))
    return bool(one == other)
