"""Kernel logs, in the forms that dmesg, journalctl and rsyslog write. They are streamed, whatever their size."""

from hearank.sources.logs.reading import LogOptions, read_logs

__all__ = ["LogOptions", "read_logs"]
