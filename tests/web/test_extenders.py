import json
from dataclasses import replace

import pytest

from hearank.core.times import DAY, format_time, now
from hearank.store.lists import save_list
from tests.support.lists import make_list

RISKS = {"safe": 0.01, "fair": 0.05, "poor": 0.2, "risky": 0.6}
NODES = list(RISKS)
LIST = make_list(RISKS, down=["down"])


def pod(priority=1000, prefer=None):
    return {"metadata": {"annotations": prefer and {"hearank/prefer": prefer}}, "spec": {"priority": priority}}


def scores(client, names=NODES, **about_pod):
    reply = client.post("/kubernetes/prioritize", json={"Pod": pod(**about_pod), "Nodes": None, "NodeNames": names})
    assert [entry["Host"] for entry in reply.json()] == names
    assert all(type(entry["Score"]) is int for entry in reply.json())  # the scheduler drops a reply with a 9.0
    return [entry["Score"] for entry in reply.json()]


def passed(client, names=NODES, **about_pod):
    return client.post("/kubernetes/filter", json={"Pod": pod(**about_pod), "NodeNames": names}).json()["NodeNames"]


@pytest.mark.parametrize(("age", "ends"), [(DAY, [10, 0]), (2 * DAY, [5, 5])])
def test_while_a_list_is_held_the_last_trusted_one_steers_until_it_expires(client_for, store, age, ends):
    save_list(store, make_list(RISKS, as_of=now() - age))
    client = client_for(make_list({"safe": 0.6, "risky": 0.01}, check="held"))
    assert scores(client, ["safe", "risky"]) == ends
    assert client.get("/v1/top").json()["check"] == "held"


@pytest.mark.parametrize(
    ("about_pod", "ends"),
    [
        ({"priority": 1000}, [10, 0]),
        ({"priority": 999}, [5, 5]),
        ({"priority": None}, [5, 5]),
        ({"priority": -1}, [0, 10]),
        ({"priority": -1, "prefer": "safe"}, [10, 0]),
        ({"prefer": "Risky"}, [0, 10]),
        ({"prefer": "any"}, [5, 5]),
        ({"prefer": "a typo"}, [10, 0]),
    ],
)
def test_priority_decides_unless_the_annotation_does(client_for, about_pod, ends):
    assert scores(client_for(LIST), **about_pod)[::3] == ends


def test_levels_go_where_the_risk_differs(client_for):
    bulk = {f"bulk{number}": 0.01 + number / 1e6 for number in range(900)}
    tail = {f"tail{number}": 0.02 * 1.04**number for number in range(100)}
    client = client_for(make_list(bulk | tail))
    levels = scores(client, [*bulk, *tail])
    assert levels == sorted(levels, reverse=True)
    assert (set(levels[:900]), set(levels)) == ({10, 9}, set(range(11)))
    assert set(scores(client, list(bulk))) == {5, 6}
    assert scores(client, ["tail50", "tail99"]) == [10, 0]


@pytest.mark.parametrize("override", [[], ["pin", "--tier", "safe"], ["exempt"]], ids=["plain", "pinned", "exempt"])
def test_status_comes_before_risk_and_before_pins(client_for, hearank, override):
    risks = make_list(
        RISKS | {"silent": 0.001, "slow": 0.001}, down=["down"], silent=["silent", "risky"], slow=["slow"]
    )
    client, names = client_for(risks, extender={"filter": True}), ["safe", "silent", "down", "risky", "slow"]
    if override:
        hearank("sync", *override, "silent,down,slow", "--reason", "trusted", "--for", "1d")
        client.refresh()
    for prefer in ("safe", "not-risky", "risky", "any"):
        assert scores(client, names, prefer=prefer) == [5, 0, 0, 0, 1]
    assert passed(client, names) == ["safe", "silent", "risky", "slow"]


def test_unknown_unobserved_and_down_hosts(client_for):
    client = client_for(make_list(RISKS, down=["down"], unobserved=["fair"]))
    names = ["SAFE.example.org", "stranger", "fair", "down", "risky"]
    assert scores(client, names) == scores(client, names) == [10, 5, 5, 0, 0]
    assert scores(client, names, priority=-1) == [0, 5, 5, 0, 10]
    assert scores(client, []) == []


@pytest.mark.parametrize("name", ["", 'a","Score":10},{"Host":"b', "back\\slash", "new\nline", "nœud"])
def test_any_name_comes_back_as_it_was_sent(client_for, name):
    client = client_for(LIST)
    assert (scores(client, [name]), scores(client, ["safe", name, "risky"])) == ([5], [10, 5, 0])


@pytest.mark.parametrize("risks", [None, replace(LIST, expires=now())], ids=["no list", "stale"])
def test_without_a_fresh_list_every_host_is_neutral(client_for, risks):
    client = client_for(risks, extender={"filter": True})
    assert (scores(client, [*NODES, "down"]), passed(client)) == ([5] * 5, NODES)


def test_pins_and_exemptions_reach_the_extender(client_for, hearank):
    client = client_for(LIST, extender={"filter": True})
    hearank("sync", "pin", "safe", "--reason", "ticket 7", "--for", "1d")
    hearank("sync", "exempt", "risky", "--reason", "burn-in", "--for", "1d")
    client.refresh()
    assert scores(client, ["safe", "fair", "risky"]) == [0, 10, 5]
    assert passed(client) == ["fair", "poor", "risky"]


