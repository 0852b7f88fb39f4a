"""Racks, switches or NVLink domains, ranked by the chance that a job filling one is stopped."""

import polars as pl

from hearank.domain.hazard import expected_failures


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
        )
        .sort(is_up, "expected_failures", "domain", descending=[True, True, False])
    )
    return rows.select(pl.when(is_up).then(pl.int_range(1, pl.len() + 1)).alias("rank"), pl.all())
