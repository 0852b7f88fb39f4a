"""A store as two years of hourly ingests leave it, written by the release, so that every version can open it."""

import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from hearank.core import DAY, HOUR
from hearank.domain.monitoring import CHANGES, SIGHTINGS
from hearank.simulation.fleet import GPUS, Scenario, simulate

RELEASE = "317b0c9"
_DROPPED = ("orjson", "stringzilla")  # libraries that it needs, and today's package does not
SOURCE = "made up"
END = datetime(2026, 1, 1, tzinfo=UTC)
DAYS = 730
_SILENCES, _SILENCE = 9, 3 * HOUR  # of each host in those days
_SWAPPED = 0.02  # of failures, which makes about one host in 20

_WRITE = """
import sys
from datetime import datetime
import polars as pl
from hearank.core.monitoring import GAPS, HEALTH_SCORES, STORED_TELEMETRY, Batch
from hearank.store import Store, monitoring

store, source, changes, sightings, *span = sys.argv[1:]
rest = (shape.to_frame() for shape in (GAPS, STORED_TELEMETRY, HEALTH_SCORES))
batch = Batch(tuple(map(datetime.fromisoformat, span)), pl.read_parquet(changes), pl.read_parquet(sightings), *rest)
monitoring.add_batch(Store.open(store, create=True), source, batch)
"""


def unpack_release(folder: Path) -> list[str]:
    """Returns the command that runs Python with the release's package."""
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", RELEASE, "hearank"], cwd=Path(__file__).parents[1])
        folder.mkdir(parents=True)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--target", folder, *_DROPPED], check=True)
    return ["env", f"PYTHONPATH={folder}", sys.executable, "-P"]


def write_store(store: Path, hosts: int, release: list[str], *, with_uuids: bool = True) -> None:
    """Monitoring gives Xids and GPUs, and a hosts table gives racks and lots."""
    fleet = simulate(Scenario(hosts=hosts, days=DAYS, replaced=_SWAPPED, joining=0), END)
    sightings = _sightings(fleet.service_intervals)
    if not with_uuids:
        sightings = sightings.with_columns(gpus=pl.lit(" ".join(f"{gpu}={gpu}" for gpu in range(GPUS))))
    with tempfile.TemporaryDirectory() as name:
        parts = [Path(name, part) for part in ("changes", "sightings", "hosts.csv")]
        xid_changes(fleet.events, sightings).write_parquet(parts[0])
        sightings.write_parquet(parts[1])
        fleet.service_intervals.unique("host", keep="first").select("host", rack="meta.rack", lot="meta.lot").write_csv(
            parts[2]
        )
        span = fleet.start.isoformat(), END.isoformat()
        subprocess.run([*release, "-c", _WRITE, store, SOURCE, *parts[:2], *span], check=True)
        subprocess.run(
            [*release, "-m", "hearank", "--quiet", "--store", store, "import", "hosts", parts[2]], check=True
        )


def xid_changes(xids: pl.DataFrame, sightings: pl.DataFrame) -> pl.DataFrame:
    """What Prometheus shows of each `xid` that a `host` raised at `start` on the `gpu` of some index."""
    held = xids.sort("start").join_asof(
        sightings.select("host", "gpus", start=pl.col("first") - HOUR - _SILENCE).sort("start"),
        on="start",
        by="host",
        check_sortedness=False,
    )
    return held.select(
        "xid",
        "host",
        signal=pl.lit("xid"),
        gpu=pl.col("gpus").str.split(" ").list.get(pl.col("gpu").cast(pl.Int64)).str.slice(2),
        time="start",
        reading=pl.lit("DCGM_FI_DEV_XID_ERRORS"),
        value="xid",
        since=pl.col("start") - HOUR / 120,
        dated=True,
        category=None,
        detail=None,
    )[list(CHANGES)].cast(CHANGES)


def _sightings(service_intervals: pl.DataFrame) -> pl.DataFrame:
    """Each host falls silent now and then, and also while its first GPU is swapped."""
    hosts, time = service_intervals["host"].unique().sort(), pl.col("time")
    hours = pl.Series(np.random.default_rng(0).integers(24, 24 * (DAYS - 1), _SILENCES * len(hosts)))
    silences = pl.select(host=pl.concat([hosts] * _SILENCES), time=END - DAYS * DAY + pl.duration(hours=hours))
    installed = service_intervals.select(
        "host", time=pl.col("in_service_from").dt.truncate(HOUR), model="meta.gpu_model"
    )
    runs = pl.concat([installed, silences], how="diagonal").sort("host", "time", maintain_order=True)
    number, cards = pl.col("host").rle_id(), pl.col("model").is_not_null().cum_sum().over("host")
    uuids = (
        pl.format(f"{gpu}=GPU-{{}}-{gpu:04}-4c1e-9b7a-{{}}", number.cast(pl.String).str.zfill(8), card.str.zfill(12))
        for gpu, card in enumerate([cards.cast(pl.String), *[pl.lit("1")] * (GPUS - 1)])
    )
    return (
        runs.select(
            "host",
            cluster=pl.lit(""),
            gpus=pl.concat_str(uuids, separator=" "),
            labels=pl.struct(gpu_model=pl.col("model").forward_fill()).struct.json_encode(),
            first=time + pl.when(pl.col("host").is_first_distinct()).then(HOUR).otherwise(_SILENCE),
            last=time.shift(-1).over("host").fill_null(END),
        )
        .filter(pl.col("first") <= pl.col("last"))
        .cast(SIGHTINGS)
    )
