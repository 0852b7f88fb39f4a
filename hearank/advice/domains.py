"""Racks or switches, ranked by the chance that a job filling one is stopped. Lots and the like, by their mean host."""

from typing import Annotated, TypedDict

import polars as pl

from hearank.domain.hazard import expected_failures
from hearank.domain.status import Status, has_status


class Domain(TypedDict):
    rank: Annotated[int | None, "1 is the riskiest. Null if all its hosts are down."]
    domain: Annotated[str, "Its name."]
    probability: Annotated[float | None, "That a job filling it is stopped within the horizon."]
    hosts: Annotated[int, "How many of its hosts have a rank, as all do that are not down."]
    gpus: Annotated[int, "How many GPUs those are known to have."]
    down: Annotated[int, "How many of its hosts are down."]
    unobserved: Annotated[int, "How many are unobserved."]
    riskiest_host: Annotated[str | None, "That host's name."]
    riskiest_probability: Annotated[float | None, "That host's own chance of a failure."]
    expected_failures: Annotated[float, "Of its hosts together, within the horizon."]
    mean_probability: Annotated[float | None, "Of its ranked hosts. It compares groups of different sizes."]
    silent: Annotated[int, "How many of its hosts are silent."]
    slow: Annotated[int, "How many are slow."]
    relative_risk: Annotated[float | None, "Its mean probability over that of the other domains' hosts."]


def rank_domains(hosts: pl.DataFrame, figure: str) -> pl.DataFrame:
    """A row for each `domain` of a list's hosts, by a `figure`. One that is all down has no rank, and comes last."""
    size, mean = pl.col("hosts"), pl.col("mean_probability")
    others = ((size * mean).sum() - size * mean) / (size.sum() - size)
    risk, is_ranked = pl.col("probability"), pl.col("probability").is_not_null()
    rows = (
        hosts.drop_nulls("domain")
        .group_by("domain", maintain_order=True)  # or a sum over the domains would differ in its last digit
        .agg(
            probability=pl.when(is_ranked.any()).then(1 - (-expected_failures(risk).sum()).exp()),
            hosts=is_ranked.sum(),
            gpus=pl.col("gpus").filter(is_ranked).sum(),
            down=(~is_ranked).sum(),
            unobserved=has_status(Status.UNOBSERVED).sum(),
            riskiest_host=pl.col("host").filter(is_ranked).first(),
            riskiest_probability=risk.max(),
            # Large domains are all but certain to fail, and still differ.
            expected_failures=expected_failures(risk).sum(),
            mean_probability=risk.mean(),
            silent=has_status(Status.SILENT).sum(),
            slow=has_status(Status.SLOW).sum(),
        )
        .with_columns(relative_risk=pl.when(size < size.sum(), others > 0).then(mean / others))
        .sort(is_ranked, figure, "domain", descending=[True, True, False])
    )
    return rows.select(pl.when(is_ranked).then(pl.int_range(1, pl.len() + 1)).alias("rank"), pl.all())
