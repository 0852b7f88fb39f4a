"""The extenders as plain functions. tests/web has them behind their routes."""

import pytest

from hearank.core.decoding import decode
from hearank.core.errors import InputError
from hearank.core.times import DAY, now
from hearank.schedulers import scoring
from hearank.schedulers.kubernetes import extender as kubernetes
from hearank.schedulers.pods import REJECTION, Adviser, Pod, PodMetadata, PodSpec
from hearank.schedulers.volcano import extender as volcano
from hearank.settings import Settings
from hearank.settings.schedulers import ExtenderSettings
from tests.support.lists import make_list

NOW = now()
IMPORTANT = Pod(PodMetadata(creation_timestamp=NOW), PodSpec(1000))


def adviser(at=NOW):
    scorer = scoring.Scorer(make_list({"safe": 0.01, "risky": 0.6}), Settings(), {})
    return Adviser(scorer, ExtenderSettings(filter=True), at)


def test_kubernetes_scores_and_filters():
    args = kubernetes.ExtenderArgs(IMPORTANT, node_names=["safe", "risky"])
    assert [entry.score for entry in kubernetes.prioritize(args, adviser())] == [10, 0]
    assert kubernetes.filter_nodes(args, adviser()) == kubernetes.FilterResult(None, ["safe"], {"risky": REJECTION})


def test_hosts_on_probation_get_no_important_pod_even_if_they_are_the_safest():
    risks = {"back": 0.01, "best": 0.08, "next": 0.09, "worst": 0.12}
    scorer = scoring.Scorer(make_list(risks, probation=["back"]), Settings(), {})
    assert scorer.scores(list(risks), scoring.Preference.SAFE) == [4, 7, 6, 4]
    assert scorer.scores(["back", "worst"], scoring.Preference.SAFE) == [4, 5]
    assert scorer.scores(["back"], scoring.Preference.SAFE) == [4]


def test_volcanos_patience_runs_by_the_advisers_clock():
    args = volcano.PredicateRequest(volcano.Task(pod=IMPORTANT), volcano.NodeInfo("risky"))
    assert [volcano.predicate(args, adviser(at)).status for at in (NOW, NOW + DAY)] == [REJECTION, None]


def test_names_beyond_those_that_can_be_remembered_are_still_scored(monkeypatch):
    monkeypatch.setattr(scoring, "_MAX_REMEMBERED_NAMES", 3)
    scorer = adviser().scorer
    for names in (["SAFE", "risky", "a"], ["safe", "RISKY", "b"], ["SAFE", "RISKY", "c"]):
        assert scorer.scores(names, scoring.Preference.SAFE) == [10, 0, 5]


def test_a_node_without_a_name_is_an_input_error():
    args = decode(b'{"Pod": {}, "Nodes": {"items": [{"metadata": {}}]}}', kubernetes.ExtenderArgs)
    with pytest.raises(InputError, match="name"):
        args.names()
