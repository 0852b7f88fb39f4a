import logging
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hearank.cli.output import show_table, show_text, show_verbatim
from hearank.core import now

if TYPE_CHECKING:
    from hearank.tasks.demo import Demo

_HOSTS_SHOWN = 5


@click.command("demo")
@click.option(
    "--out",
    type=click.Path(file_okay=False, path_type=Path),
    default="hearank-demo",
    show_default=True,
    help="The demo's own store.",
)
def command(out: Path) -> None:
    """Run the whole pipeline on a simulated fleet.

    It reads no configuration, and never touches your store.
    """
    from hearank.tasks.demo import run_demo

    # Only the demo's own progress shows. A line for each of its lists would push the findings off the screen.
    everything = logging.getLogger("hearank")
    logging.getLogger(run_demo.__module__).setLevel(everything.level)
    everything.setLevel(logging.WARNING)
    demo = run_demo(out, now().replace(hour=0, minute=0, second=0))
    _show_findings(demo)
    _show_next_steps(demo, out)


def _show_findings(demo: "Demo") -> None:
    from hearank.domain.risk_list import say_horizon
    from hearank.domain.troubles import find_troubles, say_troubles
    from hearank.queries.job.wording import say_verdict

    risks, job, card = demo.risks, demo.dead_job, demo.scorecard
    title = f"SIMULATED DATA. {risks.hosts.height:,} hosts, as of {risks.as_of:%Y-%m-%d %H:%M} UTC. Broken now:"
    show_table([], {}, title=title, notes=[*say_troubles(find_troubles(risks)), ""])
    if job.death:
        show_table([], {}, title="A job died:", notes=[say_verdict(job, job.death), ""])
    show_table(
        risks.ranked.head(_HOSTS_SHOWN).to_dicts(),
        {"rank": "d", "host": "", "probability": ".1%", "reason": ""},
        title=f"Most likely to fail within {say_horizon(risks.horizon_days)}:",
    )
    caught = f"Over {len(card.outcomes)} past lists, the top 5% held {card.results[0].top_5:.0%} of the failing hosts."
    show_text(["", caught, card.verdict(), ""])


def _show_next_steps(demo: "Demo", store: Path) -> None:
    steps = {
        f"explain {demo.risks.ranked['host'][0]}": "why it is first",
        f"job {demo.dead_job.job}": "the suspects, and what to exclude",
        "actions": "what to do today",
        "compare --by lot": "which lot is bad",
        "report --week": "the week in review",
    }
    show_text([f"Next, with `export HEARANK_STORE={shlex.quote(str(store))}`, try:"])
    show_verbatim(f"  hearank {step:<18} # {purpose}" for step, purpose in steps.items())
    show_verbatim(["", f"The page: {demo.page.absolute().as_uri()}"])
