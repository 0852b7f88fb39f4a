"""`python -m benchmarks [NAME...]` prints a Markdown table of the figures."""

import importlib
import os
import pkgutil
import platform
import sys

import benchmarks

_RUN_APART = (
    "flagged_cards",
    "gate",
    "hidden_culprits",
    "hybrid",
    "imports",
    "list_check",
    "measure",
    "open_page",
    "planted_cards",
    "planted_killers",
    "slow",
    "soak",
    "stock",
    "traces",
)


def main(names: list[str]) -> None:
    found = [module.name for module in pkgutil.iter_modules(benchmarks.__path__) if not module.name.startswith("_")]
    known = [name for name in found if name not in _RUN_APART]
    if unknown := set(names) - set(known):
        sys.exit(f"No such benchmark: {', '.join(sorted(unknown))}. Choose from: {', '.join(known)}.")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Work | Measured | Baseline | Peak memory | Target | Met |\n|---|---|---|---|---|---|")
    for name in names or known:
        for figure in importlib.import_module(f"benchmarks.{name}").run():
            memory = f"{figure.peak_mib:,.0f} MiB" if figure.peak_mib else ""
            cells = figure.work, figure.measured, figure.baseline, memory, figure.target, "yes" if figure.met else "no"
            print(f"| {' | '.join(cells)} |", flush=True)


main(sys.argv[1:])
