"""A reply that never ends, though a byte of it always comes in time."""

from contextlib import contextmanager
from threading import Event

import pytest

from hearank.schedulers.kubernetes import api
from tests.released.stand_ins import write_kubeconfig
from tests.support.gateway import Exchange, gateway

STARTS = {"headers": b"HTTP/1.1 200 OK\r\nX-Slow: ", "body": b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n"}


@contextmanager
def trickling(part):
    over = Event()

    def respond(exchange):
        exchange.wfile.write(STARTS[part])
        while not over.wait(0.02):
            exchange.wfile.write(b" ")

    with gateway(respond=respond) as server:
        try:
            yield server.url
        finally:
            over.set()


@pytest.mark.parametrize("part", STARTS)
def test_prometheus(site, part):
    site.configure('prometheus = {timeout = "200ms", retries = 0}')
    with trickling(part) as url:
        assert "did not answer within 0.2 s" in site("ingest", "--url", url, status=1).stderr


def test_the_webhook(site, monkeypatch):
    monkeypatch.setattr(Exchange, "do_POST", Exchange.do_GET, raising=False)
    with trickling("headers") as url:
        site.configure(f'report.webhook = {{url = "{url}", timeout = "200ms"}}')
        assert "no answer within 0.2 s" in site.night(100, status=1)


@pytest.mark.parametrize("part", STARTS)
def test_kubernetes(site, monkeypatch, tmp_path, part):
    monkeypatch.setattr(api, "_TIMEOUT_SECONDS", 0.2)
    with trickling(part) as url:
        kubeconfig = write_kubeconfig(tmp_path, url)
        refused = site("sync", "kubernetes", "--undo", "--kubeconfig", kubeconfig, status=1)
    assert "no whole reply came within 0.2 s" in refused.stderr
