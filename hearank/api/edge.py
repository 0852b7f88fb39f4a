"""What every method of a `Workspace` goes through: its choices are checked, and what it says names arguments."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import fields, is_dataclass, replace
from functools import cache, partial, wraps
from operator import is_
from pathlib import PurePath
from types import UnionType
from typing import Any, Literal, TypeVar, Union, Unpack, get_args, get_origin

from hearank.core import Diagnostic, HearankError, InputError
from hearank.core.wording import Argument, reword, wording
from hearank.rankers.registry import RANKERS

_Class = TypeVar("_Class", bound=type)
# Any other argument is named as its flag is.
_FLAGS = {"start": "--from", "end": "--to", "columns": "--column", "labels": "--label"}


def with_edge(workspace: _Class) -> _Class:
    for name, method in _methods(workspace):
        setattr(workspace, name, _at_edge(method, workspace))
    return workspace


@cache
def arguments_of(workspace: type) -> dict[str, Argument]:
    """Those of all its methods, by flag, since one method's error may advise another's argument."""
    kinds = defaultdict[str, list[Any]](list)
    for _, method in _methods(workspace):
        for name, hint in parameters_of(method).items():
            kinds[name] += _alternatives(hint)
    return {
        _FLAGS.get(name, f"--{name.replace('_', '-')}"): Argument(
            name,
            is_switch=bool in hints,
            is_mapping=name in ("columns", "labels"),
            values=list(RANKERS) if name == "ranker" else _choices(hints),
        )
        for name, hints in kinds.items()
    }


def parameters_of(method: Callable[..., Any]) -> dict[str, Any]:
    """Their annotations by name. Those of `**values: Unpack[...]` count one by one."""
    hints: dict[str, Any] = {}
    for name, parameter in list(inspect.signature(method).parameters.items())[1:]:
        hint = parameter.annotation
        hints |= get_args(hint)[0].__annotations__ if get_origin(hint) is Unpack else {name: hint}
    return hints


def _methods(workspace: type) -> list[tuple[str, Callable[..., Any]]]:
    members = inspect.getmembers(workspace, inspect.isfunction)
    return [(name, method) for name, method in members if name == "__init__" or not name.startswith("_")]


def _at_edge(method: Callable[..., Any], workspace: type) -> Callable[..., Any]:
    hints = parameters_of(method)

    @wraps(method)
    def call(self: object, /, *values: Any, **named: Any) -> Any:
        given = dict(zip(hints, values, strict=False)) | named
        _check(method.__name__, hints, given)
        words = partial(_in_words, workspace, given)
        try:
            with wording(words):
                return _reworded(method(self, *values, **named), words)
        except HearankError as error:
            error.args = tuple(words(str(line)) for line in error.args)
            error.result, error.failures = _reworded(error.result, words), _reworded(error.failures, words)
            raise

    return call


def _check(method: str, hints: Mapping[str, Any], given: Mapping[str, Any]) -> None:
    for name, value in given.items():
        if name not in hints:
            raise TypeError(f"Workspace.{method}() got an unexpected keyword argument {name!r}")
        kinds = _alternatives(hints[name])
        if (choices := _choices(kinds)) and value not in choices and not (value is None and type(None) in kinds):
            raise InputError(f"`{name}=` must be {' or '.join(choices)}, not {value!r}.")


def _alternatives(hint: Any) -> tuple[Any, ...]:
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def _choices(kinds: Any) -> list[str]:
    return [choice for kind in kinds if get_origin(kind) is Literal for choice in get_args(kind)]


def _in_words(workspace: type, given: Mapping[str, Any], text: str) -> str:
    """What the caller typed may follow a flag as its value, and is itself never taken for one."""
    if "--" not in text:
        return text
    typed = {name: list(_texts(value)) for name, value in given.items()}
    arguments = {
        flag: replace(argument, values=[*argument.values, *typed.get(argument.name, ())])
        for flag, argument in arguments_of(workspace).items()
    }
    return reword(text, arguments, [one for texts in typed.values() for one in texts if "--" in one])


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, list | tuple):
        yield from (one for one in value if isinstance(one, str) and one)
    elif isinstance(value, str | PurePath) and value:
        yield str(value)


def _reworded(result: Any, words: Callable[[str], str]) -> Any:
    """A copy with its notes and diagnostics in other words, at any depth, or itself if none changes."""
    if isinstance(result, Diagnostic):
        return _changed(result, {"message": words(result.message), "remedy": words(result.remedy)})
    if isinstance(result, list | tuple) and result and is_dataclass(result[0]):
        items = [_reworded(one, words) for one in result]
        return result if all(map(is_, items, result)) else type(result)(items)
    if not is_dataclass(result):
        return result
    parts = {field.name: _reworded(getattr(result, field.name), words) for field in fields(result) if field.compare}
    if isinstance(notes := parts.get("notes"), list | tuple) and (said := type(notes)(map(words, notes))) != notes:
        parts["notes"] = said
    return _changed(result, parts)


def _changed(result: Any, parts: Mapping[str, Any]) -> Any:
    changes = {name: part for name, part in parts.items() if part is not getattr(result, name)}
    return replace(result, **changes) if changes else result
