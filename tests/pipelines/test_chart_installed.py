"""The Helm chart, installed, upgraded and removed on a real API server. No pod starts: there is no kubelet."""

import json
import re

import pytest

from hearank.store.lists import save_list
from tests.support.daemons import wait_for
from tests.support.helm import CHART, EVERYTHING, MANUAL, Helm
from tests.support.kubernetes import control_plane
from tests.support.lists import make_list

KINDS = (
    "deployments,cronjobs,services,configmaps,serviceaccounts,persistentvolumeclaims,servicemonitors,prometheusrules,"
    "clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings"
)


def stand_in(kind):
    """A definition that takes any content, in place of the Prometheus operator's."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    spec = {
        "group": "monitoring.coreos.com",
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": f"{kind.lower()}s"},
        "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
    }
    return {"metadata": {"name": f"{kind.lower()}s.monitoring.coreos.com"}, "spec": spec}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with control_plane(tmp_path_factory.mktemp("kubernetes")) as cluster:
        for kind in ("ServiceMonitor", "PrometheusRule"):
            cluster.call("POST", "/apis/apiextensions.k8s.io/v1/customresourcedefinitions", stand_in(kind))
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        cluster.call("POST", "/api/v1/namespaces", {"metadata": {"name": "ops", "labels": labels}})
        yield cluster


@pytest.fixture(scope="module")
def helm(cluster):
    return Helm(cluster.folder, cluster.admin_config)


def owned(cluster, release):
    found = cluster.kubectl("get", KINDS, "-A", "-o", "json", "-l", f"app.kubernetes.io/instance={release}")
    return {(one["kind"], one["metadata"]["name"]): one for one in json.loads(found)["items"]}


def test_two_releases_are_installed_upgraded_and_removed_and_the_store_stays(cluster, helm):
    long = "a-name.as-long-as-helm-allows-".ljust(53, "x")
    helm("install", long, CHART, "-n", "ops", values=EVERYTHING | {"jobs": EVERYTHING["jobs"] | {"mode": "cron"}})
    assert "No source is configured" in helm("install", "east", CHART, "-n", "ops")
    other, before = owned(cluster, long), owned(cluster, "east")
    assert len({kind for kind, _ in other}) == len(KINDS.split(","))

    helm("upgrade", "east", CHART, "-n", "ops", values={"config": {"prometheus": {"url": "http://prometheus:9090"}}})
    after = owned(cluster, "east")
    assert helm.settings(after["ConfigMap", "hearank-east-config"]).has_sources
    for key in (("Deployment", "hearank-east"), ("Deployment", "hearank-east-jobs")):
        assert after[key]["spec"]["template"] != before[key]["spec"]["template"]  # which restarts its pods

    for (kind, name), one in (after | other).items():
        if kind in ("Deployment", "CronJob"):  # only a pod is held to the namespace's `restricted` standard
            pod = one["spec"].get("jobTemplate", one)["spec"]["template"]
            pod = {"metadata": {"name": name}, "spec": {"serviceAccountName": "hearank-east"} | pod["spec"]}
            cluster.call("POST", "/api/v1/namespaces/ops/pods?dryRun=All", pod)

    claim = "PersistentVolumeClaim", "hearank-east-store"
    helm("uninstall", "east", "-n", "ops")
    assert owned(cluster, "east").keys() == {claim}
    assert owned(cluster, long).keys() == other.keys()
    helm("install", "east", CHART, "-n", "ops")
    assert owned(cluster, "east")[claim]["metadata"]["uid"] == before[claim]["metadata"]["uid"]


def test_its_account_marks_nodes_cannot_cordon_and_is_removed_without_a_trace(cluster, helm, hearank, store):
    def marks():
        return {
            name: (node["metadata"].get("labels"), node["metadata"].get("annotations"), node["spec"])
            for name, node in cluster.nodes().items()
        }

    def cordon():
        headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/merge-patch+json"}
        return cluster.api.patch("/api/v1/nodes/a?dryRun=All", json={"spec": {"unschedulable": True}}, headers=headers)

    for name in "ab":
        cluster.add_node(name)
    save_list(store, make_list({"a": 0.5, "b": 0.1}))
    unmarked = marks()
    helm("install", "west", CHART, "-n", "ops", values={"storage": {"existingClaim": "theirs"}})
    token = cluster.service_account_token("ops", "hearank-west")
    sync = "sync", "kubernetes", "--kubeconfig", cluster.kubeconfig("west", token), "--apply"
    hearank(*sync, status=1)
    assert marks() == unmarked

    helm("upgrade", "west", CHART, "-n", "ops", "--reuse-values", "--set", "nodeSync=manual")
    wait_for(lambda: "hearank may not cordon" in cordon().text)
    hearank(*sync, "--taint")
    labels, _, spec = marks()["a"]
    assert (labels["hearank/tier"], spec["taints"][0]["key"]) == ("risky", "hearank/risky")
    hearank(*sync, "--undo")
    assert marks() == unmarked

    hearank(*sync, "--taint")
    helm("uninstall", "west", "-n", "ops")
    assert (owned(cluster, "west"), marks()["a"][2]) == ({}, spec)
    for by_hand in re.findall(r"^ +kubectl (\w+ nodes .*)", MANUAL.read_text(), re.MULTILINE):
        cluster.kubectl(*by_hand.split())
    assert marks() == unmarked


def test_it_takes_over_a_store_that_is_there(cluster, helm):
    cluster.kubectl("create", "namespace", "hearank")
    spec = {"accessModes": ["ReadWriteMany"], "resources": {"requests": {"storage": "1Gi"}}}
    theirs = {"metadata": {"name": "hearank-store"}, "spec": spec}
    cluster.call("POST", "/api/v1/namespaces/hearank/persistentvolumeclaims", theirs)
    helm("install", "hearank", CHART, "-n", "hearank", values={"storage": {"existingClaim": "hearank-store"}})
    pod = cluster.call("GET", "/apis/apps/v1/namespaces/hearank/deployments/hearank-jobs")["spec"]["template"]["spec"]
    (claim,) = cluster.call("GET", "/api/v1/namespaces/hearank/persistentvolumeclaims")["items"]
    assert pod["volumes"][0]["persistentVolumeClaim"]["claimName"] == claim["metadata"]["name"]
