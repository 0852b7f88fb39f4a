"""What the store has kept: its imports and its models."""

import polars as pl

from hearank.domain.records import TIME
from hearank.store import Store
from hearank.store.evidence import list_imports, list_unanswered
from hearank.store.models import ModelInfo, find_model, model_statuses, serving_model

_MODELS = pl.Schema(
    {"id": pl.String(), "status": pl.String(), "ranker": pl.String(), "as_of": TIME, "failures": pl.Int64()}
    | dict.fromkeys(("auc", "count_auc", "hit@5%", "count_hit@5%"), pl.Float64())
    | {"stands_in_for": pl.String(), "verdict": pl.String()}
)


def imports_table(store: Store) -> pl.DataFrame:
    unanswered = list_unanswered(store).group_by("id").agg(unanswered=pl.col("host").str.join(","))
    return list_imports(store).join(unanswered, "id", "left", maintain_order="left")


def models_table(store: Store) -> pl.DataFrame:
    """Newest first. The `count` figures are those of ranking by failure count, on the same dates."""
    rows = [
        vars(info)
        | {"status": status}
        | info.metrics.get("model", {})
        | {f"count_{name}": figure for name, figure in info.metrics.get("count", {}).items()}
        for info, status in model_statuses(store)
    ]
    return pl.DataFrame([{name: row.get(name) for name in _MODELS} for row in rows], _MODELS)


def model_record(store: Store, model_id: str | None) -> ModelInfo:
    """By default, that of the one in service."""
    return find_model(store, model_id) if model_id else serving_model(store)
