"""What the generators and the tests of a release share: running it, writing its answers down, and unpacking its stores.

Nothing in this folder imports more of hearank than its public names and `hearank.cli.main`. So the same code can
question the release and every later version.
"""

import json
import shlex
import sys
import tarfile
import textwrap
from pathlib import Path

from click.testing import CliRunner

import hearank
from hearank.cli import main

HERE = Path(__file__).parent
FIXTURES = HERE.parent / "fixtures"
STORES, ANSWERS = FIXTURES / "release-0.1.tar.xz", FIXTURES / "release-0.1.json"

TABLE_END = "2025-03-03"  # the record is current then, and monitoring has not begun
LAST_LIST = "2025-03-06T01:00:00Z"
HOST = "gpu-0003"  # it has incidents and a pin


def unpack(folder, name="store"):
    """Put one of the release's stores, still in its own format, where the `hearank` fixture looks for a store."""
    with tarfile.open(STORES) as archive:
        archive.extractall(folder, [entry for entry in archive if Path(entry.name).parts[0] == name], filter="data")
    return (folder / name).rename(folder / "store")


def runner(store):
    """The `hearank` fixture, for a store of one's choice and outside pytest."""

    def run(*args, status=0):
        result = CliRunner().invoke(main, ["--store", str(store), *map(str, args)], catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    return run


def ask(run, line):
    return json.loads(run(*shlex.split(line), "--format", "json").stdout)


def ranking_by(run, model):
    """Each host's probability, when it is ranked anew with this model."""
    run("models", "pin", model)
    assert ask(run, f"rank --as-of {TABLE_END}")["model"] == model
    listed = ask(run, f"top --percent 100 --as-of {TABLE_END}")
    assert listed["model"] == model
    return {row["host"]: row["probability"] for row in listed["hosts"]}


def require_the_release():
    """Recording this tree's own answers would make every test here pass, whatever had broken."""
    if Path(hearank.__file__).resolve().is_relative_to(HERE.resolve().parents[1]):
        sys.exit("This would record the working tree. Put the release first on PYTHONPATH, as the docstring says.")


def write_json(path, value, width=120):
    path.write_text(_laid_out(value, "", width) + "\n")


def _laid_out(value, indent, width):
    """Whatever fits on a line stays on one."""
    line, inner = json.dumps(value), indent + " "
    if len(inner + line) <= width or not isinstance(value, dict | list):
        return line
    if isinstance(value, dict):
        entries = (f"{inner}{json.dumps(key)}: {_laid_out(item, inner, width)}" for key, item in value.items())
        return "{\n" + ",\n".join(entries) + f"\n{indent}}}"
    if all(isinstance(item, str) and " " not in item for item in value):
        filled = textwrap.wrap(line[1:-1], width, break_long_words=False, break_on_hyphens=False)
        return "[\n" + textwrap.indent("\n".join(filled), inner) + f"\n{indent}]"
    return "[\n" + ",\n".join(inner + _laid_out(item, inner, width) for item in value) + f"\n{indent}]"
