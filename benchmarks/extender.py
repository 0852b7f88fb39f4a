"""The extender over real HTTP on loopback, with a made-up list of 10,000 hosts."""

import http.client
import multiprocessing
import socket
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import msgspec
import numpy as np
from fastapi import Request, Response

from benchmarks.measure import Figure
from hearank.core.times import now
from hearank.schedulers.kubernetes.extender import ExtenderArgs
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.lists import save_list
from hearank.web.app import create_app, run_app
from hearank.web.bodies import read_body
from tests.support.daemons import wait_for
from tests.support.lists import make_list
from tests.support.needs import free_port

HOSTS, CANDIDATES, REQUESTS, SWAPS = 10_000, 5_000, 2_000, 10
NAMES = [f"gpu-node-{number:05}" for number in range(HOSTS)]
PRIORITIZE, ECHO = "/kubernetes/prioritize", "/echo"


def run() -> Iterator[Figure]:
    random = np.random.default_rng(0)
    candidates = random.permutation(NAMES)[:CANDIDATES].tolist()
    body = msgspec.json.encode({"Pod": {"spec": {"priority": 1000}}, "Nodes": None, "NodeNames": candidates})
    lists = [
        make_list(dict(zip(NAMES, random.beta(0.5, 20, HOSTS), strict=True)), as_of=now() - timedelta(minutes=age))
        for age in range(SWAPS, -1, -1)
    ]
    with tempfile.TemporaryDirectory() as folder:
        store, port = Store.open(folder, create=True), free_port()
        save_list(store, lists[0])
        server = multiprocessing.get_context("spawn").Process(target=_serve, args=(store.path, port))
        server.start()
        try:
            wait_for(lambda: socket.create_connection(("127.0.0.1", port)).close() or True, ignoring=ConnectionError)
            with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
                yield from _latency(connection, body)
                yield _swapping(connection, body, store, lists[1:])
        finally:
            server.kill()
            server.join()


def _serve(path: Path, port: int) -> None:
    settings = Settings.model_validate({"serve": {"port": port}})
    app = create_app(path, settings)

    @app.post(ECHO)
    async def echo(request: Request) -> Response:
        args = await read_body(request, ExtenderArgs, settings.serve.max_body_mib)
        return Response(msgspec.json.encode(args.node_names), media_type="application/json")

    run_app(app, settings.serve)


def _call(connection: http.client.HTTPConnection, path: str, body: bytes) -> tuple[float, http.client.HTTPResponse]:
    started = time.perf_counter()
    connection.request("POST", path, body)
    reply = connection.getresponse()
    reply.read()
    return (time.perf_counter() - started) * 1000, reply


def _latency(connection, body) -> Iterator[Figure]:
    # Taken in turns, so that both routes meet the same noise.
    calls = [_call(connection, path, body) for _ in range(REQUESTS) for path in (PRIORITIZE, ECHO)]
    assert all(reply.status == 200 for _, reply in calls)
    milliseconds = np.reshape([taken for taken, _ in calls], (REQUESTS, 2))
    for name, percentile in (("median", 50), ("p99", 99)):
        ours, echo = np.percentile(milliseconds, percentile, axis=0)
        yield Figure(
            f"Extender: prioritize {CANDIDATES:,} names, {name}",
            f"{ours:.2f} ms ({ours / echo:.1f}x)",
            f"{echo:.2f} ms to parse and echo them",
            "under 10 ms",
            ours < 10,
        )


def _swapping(connection, body, store, lists) -> Figure:
    calls = [_call(connection, PRIORITIZE, body)]
    for risks in lists:
        save_list(store, risks)
        deadline = time.monotonic() + 60
        while calls[-1][1].getheader("X-Hearank-As-Of") != risks.header()["as_of"]:
            assert time.monotonic() < deadline, "The new list was never served"
            calls.append(_call(connection, PRIORITIZE, body))
    failed = sum(reply.status != 200 for _, reply in calls)
    p99 = np.percentile([taken for taken, _ in calls], 99)
    measured = f"{failed} of {len(calls):,} requests failed, p99 {p99:.1f} ms"
    return Figure(f"Extender: {len(lists)} lists swapped under load", measured, "", "none fails", not failed)
