"""Up to format 5, lists and models had notes, which were texts with no code."""

from typing import Any

from hearank.core import Diagnostic, Subject


def upgrade_notes(document: dict[str, Any], subject: Subject) -> dict[str, Any]:
    if "diagnostics" in document:
        return document
    notes = (Diagnostic("store.old-note", "warning", subject, note) for note in document.get("notes", ()))
    return document | {"diagnostics": [note.document() for note in notes]}
