"""kill -9 before each write of a sync, to the store or to a real cluster. The next sync must finish the work."""

import itertools
from datetime import timedelta

import pytest

from hearank.core.times import now
from hearank.store.lists import save_list
from tests.support.faults import KILLED, finish, killed_at_step, start
from tests.support.kubernetes import control_plane
from tests.support.lists import make_list
from tests.support.slurm import NODES, slurm_cluster


def kill_at_every_step(store, hearank, sync, marks):
    save_list(store, make_list({node: i / 20 for i, node in enumerate(NODES)}, as_of=now() - timedelta(hours=1)))
    unmarked = marks()
    hearank(*sync)
    marked = marks()
    assert marked != unmarked
    for step in itertools.count():
        hearank(*sync, "--undo")
        assert marks() == unmarked
        status = finish(start(killed_at_step, step, store.path, sync))
        hearank(*sync)
        assert marks() == marked
        if status != KILLED:
            break
    assert (status, step > 8) == (0, True)


def test_slurm(store, hearank):
    with slurm_cluster() as slurm:
        (config := slurm.folder / "hearank.toml").write_text("""[sync]
max_daily_percent = 100
slurm = {conf = "slurm.conf", nodes_file = "nodes.conf", include_file = "nodes-marked.conf", weights = true}""")
        sync = ["sync", "slurm", "--config", config, "--apply"]
        include = slurm.folder / "nodes-marked.conf"
        kill_at_every_step(store, hearank, sync, lambda: (slurm.nodes(), include.read_text()))


@pytest.mark.long
def test_kubernetes(store, hearank, tmp_path):
    with control_plane(tmp_path) as cluster:
        for node in NODES:
            cluster.add_node(node)
        (config := tmp_path / "hearank.toml").write_text("sync = {max_daily_percent = 100, kubernetes.taint = true}")
        sync = ["sync", "kubernetes", "--config", config, "--kubeconfig", cluster.admin_config, "--apply"]

        def marks():
            nodes = cluster.nodes().values()
            return [(node["metadata"]["labels"], node["metadata"].get("annotations"), node["spec"]) for node in nodes]

        kill_at_every_step(store, hearank, sync, marks)
