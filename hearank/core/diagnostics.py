"""What hearank has to say beside a result: one type, and one way to report it. diagnostics.toml describes the codes."""

import logging
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from hearank.core.characters import printable
from hearank.core.results import HIDDEN, As, as_document
from hearank.core.times import HOUR_SECONDS
from hearank.core.wording import for_caller

log = logging.getLogger(__name__)

Severity = Literal["ok", "info", "warning", "error"]  # `ok` is a check that passed; `info` needs nothing done
Kind = Literal["fleet", "hosts", "source", "input", "model", "list", "store", "settings", "task", "scheduler"]

_collected: ContextVar[list["Diagnostic"]] = ContextVar("collected")
_LEVELS = {"ok": logging.DEBUG, "info": logging.INFO, "warning": logging.WARNING, "error": logging.ERROR}
NAMES_IN_JSON = 20


def _first_names(names: tuple[str, ...]) -> list[str]:
    return list(names[:NAMES_IN_JSON])


@dataclass(frozen=True, init=False)
class Subject:
    """What a diagnostic is about: `Subject("store")`, `Subject("source", name)` or `Subject("hosts", *hosts)`."""

    kind: Annotated[Kind, "What sort of thing it is."]
    names: Annotated[tuple[str, ...], As(list[str], _first_names), "Which ones. Of many, these are the first."]

    def __init__(self, kind: Kind, *names: str) -> None:
        object.__setattr__(self, "kind", kind)
        object.__setattr__(self, "names", names)

    @property
    def count(self) -> Annotated[int, "How many names there are in all."]:
        return len(self.names)


@dataclass(frozen=True)
class Diagnostic:
    code: Annotated[str, "What programs match, as `topic.what`. The manual lists the codes."]
    severity: Annotated[Severity, "`info` needs nothing done."]
    subject: Annotated[Subject, "What it is about."]
    message: Annotated[str, "What is amiss, in words that any release may change."]
    remedy: Annotated[str, "What to do about it. It may be empty."] = ""
    lines: Annotated[tuple[str, ...], HIDDEN] = ()  # a part of the remedy, to copy into a file as it is

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}".rstrip()

    @property
    def line(self) -> str:
        """As a terminal or a log shows it: with the code to look up."""
        return f"{self} [{self.code}]"

    def concerns(self, hosts: Iterable[str]) -> bool:
        """Whether a reader of these hosts needs it: it is about one of them, or about no host in particular."""
        return self.subject.kind != "hosts" or not set(hosts).isdisjoint(self.subject.names)

    def document(self) -> dict[str, Any]:
        return as_document(self)


def diagnostic_keys(diagnostics: Iterable[Diagnostic]) -> dict[str, Any]:
    """What a result's JSON has of them: `notes` for people, and `diagnostics` for programs."""
    diagnostics = list(diagnostics)
    return {"notes": list(map(str, diagnostics)), "diagnostics": [one.document() for one in diagnostics]}


def read_diagnostics(document: Mapping[str, Any]) -> tuple[Diagnostic, ...]:
    """The reverse."""
    return tuple(
        Diagnostic(**one | {"subject": Subject(one["subject"]["kind"], *one["subject"]["names"])})
        for one in document["diagnostics"]
    )


def report(*diagnostics: Diagnostic) -> None:
    """Log them. The record of each has it as `diagnostic`."""
    _collected.get([]).extend(diagnostics)
    for diagnostic in diagnostics:
        line = printable(for_caller(diagnostic.line))
        log.log(_LEVELS[diagnostic.severity], "%s", line, extra={"diagnostic": diagnostic})


@contextmanager
def collecting() -> Iterator[list[Diagnostic]]:
    """What the block reports, which is logged all the same."""
    token = _collected.set([])
    try:
        yield _collected.get()
    finally:
        _collected.reset(token)


def warn(code: str, subject: Subject, message: str, remedy: str = "") -> None:
    report(Diagnostic(code, "warning", subject, message, remedy))


@dataclass
class Repeats:
    """A log filter that drops a diagnostic if one of the same `gist` passed within the hour."""

    gist: Callable[[Diagnostic], Hashable]
    _passed: dict[Hashable, tuple[str, float]] = field(default_factory=dict)  # the code of each, and when

    def filter(self, record: logging.LogRecord) -> bool:
        if not (diagnostic := getattr(record, "diagnostic", None)):
            return True
        present = time.monotonic()
        # A copy, since any thread may log.
        self._passed = {gist: said for gist, said in self._passed.copy().items() if present - said[1] < HOUR_SECONDS}
        said = diagnostic.code, present
        return self._passed.setdefault(self.gist(diagnostic), said) is said

    def forget(self, *codes: str) -> None:
        self._passed = {gist: said for gist, said in self._passed.copy().items() if said[0] not in codes}