def test_filtering_is_opt_in_and_never_rejects_every_node(client_for):
    assert passed(client_for(LIST)) == NODES
    client = client_for(extender={"filter": True})
    assert passed(client, [*NODES, "down", "stranger"]) == ["safe", "fair", "poor", "stranger"]
    assert passed(client, ["risky", "down"]) == ["risky", "down"]
    assert passed(client, priority=0) == NODES


def test_five_thousand_whole_nodes_fit_and_come_back_unchanged(client_for):
    images = [{"names": [f"registry.example.org/team/image{n}@sha256:{'0' * 64}"] * 2} for n in range(50)]
    nodes = [{"metadata": {"name": name}, "status": {"images": images}} for name in ["risky", *map(str, range(4999))]]
    body = json.dumps({"Pod": pod(), "Nodes": {"items": nodes}, "NodeNames": None})
    assert len(body) > 50e6
    reply = client_for(LIST, extender={"filter": True}).post("/kubernetes/filter", content=body).json()
    assert (reply["Nodes"]["items"] == nodes[1:], list(reply["FailedNodes"])) == (True, ["risky"])


def test_a_body_over_the_limit_is_refused_even_with_no_length(client_for):
    client, body = client_for(LIST, max_body_mib=1), b" " * (2**20 + 1)
    for content in (body, iter([body])):
        assert client.post("/kubernetes/filter", content=content).status_code == 413


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"[]",
        b'{"Pod": {}, "NodeNames": ["\xff"]}',
        b'{"Pod": {}, "Nodes": {"items": [7]}}',
        b'{"x":' + b"[" * 10**5,
    ],
    ids=["empty", "list", "not UTF-8", "not a node", "deep"],
)
def test_a_bad_body_is_refused(client_for, body):
    assert client_for(LIST).post("/kubernetes/prioritize", content=body).status_code == 422


def test_volcano_scores(client_for):
    def ask(client, **task):
        nodes = [{"Name": name, "Node": {}} for name in ("safe", "risky")]
        return client.post("/volcano/prioritize", json={"task": task, "nodes": nodes}).json()

    assert ask(client_for(), Priority=1000) == {"nodeScore": {"safe": 250, "risky": 250}, "errorMessage": ""}
    client = client_for(LIST)
    assert ask(client, Priority=1000, Preemptable=True)["nodeScore"] == {"safe": 500, "risky": 0}


@pytest.mark.parametrize(
    ("annotation", "label", "risky_score"),
    [(None, None, 250), ("true", None, 500), (None, "T", 500), ("false", "true", 250), ("yes", None, 250)],
)
def test_only_a_pods_own_word_makes_a_volcano_task_preemptible(client_for, annotation, label, risky_score):
    stated = {"annotations": annotation, "labels": label}
    metadata = {kind: {"volcano.sh/preemptable": value} for kind, value in stated.items() if value}
    task = {"Priority": 1, "Preemptable": True, "Pod": {"metadata": metadata}}
    reply = client_for(LIST).post("/volcano/prioritize", json={"task": task, "nodes": [{"Name": n} for n in NODES]})
    assert reply.json()["nodeScore"]["risky"] == risky_score


@pytest.mark.parametrize(
    ("limits", "claims", "steered"),
    [
        ({"nvidia.com/gpu": "8"}, None, True),
        ({"nvidia.com/mig-1g.5gb": "1"}, None, True),
        ({"amd.com/gpu": 1}, None, True),
        ({"cpu": "2"}, [{"name": "gpu", "resourceClaimTemplateName": "one-gpu"}], True),
        ({"cpu": "2"}, None, False),
        ({"nvidia.com/gpu": "0"}, [], False),
    ],
)
def test_pods_are_steered_however_they_ask_for_gpus_and_only_then(client_for, limits, claims, steered):
    spec = {"priority": 1000, "containers": [{"resources": {"limits": limits}}, {}], "resourceClaims": claims}
    reply = client_for(LIST).post("/kubernetes/prioritize", json={"Pod": {"spec": spec}, "NodeNames": NODES})
    assert (reply.json()[0]["Score"], reply.json()[-1]["Score"]) == ((10, 0) if steered else (5, 5))


def test_asking_for_not_risky_leaves_all_other_nodes_alike(client_for):
    client = client_for(LIST, extender={"filter": True})
    assert scores(client, [*NODES, "down", "new"], prefer="not-risky") == [5, 5, 5, 0, 0, 5]
    assert passed(client, prefer="not-risky") == ["safe", "fair", "poor"]


def test_volcanos_predicate_gives_way_to_a_pod_that_has_waited(client_for):
    client = client_for(LIST, extender={"filter": True, "volcano_patience": "1h"})

    def rejected(node, created):
        task = {"Priority": 1000, "Pod": {"metadata": {"creationTimestamp": format_time(created)}}}
        return bool(client.post("/volcano/predicate", json={"task": task, "node": {"Name": node}}).json()["status"])

    assert [rejected("risky", now()), rejected("safe", now()), rejected("risky", now() - DAY)] == [True, False, False]
