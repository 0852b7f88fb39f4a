"""Made-up weeks of a Kubernetes cluster in a real Prometheus, and what the commands then say with default settings."""

import json
import random

import pytest

from hearank.core import format_time
from tests.support.pods import Cluster
from tests.support.prometheus import DAY, HOUR, at, prometheus

pytestmark = pytest.mark.long

HOSTS = [f"n{number:02}" for number in range(32)]
KILLER, TURN, END = "n13", 4 * HOUR, 4 * DAY
DEAD_NODES = {2: "n03", 5: "n20", 9: "n27", 14: "n08"}  # by turn


def made_cluster():
    """Each turn has eight jobs on four hosts each. One host kills its jobs and logs nothing, and four nodes die."""
    k8s, draw, killed = Cluster(END + HOUR, step=2), random.Random(1), []
    k8s.gpu_hosts(HOSTS)
    for turn, start in enumerate(range(0, END, TURN)):
        hosts = draw.sample(HOSTS, len(HOSTS))
        for number in range(8):
            own, name = hosts[4 * number : 4 * number + 4], "".join(draw.choices("aeiklmnostu", k=8))
            dead = DEAD_NODES.get(turn) if DEAD_NODES.get(turn) in own else None
            end = start + (draw.randrange(60, 180) if dead or KILLER in own else 220)
            if dead:
                k8s.node(dead, "unknown", end + 1, end + 30)
            elif KILLER in own:
                killed.append(f"team-{number}/{name}")
            for rank, host in enumerate(own):
                fate = {"end": end, "ending": "Error" if dead or KILLER in own else "Completed"}
                fate = {"deleted": end + 6, "gone": end + 30} if host == dead else fate
                k8s.pod(f"{name}-{rank}", host, start, owner=f"PyTorchJob/{name}", namespace=f"team-{number}", **fate)
    return k8s, killed


def test_impact_the_fair_test_and_blame_work_on_kubernetes(hearank, tmp_path):
    k8s, killed = made_cluster()
    with prometheus(tmp_path / "prometheus", k8s.made.write(tmp_path / "series.om")) as url:
        (config := tmp_path / "hearank.toml").write_text(
            f'[prometheus]\nurl = "{url}"\n[control]\npercent = 50\nsince = {at(0).date()}\n'
        )

        def ask(*words):
            return json.loads(hearank("--config", config, *words, "--format", "json").stdout)

        ask("ingest", "--from", format_time(at(0)), "--to", format_time(at(END + HOUR)))
        impact = ask("impact", "jobs")
        assert (impact["jobs"], impact["interruptions"]) == (8 * END // TURN, len(DEAD_NODES))
        sides = impact["fair_test"]["steered"], impact["fair_test"]["control"]
        assert all(side["busy_host_days"] for side in sides)
        assert sum(side["interruptions"] for side in sides) == len(DEAD_NODES)
        assert {one["host"] for one in ask("incidents")} == set(DEAD_NODES.values())

        suspect = ask("job", killed[-1])["suspects"][0]
        assert suspect["host"] == KILLER
        assert suspect["probability"] > 0.9

    stored = b"".join(path.read_bytes() for path in (tmp_path / "store").rglob("*") if path.is_file())
    assert b"team-" not in stored
    assert killed[0].partition("/")[2].encode() not in stored
