from dataclasses import replace
from datetime import timedelta

import pytest

from hearank import Workspace
from hearank.core.times import DAY, format_time, now
from hearank.store.lists import list_path, save_list
from hearank.web import context
from tests.support.lists import make_list

RISKS = {f"gpu{number:02}": number / 100 for number in range(1, 31)}
RACKS = {"rack": {host: f"r{number % 3}" for number, host in enumerate(RISKS)}}
FLEET = {"pools": {"first": {"rack": ["r0"]}}, "aliases": {"ip-7": "gpu07"}}
YESTERDAY = make_list(RISKS, as_of=now() - DAY, down=["a/b <i>"], metadata=RACKS)


@pytest.fixture
def client(client_for):
    return client_for(YESTERDAY, fleet=FLEET)


def names(reply):
    return [host["host"] for host in reply.json()["hosts"]]


def test_top_and_scores(client):
    top = client.get("/v1/top")
    assert (names(top), top.json()["stale"]) == (["gpu30", "gpu29"], False)
    assert top.json()["as_of"] == top.headers["X-Hearank-As-Of"] == format_time(YESTERDAY.as_of)
    assert names(client.get("/v1/top?percent=20&pool=first")) == ["gpu28", "gpu25"]
    assert names(client.get("/v1/scores?offset=29&limit=5")) == ["gpu01", "a/b <i>"]


@pytest.mark.parametrize("query", ["where=rack", "where=rack=r9", "where=row=1", "where=rack=r1&pool=first", "count=0"])
def test_a_filter_that_is_wrong_or_leaves_no_host_is_refused(client, query):
    assert client.get(f"/v1/top?{query}").status_code == 422


def test_one_host(client, hearank):
    assert client.get("/v1/hosts/ip-7").json()["probability"] == 0.07
    assert client.get("/v1/hosts/a/b <i>").json()["probability"] is None
    assert client.get("/v1/hosts/nobody").status_code == 404
    hearank("sync", "pin", "gpu07", "--reason", "ticket 7", "--for", "1d")
    client.refresh()
    assert client.get("/v1/hosts/GPU07.example.org").json()["override"]["reason"] == "ticket 7"


def test_placement(client):
    placed = client.post("/v1/placement", json={"gpus": 16, "candidates": ["gpu09", "gpu04", "gpu20"]}).json()
    assert (sorted(placed["hosts"]), placed["stale"]) == (["gpu04", "gpu09"], False)
    assert client.post("/v1/placement", json={"gpus": 16, "max_racks": 1}).json()["racks"] == ["r0"]
    for job in ({"gpus": 10_000}, {"gpus": 0}, {"gpus": 8, "pol": "first"}):
        assert client.post("/v1/placement", json=job).status_code == 422


def test_a_job_is_told_its_model_or_to_mix_alike_on_the_route_the_command_and_in_python(client, hearank, store):
    models = {"a1": "A100", "a2": "A100", "h1": "H100", "h2": "H100"}
    risks = {"a1": 0.01, "h1": 0.02, "a2": 0.03, "h2": 0.04}
    save_list(store, make_list(risks, metadata={"gpu_model": models}))
    client.refresh()
    for flags, wishes, hosts in (
        ([], {}, ["a1", "a2"]),
        (["--where", "gpu_model=H100"], {"where": {"gpu_model": "H100"}}, ["h1", "h2"]),
        (["--mixed"], {"mixed": True}, ["a1", "h1"]),
    ):
        assert client.post("/v1/placement", json={"gpus": 16} | wishes).json()["hosts"] == hosts
        assert hearank("place", "--gpus", 16, *flags, "--format", "csv").stdout.split()[1:] == hosts
        assert Workspace(store.path).place(16, **wishes).hosts == hosts
    assert "Did you mean 'H100'" in client.post("/v1/placement", json={"gpus": 8, "where": {"gpu_model": "H10"}}).text


def test_placement_follows_pins_and_a_new_topology(client, hearank):
    def placed():
        client.refresh()
        return sorted(client.post("/v1/placement", json={"gpus": 16}).json()["hosts"])

    assert placed() == ["gpu01", "gpu02"]
    hearank("sync", "pin", "gpu01", "--reason", "fan", "--for", "1d")
    assert placed() == ["gpu02", "gpu03"]
    hearank("import", "topology", "-", stdin="BlockName=a Nodes=gpu[02,20]\nBlockName=b Nodes=gpu[05-06]")
    assert placed() == ["gpu05", "gpu06"]


@pytest.mark.parametrize("query", ["percent=0", "percent=nan", "percent=many", "pool=frist"])
def test_a_bad_query_is_named(client, query):
    reply = client.get(f"/v1/top?{query}")
    assert reply.status_code == 422
    assert query.partition("=")[0] in reply.json()["detail"]


