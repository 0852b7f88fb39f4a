from typing import Any

import click

from hearank.cli import impact_options as shared
from hearank.cli.impact_options import GPUS, POSITIVE_SECONDS, SECONDS, RateChoice, number, say_time
from hearank.cli.options import common_options, format_option, read_settings
from hearank.cli.output import show
from hearank.core.errors import InputError

_SIMULATION = ("runs", "steps", "stack", "all_reduce", "weibull_shape", "seed")


@click.command("spare", context_settings={"show_default": True})
@click.option("--groups", type=int, required=True, help="Data-parallel groups, and so shards of the data.")
@click.option("--redundancy", type=int, help="Shards that each group holds.  [default: the best]")
@click.option("--replicas", type=int, help="Those of the replication to compare with.  [default: the best]")
@click.option("--mtbf", type=POSITIVE_SECONDS, default="5m", help="The mean time between failures of any group.")
@click.option("--group-gpus", type=GPUS, help="Or a group's size, to work that out from a failure rate.")
@shared.rate_options
@click.option("--restart", type=SECONDS, default="1h", help="The time that a global restart takes.")
@click.option("--save", type=SECONDS, default="1m", help="How long a checkpoint blocks training.")
@click.option("--simulate", is_flag=True, help="Also train step by step, under the real controller.")
@click.option("--runs", type=click.IntRange(1, 100), default=3, help="Simulated runs of each scheme.")
@click.option("--steps", type=int, default=10_000, help="In a simulated run.")
@click.option("--shard-time", "stack", type=POSITIVE_SECONDS, default="64s", help="To compute one shard.")
@click.option("--all-reduce", type=SECONDS, default="6s", help="The time that an all-reduce takes.")
@click.option("--weibull-shape", type=number(0.2, 10), default=0.78, help="Of times between failures; 1 is memoryless.")
@shared.seed_option
@format_option()
@common_options
def command(
    redundancy: int | None,
    replicas: int | None,
    group_gpus: int | None,
    choice: RateChoice,
    simulate: bool,
    runs: int,
    seed: int,
    output: str,
    **training: Any,
) -> None:
    """Compare SPARe, which masks failures by reordering stacked shards, with replication and plain checkpointing.

    \b
    Examples:
      hearank impact spare --groups 600 --redundancy 20
      hearank impact spare --groups 200 --group-gpus 512 --rates measured --simulate
    """
    from hearank.advice.spare import compare_schemes
    from hearank.impact import Training

    if not simulate:
        shared.refuse_options("without --simulate", _SIMULATION)
    rate = None
    if group_gpus is None:
        shared.refuse_options("without --group-gpus", shared.RATE_OPTIONS)
    else:
        shared.refuse_options("with --group-gpus", ["mtbf"])
        rate = choice.read(read_settings())
        if not rate.per_second:
            raise InputError("Nothing fails at a rate of zero, so there is nothing to mask. State a rate above zero.")
        training["mtbf"] = 1 / rate.of_job(group_gpus * Training(training["groups"]).groups)
    report = compare_schemes(Training(**training), redundancy, replicas, runs if simulate else 0, seed)

    columns = {"scheme": "", "redundancy": "d", "endurable_failures": ",.1f", "overhead": ".3f", "period": ""}
    columns |= {"availability": ".1%", "time_to_train": ".3g"} | (
        {"simulated_time_to_train": ".3g"} if simulate else {}
    )
    notes = [
        "",
        "Time to train is a multiple of the failure-free time.",
        f"SPARe is quickest at a redundancy of {report['best_redundancy']}.",
        f"Group g holds the shards g + ({', '.join(map(str, report['ruler']))}), modulo {report['groups']}.",
        *(row["note"] for row in report["schemes"] if row["note"]),
        *([rate.describe()] if rate else []),
    ]
    rows = [row | {"period": say_time(row["period_seconds"])} for row in report["schemes"]]
    title = f"{report['groups']:,} groups, one of which fails every {say_time(report['mtbf_seconds'])}"
    show(output, rows, columns, document=report, title=title, notes=notes)
    choice.exit_if_stale(rate)
