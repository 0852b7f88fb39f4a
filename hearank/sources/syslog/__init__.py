"""Kernel logs from a folder that a syslog daemon writes and logrotate tidies."""
