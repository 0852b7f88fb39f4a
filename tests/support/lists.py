"""Made-up risk lists, for tests of what reads them."""

from datetime import timedelta

import polars as pl

from hearank.core import Diagnostic, Subject
from hearank.core.times import now
from hearank.domain.records import METADATA_PREFIX
from hearank.domain.risk_list import LISTED_HOSTS, RiskList


def make_list(
    probabilities,
    *,
    as_of=None,
    down=(),
    silent=(),
    slow=(),
    unobserved=(),
    probation=(),
    metadata=None,
    notes=(),
    **header,
):
    """`probabilities` maps hosts to risks, and `metadata` maps each field to a mapping from hosts to values.

    The hosts that are `down` have no risk. Those that are `silent`, `slow` or `unobserved` are among those with one.
    """
    as_of = as_of or now()
    order = sorted(probabilities, key=lambda host: (-probabilities[host], host))
    rows = [{"host": host, "rank": i + 1, "probability": probabilities[host]} for i, host in enumerate(order)]
    rows = [row | {"probation_until": as_of + timedelta(days=1)} if row["host"] in probation else row for row in rows]
    rows += [{"host": host, "down_since": as_of - timedelta(hours=3)} for host in down]
    lost = {"unobserved_since": as_of - timedelta(hours=7), "unobserved_source": "east"}
    statuses = (
        dict.fromkeys(unobserved, _status("unobserved", lost["unobserved_since"], "no data from east") | lost)
        | dict.fromkeys(
            slow, _status("slow", as_of - timedelta(hours=1), "GPU 5 is held back by heat") | {"speed": 0.5}
        )
        | dict.fromkeys(silent, _status("silent", as_of - timedelta(minutes=16), "no samples"))
        | dict.fromkeys(down, _status("down", as_of - timedelta(hours=3), "made up"))
    )
    usual = {"reason": "made up", "gpus": 8, "incidents": 0, "status": "up"}
    hosts = pl.DataFrame([usual | row | statuses.get(row["host"], {}) for row in rows], schema=LISTED_HOSTS)
    hosts = hosts.with_columns(
        pl.Series(METADATA_PREFIX + name, [values.get(host) for host in hosts["host"]], pl.String)
        for name, values in (metadata or {}).items()
    )
    defaults = {"expires": as_of + timedelta(hours=36), "created": as_of, "model": "made-up", "horizon_days": 7}
    defaults["diagnostics"] = tuple(Diagnostic("list.doubtful", "warning", Subject("list"), note) for note in notes)
    return RiskList(as_of=as_of, hosts=hosts, **defaults | header)


def _status(status, since, cause):
    return {"status": status, "status_since": since, "status_cause": cause}
