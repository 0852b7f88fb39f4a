"""A real etcd, kube-apiserver and kube-scheduler on loopback. Nodes are only records, so pods bind but never start."""

import json
import secrets
import ssl
import subprocess
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx2

from tests.support.daemons import daemon, wait_for
from tests.support.needs import free_port, program

PODS = "/api/v1/namespaces/default/pods"


@dataclass
class Kubernetes:
    folder: Path
    api: httpx2.Client
    admin_config: Path

    def kubectl(self, *args):
        options = "--kubeconfig", self.admin_config, "--cache-dir", self.folder / "cache"
        done = subprocess.run([program("kubectl"), *options, *args], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def call(self, method, path, body=None):
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        reply = self.api.request(method, path, json=body, headers={"Content-Type": kind})
        assert reply.is_success, reply.text
        return reply.json()

    def service_account_token(self, namespace, name):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return self.call("POST", path, {"spec": {}})["status"]["token"]

    def add_node(self, name, gpus=8):
        resources = {"cpu": "64", "memory": "512Gi", "pods": "110"} | ({"nvidia.com/gpu": str(gpus)} if gpus else {})
        status = {"capacity": resources, "allocatable": resources, "conditions": [{"type": "Ready", "status": "True"}]}
        self.call("POST", "/api/v1/nodes", {"metadata": {"name": name, "labels": {"site": "own"}}, "status": status})
        self.patch_node(name, {"spec": {"taints": None}})  # every new node is tainted as not ready

    def patch_node(self, name, patch):
        self.call("PATCH", f"/api/v1/nodes/{name}", patch)

    def nodes(self):
        return {node["metadata"]["name"]: node for node in self.call("GET", "/api/v1/nodes")["items"]}

    def place(self, pod):
        """The node that the scheduler binds a pod to. The pod is then deleted."""
        name = self.call("POST", PODS, {**pod, "metadata": {**pod["metadata"], "name": secrets.token_hex(6)}})
        path = f"{PODS}/{name['metadata']['name']}"
        try:
            return wait_for(lambda: self.call("GET", path)["spec"].get("nodeName"))
        finally:
            self.call("DELETE", f"{path}?gracePeriodSeconds=0")

    @contextmanager
    def scheduler(self, config):
        local = {"clientConnection": {"kubeconfig": str(self.admin_config)}, "leaderElection": {"leaderElect": False}}
        path = self.folder / "scheduler.json"
        path.write_text(json.dumps(config | local))
        with daemon(self.folder / "scheduler.log", program("kube-scheduler"), "--config", path, "--secure-port=0"):
            yield

    def kubeconfig(self, name, token):
        cluster = {"server": str(self.api.base_url), "certificate-authority": str(self.folder / "apiserver.crt")}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "current-context": "test",
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return path


@contextmanager
def control_plane(folder):
    token, port = secrets.token_hex(16), free_port()
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    subprocess.run([program("openssl"), "genrsa", "-out", folder / "sa.key", "2048"], check=True, capture_output=True)
    programs = {
        "etcd": f"--data-dir=etcd --listen-client-urls={etcd} --advertise-client-urls={etcd} --listen-peer-urls={peer}",
        "kube-apiserver": f"""--etcd-servers={etcd} --bind-address=127.0.0.1 --advertise-address=127.0.0.1
            --secure-port={port} --endpoint-reconciler-type=none --cert-dir=. --token-auth-file=tokens.csv
            --authorization-mode=RBAC --service-cluster-ip-range=10.0.0.0/24 --service-account-key-file=sa.key
            --service-account-signing-key-file=sa.key --service-account-issuer=https://127.0.0.1""",
    }
    with ExitStack() as stack:
        for name, options in programs.items():
            stack.enter_context(daemon(folder / f"{name}.log", program(name), *options.split(), cwd=folder))
        wait_for((folder / "apiserver.key").exists)
        api = httpx2.Client(
            base_url=f"https://127.0.0.1:{port}",
            headers={"Authorization": f"Bearer {token}"},
            verify=ssl.create_default_context(cafile=folder / "apiserver.crt"),
            timeout=60,
            trust_env=False,
        )
        cluster = Kubernetes(folder, stack.enter_context(api), folder / "admin.kubeconfig")
        cluster.kubeconfig("admin", token)
        wait_for(lambda: api.get("/readyz").is_success, ignoring=httpx2.TransportError)
        accounts = "/api/v1/namespaces/default/serviceaccounts"
        wait_for(lambda: api.post(accounts, json={"metadata": {"name": "default"}}).is_success)
        yield cluster
