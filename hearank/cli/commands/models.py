import logging
from typing import TYPE_CHECKING

import click

from hearank.cli.options import format_option, open_store
from hearank.cli.output import show
from hearank.cli.terms import glosses
from hearank.core import count_of

if TYPE_CHECKING:
    from hearank.store.models import ModelInfo

log = logging.getLogger(__name__)
_PINNED = "Pinned %s: no retraining until `hearank models unpin`. Run `hearank rank` for a list from it."


@click.group("models", invoke_without_command=True)
@format_option()
@click.pass_context
def command(ctx: click.Context, output: str) -> None:
    """List, show, pin and roll back model versions.

    \b
    Examples:
      hearank models
      hearank models show 20250115-default-1a2b3c4d
      hearank models rollback
    """
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_, output=output)


@command.command("list")
@format_option()
def list_(output: str) -> None:
    """List the versions, newest first."""
    from hearank.queries.records import models_table

    rows = models_table(open_store()).to_dicts()
    notes = [f"{row['id']}: {row['verdict']}" for row in rows[:1] if row["status"] == "rejected"]
    columns = {"id": "", "status": "", "as_of": "", "failures": ",d"}
    columns |= dict.fromkeys(("auc", "count_auc", "hit@5%", "count_hit@5%"), ".3f")
    notes += ["", *glosses(*columns), "The `count` figures are those of ranking by failure count, to compare with."]
    show(output, rows, columns, notes=notes if rows else ["There is no model yet. Run `hearank train`."])


@command.command("show")
@click.argument("model_id", required=False)
@format_option()
def show_(model_id: str | None, output: str) -> None:
    """Show a version's data, metrics, settings and features. By default, the one in service."""
    from hearank.queries.records import model_record

    show_model(model_record(open_store(), model_id), output, full=True)


@command.command()
@click.argument("model_id")
def pin(model_id: str) -> None:
    """Serve this version, and stop retraining, until `unpin`."""
    from hearank.store.models import pin_model

    pin_model(open_store(), model_id)
    log.info(_PINNED, model_id)


@command.command()
def rollback() -> None:
    """Pin the accepted version before the one in service."""
    from hearank.store.models import roll_back

    log.info(_PINNED, roll_back(open_store()))


@command.command()
def unpin() -> None:
    """Go back to serving the newest accepted version."""
    from hearank.store.models import pin_model

    pin_model(open_store(), None)
    log.info("No model is pinned. Run `hearank rank` for a list from the newest accepted one.")


def show_model(info: "ModelInfo", output: str, *, full: bool = False) -> None:
    names = {"model": info.ranker, "count": "count (baseline)", "current": "recipe in service"}
    rows = [{"on_held-out_dates": names[role], **figures} for role, figures in info.metrics.items()]
    rows += [{"on_held-out_dates": f"{name} (baseline)", **figures} for name, figures in info.baselines.items()]
    notes = ["", info.verdict]
    if info.data_from and info.data_until:
        failures = count_of(info.failures, "failure")
        notes.append(f"Data from {info.data_from.date()} to {info.data_until.date()}; learned from about {failures}.")
    if full:
        notes.append(f"Settings: {', '.join(f'{name} = {value}' for name, value in info.settings.items())}")
        notes.append(f"Features: {', '.join(info.features)}")
    ranking = dict.fromkeys(("auc", "ndcg@5", "hit@5%"), ".3f")
    columns = {"on_held-out_dates": "", **ranking, "brier": ".5f", "expected": ",.0f", "observed": ",.0f"}
    if rows:
        notes += ["", *glosses(*columns, *(names[role] for role in info.metrics))]
        notes.append("Expected, observed: the failures that each ranker predicted, and those that happened.")
    show(
        output,
        rows,
        columns,
        document=info.document(),
        title=f"Model {info.id}",
        notes=notes,
        diagnostics=info.diagnostics,
    )
