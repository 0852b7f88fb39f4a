from hearank.advice.tiering import Mark
from hearank.domain.status import Status
from hearank.domain.tiers import Tier
from hearank.schedulers.slurm.cli import Node, NodeState, WaitingJob
from hearank.schedulers.slurm.policy import keep_for_jobs, weight_steps

TIERS = {"a": Tier.SAFE, "b": Tier.NORMAL, "c": Tier.RISKY, "d": Tier.RISKY}


def node(*features, drained=False):
    return Node(NodeState(features, features, 1), ("p",), has_gpus=True, drained=drained)


def job(name, *features, nodes=1):
    return WaitingJob(name, nodes, ("p",), frozenset(features))


def kept(*arguments, **options):
    marks, stranded = keep_for_jobs(*arguments, **options)
    return {name: mark.tier for name, mark in marks.items()}, stranded


def test_weights_follow_tiers_but_never_pass_the_sites_next_weight():
    assert weight_steps(TIERS, dict.fromkeys(TIERS, 1), []) == {"a": 0, "b": 1, "c": 2, "d": 2}
    assert weight_steps(TIERS, {"a": 1, "b": 1, "c": 2, "d": 4}, []) == {"a": 0, "b": 0, "c": 1, "d": 2}


def test_a_switch_with_an_unmarked_node_is_left_alone():
    steps = weight_steps(TIERS, dict.fromkeys([*TIERS, "exempt"], 1), [["a", "c"], ["b", "d", "exempt"]])
    assert steps == {"a": 1, "c": 1, "b": 0, "d": 0}


def test_only_nodes_with_the_jobs_other_features_count():
    nodes = {"old": node("a100", "hearank_safe"), "new": node("h100", "hearank_normal")}
    marks = {"old": Mark(Tier.NORMAL, 50, 0.2), "new": Mark(Tier.SAFE, 0, 0.1)}
    assert kept([job("1", "hearank_safe")], nodes, marks) == ({}, [])
    assert kept([job("1", "hearank_safe", "a100")], nodes, marks) == ({"old": Tier.SAFE}, [])
    both = [job("1", "hearank_normal"), job("2", "hearank_safe", "a100")]
    assert kept(both, nodes, marks) == ({"old": Tier.SAFE, "new": Tier.NORMAL}, [])


def test_a_pin_wins_and_the_job_is_named():
    marks = {"a": Mark(Tier.RISKY, 0, 0.1, pinned=True)}
    assert kept([job("7", "hearank_safe")], {"a": node("hearank_safe")}, marks) == ({}, ["7"])


def test_the_safest_sound_node_stands_in_for_a_dead_one_that_a_job_waits_for():
    nodes = {"dead": node("hearank_safe")} | {name: node("hearank_normal") for name in ("back", "control", "b", "c")}
    marks = {
        "dead": Mark(Tier.UNKNOWN, None, 0.001, status=Status.SILENT),
        "back": Mark(Tier.NORMAL, 10, 0.01, on_probation=True),
        "control": Mark(Tier.NORMAL, 50, None),
        "b": Mark(Tier.NORMAL, 70, 0.03),
        "c": Mark(Tier.NORMAL, 60, 0.02),
    }
    assert kept([job("1", "hearank_safe")], nodes, marks) == ({"c": Tier.SAFE}, [])
    failed = marks | {"dead": marks["back"]}
    assert kept([job("1", "hearank_safe")], nodes, failed) == ({"c": Tier.SAFE}, [])
    del marks["b"], marks["c"]
    assert kept([job("1", "hearank_safe")], nodes, marks) == ({}, ["1"])
    assert kept([job("1", "hearank_safe")], nodes, marks | {"dead": marks["back"]}) == ({"dead": Tier.SAFE}, [])


def test_only_a_node_that_slurm_has_drained_keeps_a_feature_while_it_is_down():
    marks = dict.fromkeys("ab", Mark(Tier.UNKNOWN, None, None, status=Status.DOWN))
    for feature, tier in (("hearank_safe", Tier.SAFE), ("hearank_not_risky", Tier.NORMAL)):
        nodes = {"a": node(feature), "b": node(feature, drained=True)}
        jobs = [job("1", feature), job("2", feature, nodes=2)]
        assert kept(jobs, nodes, marks, not_risky=True) == ({"b": tier}, ["2"])
