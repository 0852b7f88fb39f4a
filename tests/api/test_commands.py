"""The command line and Python keep in step: a question, an option or a flag in a message is in both."""

import ast
from pathlib import Path

import click
import pytest

import hearank
from hearank.api.edge import arguments_of, parameters_of
from hearank.cli import main
from hearank.core.wording import FLAG, Argument, reword

# These set up, serve, or change what people or schedulers have decided. Any other command needs a method.
NO_QUESTIONS = {
    *("demo", "init", "simulate", "schedule", "serve", "backup", "confirm", "actions done", "actions decline"),
    *(f"correct {name}" for name in ("burn-in", "dismiss", "not-outage", "outage", "repair", "swap", "undo")),
    *(f"models {name}" for name in ("pin", "rollback", "unpin")),
    *(f"sync {name}" for name in ("slurm", "kubernetes", "pin", "exempt", "clear")),
}
# Any other has the method of its own name.
METHODS = {
    "top": "top changes domains",
    "incidents": "incidents uncounted",
    "report": "report week",
    "models list": "models",
    "models show": "model",
    "import list": "imports",
    "correct list": "corrections",
    "sync pins": "pins",
    "sync audit": "audit",
    "impact jobs": "measured_impact",
}
# The workspace's own, and how a result is shown or saved.
OF_ANY = {"--store", "--config", "--quiet", "--verbose", "--format", "--out", "--figure", "--limit"}
OTHERWISE = {
    "top": "--changes",  # these three choose the method
    "incidents": "--uncounted",
    "report": "--week",
    "scorecard": "--missed",  # a field of the result
    "backtest": "--scores",
    "refresh": "--every --parent",  # the loop that `schedule` runs
    "ingest": "--forget",
    "import topology": "--from",  # `scheduler`
    # `hearank.impact` has these.
    "impact tor": "--healthy --saving --rolled-back --degraded --degraded-speed --stops --slowdowns",
    "impact spare": "--groups --mtbf --restart --save --steps --shard-time --all-reduce --weibull-shape",
    "impact sparing": "--map --map-mtbf --map-mttr",
}
# Only commands that have no method reach these.
COMMANDS_ALONE = (
    *("cli/", "web/", "simulation/", "edits/init.py", "edits/swaps.py", "schedulers/slurm/marks.py"),
    *("tasks/demo.py", "tasks/sync.py", "sources/loki/survey.py", "sources/prometheus/survey.py"),
)
OTHER_PROGRAMS = {"--include-common-labels"}


def commands(group=main, path=()):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        if not isinstance(command, click.Group) or command.invoke_without_command:
            yield " ".join((*path, name)), command
        if isinstance(command, click.Group):
            yield from commands(command, (*path, name))


def test_every_question_has_a_method_with_its_options():
    known, lacking = dict(commands()), []
    assert {*NO_QUESTIONS, *METHODS, *OTHERWISE} <= set(known)
    for name in sorted(set(known) - NO_QUESTIONS):
        methods = [getattr(hearank.Workspace, one) for one in METHODS.get(name, name.replace(" ", "_")).split()]
        taken = {parameter for method in methods for parameter in parameters_of(method)}
        flags = {flag for flag, argument in arguments_of(hearank.Workspace).items() if argument.name in taken}
        options = {max(one.opts, key=len) for one in known[name].params if isinstance(one, click.Option)}
        lacking += [f"{name} {flag}" for flag in options - flags - OF_ANY - set(OTHERWISE.get(name, "").split())]
    assert lacking == []


def sentences(path):
    """A text with no space is a program's argument, and one that is a statement is a docstring."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    inner = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    inner |= {id(part) for node in nodes if isinstance(node, ast.JoinedStr) for part in node.values}
    for node in nodes:
        if isinstance(node, ast.Constant | ast.JoinedStr) and id(node) not in inner:
            text = "".join(
                str(part.value) if isinstance(part, ast.Constant) else "x" for part in getattr(node, "values", [node])
            )
            yield from [text] if " " in text else []


def test_every_flag_in_a_message_has_an_argument():
    package, arguments, left = Path(hearank.__file__).parent, arguments_of(hearank.Workspace), []
    for path in package.rglob("*.py"):
        if not (name := path.relative_to(package).as_posix()).startswith(COMMANDS_ALONE) and "--" in path.read_text():
            for text in sentences(path):
                others = {flag: Argument("") for flag in set(FLAG.findall(text)) - {*arguments, *OTHER_PROGRAMS}}
                left += [f"{name}: {text}"] if reword(text, others) != text else []
    assert left == []


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("Give an earlier --from, or none.", "Give an earlier `start=`, or none."),
        (
            "--from 2025-02-01 is after --to 2025-01-01T06:00:00Z.",
            '`start="2025-02-01"` is after `end="2025-01-01T06:00:00Z"`.',
        ),
        ("Check --column host=HEADING.", 'Check `columns={"host": "HEADING"}`.'),
        ("--column names 'x'", "`columns=` names 'x'"),
        ("Add --dry-run to see", "Add `dry_run=True` to see"),
        ("give --on-conflict add to ignore them", 'give `on_conflict="add"` to ignore them'),
        ("--host and --host-from both say", "`host=` and `host_from=` both say"),
        ("Pass `--lists all` or --step-days 7.", 'Pass `lists="all"` or `step_days=7`.'),
        ("Try --ranker default.", 'Try `ranker="default"`.'),
        ("add --text-from 'Summary'.", "add `text_from='Summary'`."),
        ("The host's --year, or the hosts' --timezone", "The host's `year=`, or the hosts' `timezone=`"),
    ],
)
def test_flags_become_arguments(text, said):
    assert reword(text, arguments_of(hearank.Workspace)) == said


@pytest.mark.parametrize(
    "text",
    [
        "Run `hearank ingest --url URL`, or `dmesg --time-format iso`.",
        "logcli needs --include-common-labels, and sinfo --partition=gpu.",
        "Row 2: 'failed with --dry-run' is not a time.",
        "/data/--from/a--to.csv has no rows.",
    ],
)
def test_commands_and_other_peoples_words_stay(text):
    assert reword(text, arguments_of(hearank.Workspace)) == text
