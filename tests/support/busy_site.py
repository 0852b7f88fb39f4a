"""A made-up site with something in every view: cards, swaps, tickets, an outage, pins, jobs and a network."""

from dataclasses import replace

import polars as pl

from hearank import Workspace
from hearank.core import DAY, now
from hearank.domain.tiers import Override, Tier
from hearank.edits.corrections import dismiss_incident
from hearank.settings import Settings
from hearank.store import Store, audit, lists, overrides
from tests.support.lists import make_list
from tests.support.track_record import FORMULA, TAG, TODAY, ago

PLAIN = [f"n{number:03}.dc.example" for number in range(90, 126)]
LONG = [f"ip-10-128-64-17.us-west-2.compute.internal.training-cluster-east-{end}" for end in ("a1", "b1")]
HOSTS = [PLAIN[0], TAG, FORMULA, *LONG, *PLAIN[1:]]  # riskiest first
DARK_RACK = HOSTS[30:]  # r3
BAD_CARD, ODD_CARD = "GPU-0000000a-0000-4000-8000-000000000000", "<b>&card"
METADATA = {
    "rack": {host: TAG if host in (TAG, FORMULA) else f"r{at // 10}" for at, host in enumerate(HOSTS)},
    "model": {host: "NVIDIA H100" if at % 2 else "A100" for at, host in enumerate(HOSTS)},
}
CONFIG = f'[control]\npercent = 50\nsince = {ago(60).date()}\nlevel = "host"\n'


def add_busy_site(store: Store):
    fleet, first = Workspace(store.path), HOSTS[0]
    fleet.import_hosts(pl.DataFrame({"host": HOSTS} | {name: list(of.values()) for name, of in METADATA.items()}))
    (conf := store.path / "topology.conf").write_text(
        "SwitchName=s0 Nodes=n[090-107]\nSwitchName=s1 Nodes=n[108-125]\nSwitchName=top Switches=s[0-1]"
    )
    fleet.import_topology(conf)
    installations = [
        (BAD_CARD, HOSTS[5], 0, ago(90), ago(30)),
        ("GPU-0000000b-0000-4000-8000-000000000000", first, 3, ago(90), ago(30)),
        (BAD_CARD, first, 3, ago(30), None),
        (ODD_CARD, TAG, 0, ago(90), None),
    ]
    fleet.import_gpus(
        pl.DataFrame(installations, ["gpu", "host", "slot", "in_service_from", "in_service_until"], orient="row")
    )

    def failure(host, days, **more):
        return {"host": host, "start": ago(days, 6), "end": ago(days, 8), "xid": 48} | more

    failures = [failure(HOSTS[5], 40, gpu="0"), *(failure(first, days, gpu="3") for days in (26, 22, 12, 9))]
    failures += [
        failure(first, 5, id="INC-4211", xid=None, category="fan", detail=TAG),
        failure(first, 4),
        failure(HOSTS[30], 10),
    ]
    failures += [failure(TAG, 1, gpu="0", xid=79, end=None), *(failure(host, 50) for host in HOSTS[:24])]
    rows = pl.DataFrame(failures)
    fleet.import_failures(
        rows.filter(pl.col("start") < ago(20)), covers_from=ago(60), covers_until=ago(20), simulated=True
    )
    fleet.import_failures(rows.filter(pl.col("start") > ago(20)), covers_from=ago(16), covers_until=now())
    # The fair test compares within a week. These start on one day, and so in one week whatever today is.
    jobs = [(1, "n[090-091]", ago(13), ago(12, 6), "NODE_FAIL"), (2, "n[100-120]", ago(13), ago(12), "COMPLETED")]
    fleet.import_jobs(pl.DataFrame(jobs, ["job", "hosts", "start", "end", "state"], orient="row"))
    for days in (28, 14, 1):
        add_busy_list(store, ago(days), HOSTS[::-1] if days == 1 else HOSTS)
    risks = add_busy_list(store, TODAY, silent=[*DARK_RACK, LONG[0]], unobserved=[HOSTS[15]])
    dismiss_incident(store, Settings(), first, ago(4, 6), f"a drill {TAG}")
    pin = Override(first, Tier.RISKY, TAG, "operator", now() + 7 * DAY)
    overrides.add_overrides(store, [pin], audit.Entry(ago(2), "operator", "pin", TAG))
    return risks


def add_busy_list(store, as_of, order=HOSTS, **statuses):
    risks = {host: 0.4 / (place + 1) for place, host in enumerate(order)}
    made = make_list(risks, as_of=as_of, metadata=METADATA, simulated=True, **statuses)
    made = replace(made, hosts=made.hosts.with_columns(incidents=6 * (pl.col("host") == HOSTS[0]).cast(pl.Int64)))
    lists.save_list(store, made)
    return made
