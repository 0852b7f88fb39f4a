from typing import TYPE_CHECKING, Any

import click

from hearank.cli import impact_options as shared
from hearank.cli.impact_options import GPUS, POSITIVE_SECONDS, SECONDS, number
from hearank.cli.options import format_option, read_settings
from hearank.cli.output import show
from hearank.core.times import say_time

if TYPE_CHECKING:
    from hearank.queries.impact import RateSource

_SIMULATION = ("runs", "steps", "stack", "all_reduce", "weibull_shape", "seed")
_KEYS = {"period": "period_seconds"}  # the fields that go by another name in JSON and CSV


@click.command("spare", context_settings={"show_default": True})
@click.option("--groups", type=int, required=True, help="Data-parallel groups, and so shards of the data.")
@click.option("--redundancy", type=int, help="Shards that each group holds.  [default: the best]")
@click.option("--replicas", type=int, help="Copies of a shard under replication.  [default: the best]")
@click.option("--mtbf", type=POSITIVE_SECONDS, default="5m", help="The mean time between failures of any group.")
@click.option("--group-gpus", type=GPUS, help="Or a group's size, to work that out from a failure rate.")
@shared.rate_options
@click.option("--restart", type=SECONDS, default="1h", help="The time that a global restart takes.")
@click.option("--save", type=SECONDS, default="1m", help="How long a checkpoint blocks training.")
@click.option("--simulate", is_flag=True, help="Also simulate training step by step.")
@click.option("--runs", type=click.IntRange(1, 100), default=3, help="Simulated runs of each scheme.")
@click.option("--steps", type=int, default=10_000, help="Training steps in a simulated run.")
@click.option("--shard-time", "stack", type=POSITIVE_SECONDS, default="64s", help="The time to compute one shard.")
@click.option("--all-reduce", type=SECONDS, default="6s", help="The time that an all-reduce takes.")
@click.option(
    "--weibull-shape", type=number(0.2, 10), default=0.78, help="Weibull shape: 1 is random failures, less is bursts."
)
@shared.seed_option
@format_option()
def command(
    redundancy: int | None,
    replicas: int | None,
    group_gpus: int | None,
    source: "RateSource",
    simulate: bool,
    runs: int,
    seed: int,
    output: str,
    **described: Any,
) -> None:
    """Compare SPARe with replication and plain checkpointing.

    Under SPARe, groups of GPUs hold copies of each other's shards of the data, so that a failure needs no restart.
    For how many cards and hosts to keep on the shelf, see `hearank compare --lead-time`.

    \b
    Examples:
      hearank impact spare --groups 600 --redundancy 20
      hearank impact spare --groups 200 --group-gpus 512 --rates measured --simulate
    """
    from hearank.advice.redundancy import compare_schemes, training_at_rate
    from hearank.core.results import as_document
    from hearank.impact import Training

    if not simulate:
        shared.refuse_options("without --simulate", _SIMULATION)
    if group_gpus is None:
        shared.refuse_options("without --group-gpus", shared.RATE_OPTIONS)
        training, rate = Training(**described), None
    else:
        shared.refuse_options("with --group-gpus", ["mtbf"])
        rate = source.host_rate(read_settings())
        training = training_at_rate(Training(**described), rate, group_gpus)
    schemes = compare_schemes(training, redundancy, replicas, runs if simulate else 0, seed)

    trials = [{_KEYS.get(name, name): value for name, value in as_document(each).items()} for each in schemes.trials]
    document = {
        "groups": training.groups,
        "mtbf_seconds": training.mtbf,
        **{name: value for name, value in trials[0].items() if name not in ("scheme", "note")},
        "ruler": schemes.ruler,
        "best_redundancy": schemes.best.redundancy,
        "best_time_to_train": as_document(schemes.best)["time_to_train"],
        "schemes": trials,
    }
    notes = [
        "",
        "Time to train is a multiple of the failure-free time.",
        "Endurable failures: how many are masked before a restart. Overhead: shards that a group computes a step.",
        f"SPARe is quickest at a redundancy of {schemes.best.redundancy}.",
        f"Group g holds the shards g + ({', '.join(map(str, schemes.ruler))}), modulo {training.groups}.",
        *(trial.note for trial in schemes.trials if trial.note),
        *([rate.describe()] if rate else []),
    ]
    rows = [trial | {"period": say_time(trial["period_seconds"])} for trial in trials]
    columns = {"scheme": "", "redundancy": "d", "endurable_failures": ",.1f", "overhead": ".3f", "period": ""}
    columns |= {"availability": ".1%", "time_to_train": ".3g"}
    columns |= {"simulated_time_to_train": ".3g"} if simulate else {}
    title = f"{training.groups:,} groups, one of which fails every {say_time(training.mtbf)}"
    show(output, rows, columns, document=document, title=title, notes=notes)
    shared.exit_if_rate_is_stale(rate, source.as_of)
