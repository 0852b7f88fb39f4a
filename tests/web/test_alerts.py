"""The webhook that prompts a refresh."""

import subprocess

import pytest

from hearank.settings.operations import RefreshSettings
from hearank.store.prompts import last_prompt
from tests.support.daemons import daemon, wait_for
from tests.support.needs import ROOT, free_port, program
from tests.support.serving import serving

SIGNED = {"Authorization": "Bearer secret"}


def prompted(store):
    return last_prompt(store, RefreshSettings()) is not None


@pytest.mark.parametrize(
    ("token", "headers", "body", "status"),
    [
        (None, SIGNED, b'{"status": "firing"}', 403),
        ("secret", {}, b'{"status": "firing"}', 401),
        ("secret", SIGNED, b'{"alerts": []}', 422),
        ("secret", SIGNED, b" " * (4 * 2**20 + 1), 413),
        ("secret", SIGNED, b'{"status": "resolved"}', 200),
    ],
    ids=["no token set", "no token sent", "no status", "too large", "resolved"],
)
def test_only_a_firing_alert_with_the_token_prompts(client_for, store, token, headers, body, status):
    assert client_for(token=token).post("/v1/alerts", content=body, headers=headers).status_code == status
    assert not prompted(store)


def test_a_prompt_needs_no_list_and_says_so_if_it_cannot_be_made(client_for, store):
    client = client_for(token="secret")
    (store.path / "prompts").touch()
    refused = client.post("/v1/alerts", json={"status": "firing"}, headers=SIGNED)
    assert (refused.status_code, "refresh.prompt_file" in refused.text) == (503, True)
    (store.path / "prompts").unlink()
    assert client.post("/v1/alerts", json={"status": "firing"}, headers=SIGNED).json() == {"prompted": True}
    assert prompted(store)


@pytest.mark.long
def test_a_real_alertmanager_prompts_through_the_shipped_receiver(store, tmp_path):
    (tmp_path / "hearank-token").write_text("secret\n")
    address, path = f"127.0.0.1:{free_port()}", tmp_path / "alertmanager.yaml"
    options = f"--config.file={path}", f"--storage.path={tmp_path}/data", f"--web.listen-address={address}"
    command = program("prometheus-alertmanager"), *options, "--cluster.listen-address="
    with serving(store.path, tmp_path, 'serve.token_file = "hearank-token"') as port:
        path.write_text((ROOT / "pipelines/monitoring/alertmanager.yaml").read_text().replace(":8080", f":{port}"))
        with daemon(tmp_path / "alertmanager.log", *command):
            raising = [program("amtool"), f"--alertmanager.url=http://{address}", "alert", "add", "GpuXidError"]
            wait_for(lambda: subprocess.run(raising, capture_output=True).returncode == 0)
            wait_for(lambda: prompted(store))
