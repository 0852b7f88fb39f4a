from hearank.advice.tiering import Mark
from hearank.domain.tiers import Tier
from hearank.schedulers.slurm.cli import Node, NodeState, WaitingJob
from hearank.schedulers.slurm.policy import keep_for_jobs, weight_steps

TIERS = {"a": Tier.SAFE, "b": Tier.NORMAL, "c": Tier.RISKY, "d": Tier.RISKY}


def node(*features):
    return Node(NodeState(features, features, 1), ("p",), has_gpus=True)


def job(name, *features):
    return WaitingJob(name, 1, ("p",), frozenset(features))


def test_weights_follow_tiers_but_never_pass_the_sites_next_weight():
    assert weight_steps(TIERS, dict.fromkeys(TIERS, 1), []) == {"a": 0, "b": 1, "c": 2, "d": 2}
    assert weight_steps(TIERS, {"a": 1, "b": 1, "c": 2, "d": 4}, []) == {"a": 0, "b": 0, "c": 1, "d": 2}


def test_a_switch_with_an_unmarked_node_is_left_alone():
    steps = weight_steps(TIERS, dict.fromkeys([*TIERS, "exempt"], 1), [["a", "c"], ["b", "d", "exempt"]])
    assert steps == {"a": 1, "c": 1, "b": 0, "d": 0}


def test_only_nodes_with_the_jobs_other_features_count():
    nodes = {"old": node("a100", "hearank_safe"), "new": node("h100", "hearank_normal")}
    marks = {"old": Mark(Tier.NORMAL, 50, 0.2), "new": Mark(Tier.SAFE, 0, 0.1)}
    assert keep_for_jobs([job("1", "hearank_safe")], nodes, marks) == ({}, [])
    assert keep_for_jobs([job("1", "hearank_safe", "a100")], nodes, marks) == ({"old": Tier.SAFE}, [])
    both = [job("1", "hearank_normal"), job("2", "hearank_safe", "a100")]
    assert keep_for_jobs(both, nodes, marks) == ({"old": Tier.SAFE, "new": Tier.NORMAL}, [])


def test_a_pin_wins_and_the_job_is_named():
    marks = {"a": Mark(Tier.RISKY, 0, 0.1, pinned=True)}
    assert keep_for_jobs([job("7", "hearank_safe")], {"a": node("hearank_safe")}, marks) == ({}, ["7"])
