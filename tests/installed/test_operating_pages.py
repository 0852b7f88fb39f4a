"""The how-to pages on running hearank, followed against real Slurm, Kubernetes, Helm and Alertmanager's tools."""

import json
import re
import ssl
from dataclasses import replace
from pathlib import Path

import httpx2
import polars as pl
import pytest
import yaml

from hearank.store import FORMAT_VERSION, Store
from hearank.store.lists import save_list
from tests.pipelines.test_chart_installed import stand_in
from tests.released.recording import unpack
from tests.support.helm import CHART, Helm
from tests.support.kubernetes import PODS, control_plane
from tests.support.lists import make_list
from tests.support.needs import free_port, program
from tests.support.serving import SERVER_NAME, serving
from tests.support.slurm import NODES, slurm_cluster

pytestmark = pytest.mark.real_clock

RISKS = dict(zip(NODES, (0.1, 0.5, 0.2, 0.01, 0.02, 0.15, 0.03, 0.04), strict=True))


def give_list(reader, risks):
    store = Store.open(reader.folder / "hearank-store", create=True)
    save_list(store, risks)
    return store


def give_programs(reader, *names):
    reader.variables["PATH"] += "".join(f":{Path(program(name)).parent}" for name in names)


def shown(reader, language):
    return re.search(f"```{language}\n(.*?)```", reader.page.read_text(), re.DOTALL)[1]


