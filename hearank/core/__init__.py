"""What every layer shares, and nothing that knows what a host is.

The names here need only the standard library. The other modules, such as `arrays`, are imported by name.
"""

from hearank.core.characters import printable
from hearank.core.diagnostics import Diagnostic, Subject, report, warn
from hearank.core.errors import (
    BusyError,
    ConflictError,
    HearankError,
    InputError,
    MissingExtraError,
    NotEnoughDataError,
    SettingsError,
    SourceError,
    StoreError,
    UnknownNameError,
)
from hearank.core.files import atomic_path, make_folder, remove_abandoned, sync_to_disk, write_atomically, write_for_all
from hearank.core.progress import track
from hearank.core.spans import Span, unread_spans
from hearank.core.text import count_of, csv_text, did_you_mean, some_of
from hearank.core.times import (
    DAY,
    DAY_SECONDS,
    EARLIEST,
    HOUR,
    HOUR_SECONDS,
    LATEST,
    floor_hour,
    format_duration,
    format_time,
    now,
    parse_duration,
    parse_time,
)

__all__ = [
    "DAY",
    "DAY_SECONDS",
    "EARLIEST",
    "HOUR",
    "HOUR_SECONDS",
    "LATEST",
    "BusyError",
    "ConflictError",
    "Diagnostic",
    "HearankError",
    "InputError",
    "MissingExtraError",
    "NotEnoughDataError",
    "SettingsError",
    "SourceError",
    "Span",
    "StoreError",
    "Subject",
    "UnknownNameError",
    "atomic_path",
    "count_of",
    "csv_text",
    "did_you_mean",
    "floor_hour",
    "format_duration",
    "format_time",
    "make_folder",
    "now",
    "parse_duration",
    "parse_time",
    "printable",
    "remove_abandoned",
    "report",
    "some_of",
    "sync_to_disk",
    "track",
    "unread_spans",
    "warn",
    "write_atomically",
    "write_for_all",
]
