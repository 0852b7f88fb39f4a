"""What a newcomer reads: no abbreviation goes unexplained, and no word is the code's own."""

import ast
import re

import click
import pytest
from click.testing import CliRunner

from hearank.cli import main
from hearank.domain.enough import WHAT_LEARNING_TAKES
from tests.support.diagnostics import unwrapped
from tests.support.needs import ROOT

SPELT_OUT = {
    "TOR": "training overhead ratio",
    "ETTR": "effective training time ratio",
    "CETT": "cluster effective training time",
    "MTTF": "mean time to failure",
    "MTBF": "mean time between failures",
    "MTTR": "mean time to repair",
    "AUC": "area under the roc curve",
    "NDCG": "normalised discounted cumulative gain",
    "hit@5": "share of failing hosts",
    "Brier": "mean squared error",
    "goodput": "useful work",
}


def unexplained(text):
    text = " ".join(text.replace("_", " ").lower().split())
    return [term for term, words in SPELT_OUT.items() if re.search(rf"\b{term.lower()}\b", text) and words not in text]


def commands(command=main, path=()):
    yield path
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from commands(command.get_command(context, name), (*path, name))


def test_every_help_spells_out_its_abbreviations_and_cuts_no_summary_short():
    for path in commands():
        text = CliRunner().invoke(main, [*path, "--help"]).stdout
        assert unexplained(re.sub(r"hearank .*", "", text)) == [], path  # an example may name another command
        assert "..." not in re.sub(r"(?s).*?(Commands:|Daily work:|$)", "", text, count=1), path


def import_fleet(hearank, folder, hosts, days):
    hearank("simulate", "--hosts", hosts, "--days", days, "--out", folder)
    said = hearank("import", "hosts", folder / "hosts.csv").stdout
    hearank("import", "failures", folder / "failures.csv")
    return said


def test_every_table_explains_its_abbreviations(hearank, tmp_path):
    assert re.match(r"Imported \d+ host rows", import_fleet(hearank, tmp_path, 100, 300))
    hearank("train", "--ranker", "count")
    hearank("rank")
    for line in (
        "models",
        "models show",
        "backtest --rankers count",
        "place --gpus 64",
        "impact ettr --gpus 64",
        "impact tor --gpus 64",
        "impact replay --ranker count",
        f"impact sparing {ROOT / 'configs/sparing.toml'} --map",
        f"study horizon --ranker count --figure {tmp_path / 'figure.svg'}",
    ):
        text = hearank(*line.split()).stdout
        assert any(term.lower() in text.lower() for term in SPELT_OUT), line
        assert unexplained(text) == [], line


def test_train_and_doctor_ask_for_failures_in_the_same_words(hearank, tmp_path):
    import_fleet(hearank, tmp_path, 30, 90)
    assert re.search(r"Training needs 20 failures.* To beat a plain count .* about 50 in all", WHAT_LEARNING_TAKES)
    assert WHAT_LEARNING_TAKES in hearank("train").stderr
    assert WHAT_LEARNING_TAKES in unwrapped(hearank("doctor"))


@pytest.mark.parametrize("word", ["spells?", "GPU stays?", "drift(ed)?", "sightings?", "watermarks?"])
def test_no_message_uses_the_codes_own_word(word):
    for path in (ROOT / "hearank").rglob("*.py"):
        source = path.read_text()
        if path.parent.name == "store" or not re.search(word, source):  # the store's strings are mostly SQL
            continue
        nodes = list(ast.walk(ast.parse(source)))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        texts = [str(node.value) for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
        assert [text for text in texts if " " in text and re.search(rf"\b{word}\b", text)] == [], path
