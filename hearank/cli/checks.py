"""How `doctor` and `init` show what their checks found."""

from collections.abc import Sequence
from typing import Any

from hearank.cli.output import show
from hearank.core import Diagnostic

_CHECKS = {"task": "jobs", "missing-gpus": "missing GPUs"}  # whose names in JSON are not their codes' topics


def check_record(diagnostic: Diagnostic) -> dict[str, Any]:
    """Its `message` is whole, with the remedy."""
    topic = diagnostic.code.partition(".")[0]
    return {
        "check": _CHECKS.get(topic, topic.replace("-", " ")),
        "status": "ok" if diagnostic.severity == "info" else diagnostic.severity,
        "message": str(diagnostic),
        "lines": diagnostic.lines,
        "code": diagnostic.code,
    }


def show_checks(output: str, found: Sequence[Diagnostic]) -> None:
    rows = [check_record(diagnostic) for diagnostic in found]
    lines = list(dict.fromkeys(line for diagnostic in found for line in diagnostic.lines))
    document = [row | {"subject": one.document()["subject"]} for row, one in zip(rows, found, strict=True)]
    columns = dict.fromkeys(["check", "status", "message"], "")
    show(output, rows, columns, document=document, notes=["", *lines] if lines else [])
