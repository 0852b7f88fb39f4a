"""The templates, their filters, and the style and script that go inside every page."""

import base64
import hashlib
import re
from datetime import timedelta
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from hearank.core import count_of, format_duration, format_time
from hearank.core.characters import printable_document
from hearank.core.text import about
from hearank.report.week import sections

_HERE = Path(__file__).parent
_STYLE = "".join(path.read_text(encoding="utf-8") for path in sorted(_HERE.glob("styles/*.css")))
# They share one scope, and the last one starts the page.
_SCRIPTS = (
    *("elements", "patch", "data", "names", "search", "table", "takeaway", "map", "chart", "sheets", "address"),
    *("live", "asking", "acting", "start"),
)
_SCRIPT = '"use strict";\n' + "".join((_HERE / f"scripts/{name}.js").read_text(encoding="utf-8") for name in _SCRIPTS)


def _allow(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"


# The page's own style and script may run, and nothing may be fetched. The image is the tab's icon.
CONTENT_SECURITY_POLICY = (
    f"default-src 'none'; style-src {_allow(_STYLE)}; script-src {_allow(_SCRIPT)}; img-src data:; "
    "base-uri 'none'; form-action 'none'"
)
# A served page asks for itself again.
SERVED_POLICY = f"{CONTENT_SECURITY_POLICY}; connect-src 'self'"


def fill(template: str, policy: str = CONTENT_SECURITY_POLICY, **values: Any) -> str:
    page = _environment.get_template(template)
    return printable_document(page.render(policy=policy, style=Markup(_STYLE), script=Markup(_SCRIPT), **values))


def _risk(probability: float) -> str:
    """Small risks keep two significant digits, since 0.0% would read as safe."""
    return f"{probability:.1%}" if probability >= 0.00995 else f"{max(probability * 100, 0.0001):#.2g}%"


def _prose(text: str) -> Markup:
    """A message written for a terminal, with its `commands` set as code."""
    return Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(text))))


_environment = Environment(
    loader=FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False}  # an escape would hide a character from `fill`
_environment.filters.update(
    risk=_risk,
    about=about,
    prose=_prose,
    week_sections=sections,
    count_of=count_of,
    duration=format_duration,
    seconds=lambda seconds: format_duration(timedelta(seconds=seconds)),
    written=format,
    iso=format_time,
    day=lambda time: f"{time.day} {time:%b %Y}",
    moment=lambda time: f"{time.day} {time:%b %Y, %H:%M} UTC",
)
