"""What hearank has to say beside a result: one type, and one way to report it. docs/diagnostics.md lists the codes."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, Self

log = logging.getLogger(__name__)

Severity = Literal["ok", "info", "warning", "error"]  # `ok` is a check that passed; `info` needs nothing done
Kind = Literal["fleet", "hosts", "source", "input", "model", "list", "store", "settings", "task", "scheduler"]

_LEVELS = {"ok": logging.DEBUG, "info": logging.INFO, "warning": logging.WARNING, "error": logging.ERROR}
_NAMES_SHOWN = 20


@dataclass(frozen=True, init=False)
class Subject:
    """What a diagnostic is about: `Subject("store")`, `Subject("source", name)` or `Subject("hosts", *hosts)`."""

    kind: Kind
    names: tuple[str, ...]

    def __init__(self, kind: Kind, *names: str) -> None:
        object.__setattr__(self, "kind", kind)
        object.__setattr__(self, "names", names)


@dataclass(frozen=True)
class Diagnostic:
    code: str  # `topic.what`, which programs and tests match. The words may change in any release
    severity: Severity
    subject: Subject
    message: str
    remedy: str = ""
    lines: tuple[str, ...] = ()  # a part of the remedy, to copy into a file as it is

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
        """Ready for JSON. Of many names it has the first, and `count` says how many there are."""
        names = self.subject.names
        subject = {"kind": self.subject.kind, "names": list(names[:_NAMES_SHOWN]), "count": len(names)}
        said = {"message": self.message, "remedy": self.remedy}
        return {"code": self.code, "severity": self.severity, "subject": subject} | said

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        subject = Subject(document["subject"]["kind"], *document["subject"]["names"])
        return cls(document["code"], document["severity"], subject, document["message"], document["remedy"])


def report(*diagnostics: Diagnostic) -> None:
    """Log them. The record of each has it as `diagnostic`."""
    for diagnostic in diagnostics:
        log.log(_LEVELS[diagnostic.severity], "%s", diagnostic.line, extra={"diagnostic": diagnostic})


def warn(code: str, subject: Subject, message: str, remedy: str = "") -> None:
    report(Diagnostic(code, "warning", subject, message, remedy))
