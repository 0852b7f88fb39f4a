"""The PCI address and serial of each GPU, from labels that come with its presence."""

import polars as pl

from hearank.domain.cards import ADDRESS, INVENTORY_RECORDS, UUID, plain_name, real_serial
from hearank.domain.records import conform
from hearank.sources.prometheus.naming import Naming

_ADDRESSES = ("pci_bus_id",)
_SERIALS = ("DCGM_FI_DEV_SERIAL", "DCGM_FI_DEV_BOARD_SERIAL")
# Names that sites give the label. They may hold the chassis's serial, so a value must look like one of NVIDIA's.
_OWN_SERIALS = ("gpu_serial", "serial", "serial_number")


def card_labels(naming: Naming) -> list[str]:
    return [*_ADDRESSES, *_SERIALS, *(label for label in _OWN_SERIALS if naming.indexed(label))]


def as_inventory_records(presence: pl.DataFrame) -> pl.DataFrame:
    """A record for each card and place that has an address or a serial, `since` the first hour that showed it."""

    def first_fitting(labels: tuple[str, ...], pattern: str) -> pl.Expr:
        values = (pl.col(f"label.{label}") for label in labels if f"label.{label}" in presence)
        return pl.coalesce(
            *(pl.when(value.str.contains(pattern)).then(value) for value in values), pl.lit(None, pl.String)
        )

    gpu, index = pl.col("gpu"), pl.col("index")
    labels = [f"label.{label}" for label in (*_ADDRESSES, *_SERIALS, *_OWN_SERIALS) if f"label.{label}" in presence]
    inventory_records = (
        presence.group_by("host", "gpu", "index", *labels)
        .agg(since=pl.min("time"))
        .select(
            "host",
            "since",
            uuid=pl.when(gpu.str.contains(UUID)).then(plain_name(gpu)).when(gpu != index).then(gpu),
            index=plain_name(index).replace("", None),
            address=plain_name(first_fitting(_ADDRESSES, ADDRESS)),
            # DCGM's markers for "no value" have blanks or brackets.
            serial=pl.coalesce(
                real_serial(first_fitting(_SERIALS, r"^[\w-]{1,100}$")),
                real_serial(first_fitting(_OWN_SERIALS, "^[0-9]{13}$")),
            ),
        )
    )
    has = {name: pl.col(name).is_not_null() for name in ("uuid", "address", "serial")}
    return conform(inventory_records.filter(has["serial"] | (has["uuid"] & has["address"])), INVENTORY_RECORDS)
