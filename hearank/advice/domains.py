"""Racks, switches or NVLink domains, ranked by the chance that a job filling one is stopped."""

from typing import Annotated, TypedDict

import polars as pl

from hearank.domain.hazard import expected_failures


class Domain(TypedDict):
    rank: Annotated[int | None, "1 is the riskiest. Null if all its hosts are down."]
    domain: Annotated[str, "Its name."]
    probability: Annotated[float | None, "That a job filling it is stopped within the horizon."]
    hosts: Annotated[int, "How many of its hosts are up."]
    gpus: Annotated[int, "How many GPUs those are known to have."]
    down: Annotated[int, "How many of its hosts are down."]
    unobserved: Annotated[int, "How many no source has seen lately."]
    riskiest_host: Annotated[str | None, "That host's name."]
    riskiest_probability: Annotated[float | None, "That host's own chance of a failure."]
    expected_failures: Annotated[float, "Of its hosts together, within the horizon."]
    mean_probability: Annotated[float | None, "Of its hosts that are up. It compares groups of different sizes."]


def rank_domains(hosts: pl.DataFrame) -> pl.DataFrame:
    """A row for each `domain` of a list's hosts. One whose hosts are all down has no rank, and comes last."""
    risk, is_up = pl.col("probability"), pl.col("probability").is_not_null()
    rows = (
        hosts.drop_nulls("domain")
        .group_by("domain")
        .agg(
            probability=pl.when(is_up.any()).then(1 - (-expected_failures(risk).sum()).exp()),
            hosts=is_up.sum(),
            gpus=pl.col("gpus").filter(is_up).sum(),
            down=(~is_up).sum(),
            unobserved=pl.col("unobserved_since").count(),
            riskiest_host=pl.col("host").filter(is_up).first(),
            riskiest_probability=risk.max(),
            # Large domains are all but certain to fail, and still differ.
            expected_failures=expected_failures(risk).sum(),
            mean_probability=risk.mean(),
        )
        .sort(is_up, "expected_failures", "domain", descending=[True, True, False])
    )
    return rows.select(pl.when(is_up).then(pl.int_range(1, pl.len() + 1)).alias("rank"), pl.all())