@pytest.fixture(scope="module")
def api_server(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as cluster:
        for kind in ("ServiceMonitor", "PrometheusRule"):
            cluster.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", stand_in(kind))
        yield cluster


@pytest.fixture
def cluster(reader, api_server):
    api_server.call("DELETE", "/api/v1/nodes")
    reader.variables["KUBECONFIG"] = api_server.admin_config
    give_programs(reader, "kubectl", "helm")
    return api_server


def tiers(cluster):
    return {name: node["metadata"]["labels"].get("hearank/tier") for name, node in cluster.nodes().items()}


def marks(cluster):
    nodes = cluster.nodes().values()
    return [(node["metadata"]["labels"], node["metadata"].get("annotations"), node["spec"]) for node in nodes]


@pytest.mark.long
@pytest.mark.page("how-to/steering-slurm.md")
def test_steering_slurm(reader):
    give_list(reader, make_list(RISKS))
    give_programs(reader, "sbatch")
    for script in ("train.sh", "sweep.sh"):
        (reader.folder / script).write_text("#!/bin/sh\necho $SLURM_JOB_NODELIST\n")
    with slurm_cluster() as slurm:
        settings = reader.folder / "hearank.toml"
        settings.write_text(shown(reader, "toml").replace("/etc/slurm", str(slurm.folder)))
        reader.variables |= {"SLURM_CONF": slurm.conf, "HEARANK_CONFIG": settings}
        reader.variables["SBATCH_OUTPUT"] = slurm.folder / "slurm-%j.out"
        unmarked = slurm.nodes()
        reader.follow(through="sync slurm")
        assert slurm.nodes() == unmarked

        jobs = re.findall(r"Submitted batch job (\d+)", reader.follow(through="sbatch"))
        (safe,), (not_risky,), risky = map(slurm.nodes_of, jobs)
        assert (RISKS[safe] < 0.1, RISKS[not_risky] < 0.5, risky) == (True, True, ["gpu02"])

        assert "ticket 4211" in reader.follow(through="sync pin")
        slurm.reconfigure()
        assert [slurm.nodes()[node][1] for node in ("gpu04", "gpu05")] == ["ib,h100,hearank_risky", "ib,h100"]
        reader.follow()
        assert slurm.nodes() == unmarked
    assert reader.unprinted() == []


@pytest.mark.long
@pytest.mark.page("how-to/steering-kubernetes.md")
def test_steering_kubernetes(reader, cluster, tmp_path):
    store = give_list(reader, make_list(RISKS))
    reader.use("pipelines")
    for name in RISKS:
        cluster.add_node(name)
    unmarked, helm = marks(cluster), Helm(tmp_path, cluster.admin_config)
    assert re.search(r"gpu02 .* risky +\d+\n", reader.follow(through="--apply"))
    reader.follow(through="--undo")
    cluster.call("DELETE", f"{PODS}/never-risky")
    assert marks(cluster) == unmarked

    helm("install", "hearank", CHART, "-n", "hearank", "--create-namespace", "--set=storage.existingClaim=theirs")
    reader.follow()
    assert "hearank-tls" in cluster.kubectl("get", "deployment/hearank", "-n", "hearank", "-o", "yaml")
    helm("uninstall", "hearank", "-n", "hearank")

    scheduler = ssl.create_default_context(cafile=reader.folder / "ca.crt")
    scheduler.load_cert_chain(reader.folder / "client.crt", reader.folder / "client.key")
    tls = '[serve]\ntls_cert_file = "tls.crt"\ntls_key_file = "tls.key"\nclient_ca_file = "ca.crt"\n'
    with serving(store.path, reader.folder, tls) as port, httpx2.Client(verify=scheduler, trust_env=False) as client:
        asked = {"Pod": {"spec": {"priority": 1000}}, "NodeNames": ["gpu02", "gpu04"]}
        url = f"https://127.0.0.1:{port}/kubernetes/prioritize"
        reply = client.post(url, json=asked, extensions={"sni_hostname": SERVER_NAME})
    assert [node["Score"] for node in reply.json()] == [0, 10]


@pytest.mark.long
@pytest.mark.page("how-to/nvl72-racks.md")
def test_nvl72_racks(reader, cluster):
    """The safest trays are in every rack, and the safest rack is the third."""
    rates = {1: 0.002, 2: 0.006, 3: 0.001, 4: 0.003}
    trays = {f"r{rack}-t{tray:02}": 0.001 + rate * tray / 9 for rack, rate in rates.items() for tray in range(1, 19)}
    risks = make_list(trays)
    give_list(reader, replace(risks, hosts=risks.hosts.with_columns(pl.col("gpus") // 2)))
    reader.use("configs/sparing.toml")
    for name in trays:
        cluster.add_node(name, gpus=4)
        cluster.patch_node(name, {"metadata": {"labels": {"nvidia.com/gpu.clique": f"clique-{name[1]}"}}})
    reader.follow()
    affinity = json.dumps(yaml.safe_load((reader.folder / "affinity.yaml").read_text()))
    assert sorted(re.findall(r"r\d-t\d\d", affinity)) == [f"r3-t{tray:02}" for tray in range(1, 17)]
    racks = {(name[:2], tier) for name, tier in tiers(cluster).items()}
    assert racks == {("r1", "safe"), ("r2", "normal"), ("r3", "safe"), ("r4", "normal")}  # a cap holds back all of r2
    assert reader.unprinted() == []


@pytest.mark.long
@pytest.mark.page("how-to/running-unattended.md")
def test_running_unattended(reader, cluster):
    store = reader.use_demo()
    reader.use("pipelines")
    (reader.folder / "site.yaml").write_text(shown(reader, "yaml"))
    for name in ("gpu-0001", "gpu-0200"):
        cluster.add_node(name)
    unmarked = marks(cluster)
    reader.follow(through="helm install")
    cluster.kubectl("get", "-n", "hearank", "deployment/hearank-jobs", "service/hearank", "secret/hearank-token")
    reader.follow(through="hearank run")
    before, after = ({path.name for path in one.glob("lists/*")} for one in (store.with_suffix(".broken"), store))
    assert set() < before < after

    reader.type("hearank sync kubernetes --taint --apply")
    assert tiers(cluster)["gpu-0200"] == "risky"
    reader.follow()
    assert marks(cluster) == unmarked
    assert cluster.kubectl("get", "-n", "hearank", "deployments,services", "-o", "name") == ""


@pytest.mark.page("how-to/alerts.md")
def test_alerts(reader):
    reader.use_demo()
    reader.use("pipelines/monitoring")
    give_programs(reader, "promtool", "amtool")
    assert re.search(r"Done: .*gpu-0042", reader.follow())
    assert reader.unprinted() == []


@pytest.mark.page("how-to/sharing-the-page.md")
def test_sharing_the_page(reader):
    reader.use_demo()
    reader.variables["PORT"] = free_port()
    printed = reader.follow()
    assert re.search(r"gpu-0042.*INC-4211", printed.splitlines()[-1])
    assert reader.unprinted() == []


@pytest.mark.page("how-to/upgrading.md")
def test_upgrading(reader):
    def stored_format(name):
        return int.from_bytes((reader.folder / name / "hearank.db").read_bytes()[60:64])  # SQLite's user_version

    unpack(reader.folder)
    reader.variables["HEARANK_STORE"] = "store"
    old = stored_format("store")
    reader.follow(through="trial")
    assert old == stored_format("store") < stored_format("trial")
    reader.follow(through="hearank run")
    assert stored_format("store") == FORMAT_VERSION
    reader.follow()
    assert stored_format("store") == old
    assert reader.unprinted() == []
