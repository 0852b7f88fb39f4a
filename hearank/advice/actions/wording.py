"""Phrases that the reasons for actions share."""

from datetime import datetime


def say_time(time: datetime) -> str:
    return f"{time:%Y-%m-%d %H:%M}"


def say_chance(chance: float) -> str:
    """As one in a round number."""
    return "under 1 in a billion" if chance < 1e-9 else f"1 in {float(f'{1 / chance:.1g}'):,.0f}"


def say_figure(number: float) -> str:
    """To two digits, so that an alert's sentence does not change with each refresh."""
    return f"{float(f'{number:.2g}'):,.10f}".rstrip("0").rstrip(".")
