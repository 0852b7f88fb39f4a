"""What the manual shows must exist: its commands, flags, settings, routes and Python names."""

import dataclasses
import inspect
import re
import tomllib
from functools import cache
from typing import get_args

import click
import pytest
from pydantic import BaseModel

import hearank
import hearank.impact
from hearank.cli import main
from hearank.settings import Settings
from hearank.web.app import create_app
from tests.support.diagnostics import known_codes
from tests.support.needs import ROOT

PATHS = [ROOT / "README.md", *ROOT.glob("CONTRIBUTING.md"), *sorted(ROOT.glob("docs/**/*.md"))]
PAGES = {path.relative_to(ROOT).as_posix(): path.read_text() for path in PATHS}
PYTHON = "docs/reference/python.md"
FENCED = re.compile(r"^ *```(\w*)\n(.*?)^ *```", re.MULTILINE | re.DOTALL)
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z0-9-]*")
# These belong to Helm, Slurm, journalctl and the like.
OTHERS_FLAGS = {"--set", "--set-file", "--set-json", "--constraint", "--prefer", "--include-common-labels"}
OTHERS_FLAGS |= {"--metric-labels-allowlist", "--metric-annotations-allowlist"}

each_page = pytest.mark.parametrize("page", PAGES)


def blocks(page, *languages):
    return [code for language, code in FENCED.findall(PAGES[page]) if language in languages]


def spans(page):
    """The code within its sentences and tables."""
    return [" ".join(span.split()) for span in re.findall(r"`([^`]+)`", FENCED.sub("", PAGES[page]))]


def first_cells(page, heading):
    """The code in the first column of the table under a heading."""
    section = PAGES[page].partition(f"## {heading}\n")[2].partition("\n## ")[0]
    cells = re.findall(r"^\| (.*?) \|", section, re.MULTILINE)
    found = [span for cell in cells for span in re.findall(r"`([^`]+)`", cell)]
    assert found, f"{page} has no table under {heading}"
    return found


@cache
def subcommands(command):
    context = click.Context(command)
    names = command.list_commands(context) if isinstance(command, click.Group) else []
    return {name: command.get_command(context, name) for name in names}


def flags(command):
    return {"--help", *(flag for one in command.params for flag in (*one.opts, *one.secondary_opts))}


def all_flags(command):
    return flags(command).union(*map(all_flags, subcommands(command).values()))


def unknown_in(line):
    """The words of `top --by rack` that the command line does not know. A group takes the flags of its commands."""
    command, words = main, re.sub(r"'[^']*'|\"[^\"]*\"", "TEXT", line)
    words = re.split(r" [|#>&;]|\)", words)[0].split()
    while words and subcommands(command) and re.fullmatch(r"[a-z][a-z-]*", words[0]):
        if words[0] not in subcommands(command):
            return words[:1]
        command = subcommands(command)[words.pop(0)]
    return sorted(set(FLAG.findall(" ".join(words))) - all_flags(command))


def command_lines(page):
    for code in blocks(page, "sh", "console"):
        yield from re.findall(r"(?:^|\$ |\| |-- |bin/)hearank (.*)", code.replace("\\\n", ""), re.MULTILINE)
    for span in spans(page):
        if span.startswith("hearank ") or (span.split()[0] in subcommands(main) and FLAG.search(span)):
            yield span.removeprefix("hearank ")


@each_page
def test_its_commands_take_the_flags_that_it_gives_them(page):
    assert {line: unknown for line in command_lines(page) if (unknown := unknown_in(line))} == {}


@each_page
def test_a_flag_that_stands_alone_is_some_commands(page):
    shown = {flag for span in spans(page) if span.startswith("--") for flag in FLAG.findall(span)}
    assert shown - all_flags(main) - OTHERS_FLAGS == set()


def is_setting(names, section=Settings):
    """Whether these names lead to a setting or a section. In a table of the user's own names, any will do."""
    if not names:
        return True
    if names[0] not in section.model_fields:
        return False
    kind = section.model_fields[names[0]].annotation
    inner = [one for one in (kind, *get_args(kind)) if inspect.isclass(one) and issubclass(one, BaseModel)]
    own_names = getattr(kind, "__origin__", None) is dict
    return is_setting(names[1 + own_names :], inner[0]) if inner else own_names or len(names) == 1


