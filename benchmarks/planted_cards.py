"""How often `replace` and `inspect` are right on simulated fleets, whose bad cards and slots are known.

python -m benchmarks.planted_cards [FLEETS]
"""

import logging
import sys
from collections import Counter

from tests.support.cards import judge_advice

_FIRST_SEED = 1000  # the constants were chosen on lower ones
_SOUND = {"bad_cards": 0, "bad_slots": 0}
_FLEETS: dict[str, dict[str, float]] = {
    "Bad parts planted": {},
    "The same, and every failed card is swapped": {"swapped": 1},
    "None planted": _SOUND,
    "None planted, but any card may relapse": _SOUND | {"relapse": 0.3},
}


def main(fleets: int = 100) -> None:
    logging.disable(logging.WARNING)
    print(
        "| Fleets | `replace` right | `inspect` right | Bad cards found | Bad slots found | Fleets with a wrong one |"
    )
    print("|---" * 6 + "|")
    for name, scenario in _FLEETS.items():
        counts = sum((judge_advice(seed=_FIRST_SEED + seed, **scenario) for seed in range(fleets)), Counter[str]())
        cards, slots = counts["right replace"], counts["right inspect"]
        shares = [
            (cards, cards + counts["wrong replace"]),
            (slots, slots + counts["wrong inspect"]),
            (cards, counts["cards"]),
            (slots, counts["slots"]),
            (counts["fleets with a wrong one"], fleets),
        ]
        print(f"| {name} | {' | '.join(f'{some} of {total}' if total else '' for some, total in shares)} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
