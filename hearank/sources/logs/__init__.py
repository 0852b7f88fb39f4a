"""Kernel logs, in the forms that dmesg, journalctl, rsyslog and Loki write. They are streamed, whatever their size.

The same lines give the same events by `read_logs`, for files, and by `read_dated`, for lines whose time and host a log
server gives.

Each is handed a `LineFilter`, which says what to look for. It comes from the policy, so a job gets it with
`history.events.messages.load_line_filter(settings.incidents)`.
A server may leave out every line that has none of its `needles`.
"""

from hearank.domain.line_filter import LineFilter
from hearank.sources.logs.options import LogOptions
from hearank.sources.logs.problems import Tally
from hearank.sources.logs.reading import DATED_LINES, Reading, read_dated, read_logs

__all__ = ["DATED_LINES", "LineFilter", "LogOptions", "Reading", "Tally", "read_dated", "read_logs"]