def keys(table, *above):
    for name, value in table.items():
        yield *above, name
        for inner in value if isinstance(value, list) else [value]:
            if isinstance(inner, dict):
                yield from keys(inner, *above, name)


@each_page
def test_its_settings_exist(page):
    dotted = (re.fullmatch(r"\[*(\w+(?:\.\w+)+)\]*(?: = .*)?", span) for span in set(spans(page)) - known_codes())
    shown = [
        match[1].split(".") for match in dotted if match and not re.search(r"\.(lock|html|json|toml|zip)$", match[1])
    ]
    shown += [names for code in blocks(page, "toml") for names in keys(tomllib.loads(code))]
    assert [".".join(names) for names in shown if names[0] in Settings.model_fields and not is_setting(names)] == []


def test_its_routes_are_served(tmp_path):
    schema = create_app(tmp_path, Settings()).openapi()["paths"]
    mentioned = {path for text in PAGES.values() for path in re.findall(r"(?<!/api)/v1/[a-z/]*[a-z]", text)}
    assert {path for path in mentioned if not any(route.startswith(path) for route in schema)} == set()


def test_the_workspace_has_its_methods_with_their_parameters():
    calls = [re.fullmatch(r"(\w+)\((.*)\)", span) for span in first_cells(PYTHON, "Asking")]
    calls += [re.fullmatch(r"(\w+)\((.*)\)", span) for span in first_cells(PYTHON, "Adding data")]
    for name, shown in (call.groups() for call in calls if call):
        _, *parameters = inspect.signature(getattr(hearank.Workspace, name)).parameters.values()
        for place, (parameter, equals, default) in enumerate(one.partition("=") for one in shown.split(", ") if one):
            if default:
                assert (parameters[place].name, repr(parameters[place].default)) == (parameter, default), name
            elif equals:
                assert parameter in [one.name for one in parameters], name
            else:
                assert parameters[place].kind is inspect.Parameter.POSITIONAL_OR_KEYWORD, name


def members(kind):
    if kind == "Study":  # quoted, so that reading scores does not import the studies
        from hearank.studies.result import Study

        return members(Study)
    if get_args(kind):  # a union
        return set().union(*map(members, get_args(kind)))
    fields = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    return {*fields, *dir(kind)}


def test_what_the_workspace_returns_has_its_fields():
    """A row of the table names a method, and then fields of its result."""
    rows = re.findall(r"^\| `(\w+)\(.*? \| (.*) \|$", PAGES[PYTHON].partition("## Asking")[2], re.MULTILINE)
    assert len(rows) > 10
    for name, returns in rows:
        if shown := set(re.findall(r"`([a-z_]+)(?:\(\))?`", returns)):
            assert shown - members(inspect.signature(getattr(hearank.Workspace, name)).return_annotation) == set(), name
    sentence = re.search(r"A `RiskList` has (.*?)\. ", PAGES[PYTHON], re.DOTALL)[1]
    assert set(re.findall(r"`(\w+)", sentence)) - members(hearank.RiskList) == set()


def test_its_classes_and_imports_are_public():
    assert set(re.findall(r"`([A-Z][a-z]+(?:[A-Z][a-z]+)*)`", PAGES[PYTHON])) - set(hearank.__all__) == set()
    code = "\n".join(code for page in PAGES for code in blocks(page, "python"))
    for module, names in re.findall(r"^from (hearank\S*) import (.*)", code, re.MULTILINE):
        assert set(names.split(", ")) <= set({"hearank": hearank, "hearank.impact": hearank.impact}[module].__all__)


@pytest.mark.parametrize(
    ("line", "unknown"),
    [("top --by rack", []), ("tops", ["tops"]), ("correct swop gpu-1", ["swop"]), ("top --apply | x --y", ["--apply"])],
)
def test_a_wrong_command_line_would_be_noticed(line, unknown):
    assert unknown_in(line) == unknown


def test_a_wrong_setting_would_be_noticed():
    wrong = "serve.extender.filters", "prometheus.servers.urls", "impact.jobs.NAME.gpu", "lists.percent.of"
    assert not any(is_setting(name.split(".")) for name in wrong)