def test_the_etag_follows_content_and_staleness(client, store, monkeypatch):
    def status(etag):
        return client.get("/v1/top", headers={"If-None-Match": f'"other", W/{etag}'}).status_code

    first = client.get("/v1/top").headers["ETag"]
    assert status(first) == 304
    save_list(store, replace(YESTERDAY, hosts=YESTERDAY.hosts.head(5)))
    client.refresh()
    assert status(first) == 200
    second = client.get("/v1/top").headers["ETag"]
    monkeypatch.setattr(context, "now", lambda: YESTERDAY.expires)
    assert status(second) == 200
    assert client.get("/v1/top").json()["stale"] is client.get("/readyz").json()["stale"] is True


def test_it_is_alive_but_not_ready_until_there_is_a_list(client_for, store):
    client = client_for()
    statuses = [client.get(path).status_code for path in ("/healthz", "/metrics", "/readyz", "/v1/top")]
    assert statuses == [200, 200, 503, 503]
    save_list(store, YESTERDAY)
    client.refresh()
    assert client.get("/readyz").status_code == 200


@pytest.mark.parametrize("offset", [timedelta(0), DAY], ids=["overwritten", "newer"])
@pytest.mark.parametrize("damage", ["bytes", "columns"])
def test_a_broken_list_leaves_the_old_in_service(client, store, offset, damage):
    save_list(store, make_list({"ancient": 0.1}, as_of=YESTERDAY.as_of - DAY))
    new = make_list({"new": 0.1}, as_of=YESTERDAY.as_of + offset)
    if damage == "bytes":
        list_path(store, new.as_of).write_bytes(b"PAR1 and no more")
    else:
        save_list(store, replace(new, hosts=new.hosts.drop("probability")))
    client.refresh()
    assert names(client.get("/v1/top")) == ["gpu30", "gpu29"]
    assert "hearank_list_load_failing 1.0" in client.get("/metrics").text
    save_list(store, new)
    client.refresh()
    assert names(client.get("/v1/top")) == ["new"]
    assert "hearank_list_load_failing 0.0" in client.get("/metrics").text


def test_a_list_that_takes_a_deleted_ones_name_is_served_under_another_etag(client, store):
    before = client.get("/v1/top").headers["ETag"]
    list_path(store, YESTERDAY.as_of).unlink()
    save_list(store, replace(YESTERDAY, hosts=make_list({"new": 0.1}).hosts))
    client.refresh()
    reply = client.get("/v1/top")
    assert (names(reply), reply.headers["ETag"] != before) == (["new"], True)


def test_a_damaged_database_does_not_stop_new_lists(client, store):
    (store.path / "hearank.db").write_bytes(b"not a database" * 100)
    save_list(store, make_list({"new": 0.1}))
    client.refresh()
    assert names(client.get("/v1/top")) == ["new"]


@pytest.mark.parametrize("down", [[], ["only"]])
def test_a_list_with_nothing_ranked_is_served(client_for, down):
    assert names(client_for(make_list({}, down=down)).get("/v1/scores")) == down


def test_an_inventorys_address_names_its_host_wherever_a_list_is_read(client_for, hearank):
    client = client_for(make_list(RISKS, metadata={"ip_address": {"gpu30": "10.0.0.30/24", "gpu01": "10.0.0.1/24"}}))
    addresses = ["10.0.0.30", "10.0.0.1"]
    assert client.get("/v1/hosts/10.0.0.30:9400").json()["host"] == "gpu30"
    assert client.post("/v1/placement", json={"gpus": 8, "candidates": addresses}).json()["hosts"] == ["gpu01"]
    request = {"Pod": {"spec": {"priority": 10**6}}, "NodeNames": addresses}
    risky, safe = client.post("/kubernetes/prioritize", json=request).json()
    assert risky["Score"] < safe["Score"]
    assert "gpu30" in hearank("sync", "pin", "10.0.0.30", "--reason", "fan", "--for", "1d").stdout
    assert "gpu30" in hearank("sync", "clear", "10.0.0.30").stdout


def test_every_route_takes_a_horizon(client):
    fortnight = 1 - 0.7**2
    for route in ("/v1/top", "/v1/scores"):
        reply = client.get(route, params={"horizon": "2w"}).json()
        assert (reply["horizon_days"], reply["hosts"][0]["probability"]) == (14, pytest.approx(fortnight))
    assert client.get("/v1/hosts/gpu30?horizon=14d").json()["probability"] == pytest.approx(fortnight)
    job = {"gpus": 8, "candidates": ["gpu30"], "horizon": "14d"}
    assert client.post("/v1/placement", json=job).json()["chance_of_stop"] == pytest.approx(fortnight)
    assert [client.get(f"/v1/top?horizon={wrong}").status_code for wrong in ("6", "0s", "")] == [422] * 3
