"""Limits on guessing a token, which keep out no one who has it.

A limit that lets the right token straight through tells a guesser as much as no limit. So once an address has guessed
too often, its tries take turns. Only a token that is too long to guess needs none.
"""

import asyncio
import hashlib
import ipaddress
import re
from contextlib import suppress

from limits import RateLimitItemPerMinute, RateLimitItemPerSecond
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from hearank.core import Subject, warn

UNGUESSABLE = 32  # characters
_MINUTES = 10
_GUESSES, _ONCE = RateLimitItemPerMinute(10, _MINUTES), RateLimitItemPerMinute(1, _MINUTES)
_TURN = RateLimitItemPerSecond(1, 2)
_LOOKS_FOR_A_TURN, _SECONDS_BETWEEN = 12, 0.25


class Guesses:
    def __init__(self) -> None:
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    def are_spent(self, address: str) -> bool:
        return not self._limiter.test(_GUESSES, _network(address))

    def is_repeated(self, address: str, token: str) -> bool:
        """A scraper with last month's token is not guessing."""
        return not self._limiter.test(_ONCE, _network(address), _digest(token))

    def count(self, address: str, token: str) -> None:
        if not self._limiter.hit(_GUESSES, _network(address)):
            return
        self._limiter.hit(_ONCE, _network(address), _digest(token))
        if self.are_spent(address):
            message = f"{address} has sent {_GUESSES.amount} different wrong tokens within {_MINUTES} minutes."
            warn("serve.guessing", Subject("settings", "serve"), message, "If it is a proxy, name it in serve.proxy.")

    async def take_turn(self, address: str) -> bool:
        for _ in range(_LOOKS_FOR_A_TURN):
            if self._limiter.hit(_TURN, _network(address)):
                return True
            await asyncio.sleep(_SECONDS_BETWEEN)
        return False


def _network(address: str) -> str:
    """Whoever has one IPv6 address has its whole /64. Some proxies add a port to one of IPv4, or write it as IPv6."""
    if four := re.search(r"\d+(\.\d+){3}", address):
        return four[0]
    with suppress(ValueError):
        return str(ipaddress.IPv6Network((address, 64), strict=False))
    return address


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
