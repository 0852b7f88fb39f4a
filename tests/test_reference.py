"""The generated pages are current, and leave nothing out."""

import re
import runpy

import click
import pytest
from pydantic import BaseModel

from hearank.publish.gauges import GAUGES, PREFIX
from hearank.settings import Settings
from hearank.web.app import create_app
from tests.support.diagnostics import known_codes
from tests.support.needs import ROOT

GENERATOR = runpy.run_path(str(ROOT / "docs/make_reference.py"))


def found_in(page, pattern):
    return sorted(re.findall(pattern, (ROOT / "docs/reference" / page).read_text(), re.MULTILINE))


def test_the_pages_are_current():
    stale = [path.name for path, text in GENERATOR["pages"]().items() if path.read_text() != text]
    assert stale == [], "Run: python docs/make_reference.py"


def test_each_diagnostic_is_described_once():
    described = found_in("diagnostics.md", r"^\| `(.*?)` \|")
    given = sorted(code for code in known_codes() if not code.endswith(".ok"))
    assert described == given, "Describe it in hearank/core/diagnostics.toml, and run: python docs/make_reference.py"


def test_each_route_is_described_once(tmp_path):
    paths = create_app(tmp_path, Settings()).openapi()["paths"]
    served = sorted(f"{method.upper()} {path}" for path, methods in paths.items() for method in methods)
    assert found_in("routes.md", r"^### `(.*)`") == served, "Give its router a tag from hearank/web/overview.py"


def test_each_declared_metric_is_exported():
    """One that is not declared cannot be exported at all."""
    exported = re.findall(r'"(\w+)"', (ROOT / "hearank/publish/metrics.py").read_text())
    assert GAUGES.keys() - exported == set()
    assert found_in("metrics.md", rf"^\| `{PREFIX}(\w+)` \|") == sorted(GAUGES)


def test_what_lacks_a_description_is_refused():
    class Undescribed(BaseModel):
        limit: int = 1

    with pytest.raises(ValueError, match=r"lists\.limit has no description"):
        GENERATOR["_setting"]("lists", "limit", Undescribed.model_fields["limit"])
    with pytest.raises(ValueError, match="hearank new has no description"):
        list(GENERATOR["_help"]("new", click.Command("new")))
    with pytest.raises(ValueError, match="hearank new --all has no description"):
        GENERATOR["_options"]("new", click.Command("new", params=[click.Option(["--all"])]))
