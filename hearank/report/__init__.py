"""The report: one HTML page, with its charts, styles, script and data inside."""

from hearank.report.page import CONTENT_SECURITY_POLICY, Report, render

__all__ = ["CONTENT_SECURITY_POLICY", "Report", "render"]
