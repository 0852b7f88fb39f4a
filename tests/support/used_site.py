"""A made-up site whose names and record are awkward for the page, and a stand-in for its server."""

from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Thread

import polars as pl
from fastapi.testclient import TestClient

from hearank import Workspace
from hearank.core import DAY, HOUR
from hearank.history.incidents.merging import merge_incidents
from hearank.history.loading import load_history
from hearank.queries.report import report_page
from hearank.settings import Settings
from hearank.store import evidence, lists
from tests.support.cards import card
from tests.support.events import event, events
from tests.support.lists import make_list
from tests.support.track_record import TODAY, ago

HOSTS = [f"node{number}" for number in range(1, 48)] + ["gpu-0040"]  # riskiest first
RACKS = {name: HOSTS[8 * at : 8 * at + 8] for at, name in enumerate(["r1", "R1", "r13", "r14", "r15", "r16"])}
MODELS = {"NVIDIA A100-SXM4-80GB": HOSTS[:5], "NVIDIA H100 80GB HBM3": HOSTS[5:]}
WORN, BESIDE_IT = card("h1", 3), card("h1", 4)  # in node1
LATE, DOWN, SILENT = "node20", "node8", ["node10", "node26"]


def used_pages(store):
    """The served page, and the same after one more failure of node1."""
    fleet, settings = Workspace(store.path), Settings()
    groups = {"rack": RACKS, "model": MODELS}
    metadata = {field: {host: name for name in of for host in of[name]} for field, of in groups.items()}
    fleet.import_hosts(pl.DataFrame({"host": HOSTS} | {field: list(of.values()) for field, of in metadata.items()}))
    fleet.import_gpus(pl.DataFrame({"gpu": [WORN, BESIDE_IT], "host": "node1", "slot": [3, 4]}))

    def record(*rows):
        evidence.add_import(store, "made up", events=events(*(event() | row for row in rows)))

    record(
        *({"host": "node1", "start": ago(3 * step), "xid": 48, "gpu": "3"} for step in range(1, 28)),
        *({"host": "node1", "start": ago(100), "xid": 74, "gpu": gpu} for gpu in "34"),
        {"host": "node1", "start": ago(2), "source": "prometheus", "signal": "row_remap_pending", "gpu": WORN},
        {"host": LATE, "start": ago(187), "xid": 48, "gpu": "0"},
        *({"host": host, "start": ago(days, 5), "xid": 79} for host in RACKS["r15"] for days in (10, 20, 40)),
    )
    history = load_history(store, settings)
    chances = {host: 0.4 / (place + 1) for place, host in enumerate(HOSTS) if host != DOWN}
    risks = make_list(
        chances, as_of=TODAY, metadata=metadata, down=[DOWN], silent=SILENT, slow=["node30"], position=history.position
    )
    own = merge_incidents(history.failures).group_by("host").agg(incidents=pl.len(), last_failure=pl.max("start"))
    hosts = risks.hosts.update(own.cast({"incidents": pl.Int64}), on="host")
    lost = pl.col("host") == "gpu-0040"  # as silent as the others, but for longer
    hosts = hosts.with_columns(
        status=pl.when(lost).then(pl.lit("silent")).otherwise("status"),
        status_since=pl.when(lost).then(ago(1)).otherwise("status_since"),
    )
    lists.save_list(store, risks := replace(risks, hosts=hosts))
    for host, gpu in ((LATE, "6"), ("node1", "4")):
        record({"host": host, "start": TODAY - 5 * HOUR, "xid": 79, "gpu": gpu})
        yield report_page(store, settings, risks, follow_every=DAY)


@contextmanager
def stand_in(page, app=None):
    """A server on loopback that gives its `page` with its `status`, once it is `awake`. The `app` gives the answers."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.awake.wait()
            answer = TestClient(app).get(self.path) if app and self.path.startswith("/answers/") else None
            self.send_response(answer.status_code if answer and server.status == 200 else server.status)
            self.send_header("Content-Type", "text/html")
            self.send_header("Location", "/sign-on")
            self.end_headers()
            self.wfile.write(answer.content if answer else server.page.encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.page, server.status, server.awake = page, 200, Event()
        server.url = f"http://127.0.0.1:{server.server_port}/"
        server.awake.set()
        Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield server
        finally:
            server.awake.set()
            server.shutdown()
