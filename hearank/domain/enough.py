"""How many failures it takes to learn from. `train` and `doctor` tell it in the same words."""

MIN_FAILURES = 20  # outside the held-out dates; with fewer, the priors rank better
ENOUGH_INCIDENTS = 50  # in all; with fewer, a learned ranker seldom does better than counting them

WHAT_LEARNING_TAKES = (
    f"Training needs {MIN_FAILURES} failures, not counting the newest, which test it. "
    f"To beat a plain count of failures it usually needs about {ENOUGH_INCIDENTS} in all."
)
