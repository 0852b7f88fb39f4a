"""Changes that are asked for from afar, where a request may come twice, late, or from two people at once."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Annotated, Protocol

import msgspec

from hearank.core import ConflictError, HearankError, InputError, StoreError, UnknownNameError, now
from hearank.domain.tiers import Tier
from hearank.edits.answers import answer_action
from hearank.edits.corrections import dismiss_incident, undo_correction
from hearank.edits.overrides import clear_overrides, listed_hosts, override_hosts
from hearank.edits.signing import Made
from hearank.settings import Settings
from hearank.store import Store
from hearank.store.corrections import read_corrections, read_undoings
from hearank.store.overrides import read_overrides
from hearank.store.prompts import prompt
from hearank.store.replies import Reply, read_reply, save_reply

_WAIT_SECONDS = 10
_SAME_EXPIRY = timedelta(minutes=10)  # a length counts from each request's own arrival


@dataclass(frozen=True)
class Change:
    changed: Annotated[bool, "False if this had been done before, so that the request changed nothing."]
    message: Annotated[str, "What now stands, in words."]
    author: Annotated[str, "Who made the change."]
    reason: Annotated[str, "And why."]
    correction: Annotated[int | None, "The number by which it can be undone, if it is a correction."] = None


class Wish(Protocol):
    def grant(self, store: Store, settings: Settings, author: str, reason: str) -> Change: ...


def make_change(store: Store, settings: Settings, wish: Wish, author: str, reason: str, key: str | None) -> Change:
    """A request with a `key` that was seen before gets the first reply, whatever has happened since."""
    store.check_writable(_WAIT_SECONDS)
    request = hashlib.sha256(repr((wish, author, reason)).encode()).hexdigest()
    with store.lock("edits", _WAIT_SECONDS):
        if key and (earlier := read_reply(store, key)):
            if earlier.request != request:
                raise ConflictError("That Idempotency-Key came with another request before. Give each its own.")
            return replace(msgspec.json.decode(earlier.content, type=Change), changed=False)
        change = wish.grant(store, settings, author, reason)
        if key:
            save_reply(store, key, Reply(request, msgspec.json.encode(change)))
    if change.changed:
        with suppress(StoreError):  # the next refresh comes unasked
            prompt(store, settings.refresh)
    return change


@dataclass(frozen=True)
class Answer:
    action_id: str
    done: bool

    def grant(self, store: Store, settings: Settings, author: str, reason: str) -> Change:
        made, _, what = answer_action(store, settings, self.action_id, done=self.done, reason=reason, author=author)
        return _corrected(made, f"{'Done' if self.done else 'Declined'}: {what}.")


@dataclass(frozen=True)
class Dismiss:
    host: str
    at: datetime

    def grant(self, store: Store, settings: Settings, author: str, reason: str) -> Change:
        made = dismiss_incident(store, settings, self.host, self.at, reason, author)
        message = f"Dismissed: the incident of {self.host} at {self.at:%Y-%m-%d %H:%M} UTC."
        return _corrected(made, message + (_revise_list(store, settings) if made.new else ""))


@dataclass(frozen=True)
class Undo:
    number: int

    def grant(self, store: Store, settings: Settings, author: str, reason: str) -> Change:
        message = f"Correction {self.number} is undone."
        for earlier in read_undoings(store).filter(id=self.number).iter_rows(named=True):
            return Change(False, message, earlier["author"] or "", earlier["reason"] or "")
        is_answer = read_corrections(store).filter(id=self.number).drop_nulls("action").height
        undo_correction(store, settings, self.number, reason, author)
        return Change(True, message + ("" if is_answer else _revise_list(store, settings)), author, reason)


@dataclass(frozen=True)
class Pin:
    host: str
    tier: Tier
    length: timedelta | None
    until: datetime | None

    def grant(self, store: Store, settings: Settings, author: str, reason: str) -> Change:
        if (self.length is None) == (self.until is None):
            raise InputError("Give either `for` or `until`: every pin expires.")
        time, (host,) = now(), listed_hosts(store, settings, [self.host])
        expires, old = self.until or time + (self.length or timedelta()), read_overrides(store, time).get(host)
        # Unpinning could not bring back what this would replace.
        if old and (old.tier, old.author) != (self.tier, author):
            state = f"pinned as {old.tier}" if old.tier else "exempt"
            raise ConflictError(f"{host} is {state} by {old.author} ({old.reason}). Unpin it first.")
        if old and old.reason == reason and abs(old.expires - expires) < _SAME_EXPIRY:
            pin = old
        else:
            (pin,) = override_hosts(
                store, settings, [host], self.tier, reason=reason, author=author, expires=expires, now=time
            )
        return Change(
            pin is not old, f"{host} is pinned as {self.tier} until {pin.expires:%Y-%m-%d %H:%M} UTC.", author, reason
        )


@dataclass(frozen=True)
class Unpin:
    host: str

    def grant(self, store: Store, settings: Settings, author: str, reason: str) -> Change:
        try:
            host, changed = clear_overrides(store, settings, [self.host], now(), reason, author)[0].host, True
        except UnknownNameError:
            host, changed = listed_hosts(store, settings, [self.host])[0], False
        return Change(changed, f"{host} is neither pinned nor exempt.", author, reason)


def _revise_list(store: Store, settings: Settings) -> str:
    """What to add to the reply. The correction stands even if no list can be made."""
    from hearank.tasks.refresh import Refresher  # which the server itself does without

    try:
        Refresher(store, settings).revise()
    except HearankError as error:
        return f" Ranks and statuses follow only with the next list. {error}"
    return ""


def _corrected(made: Made, message: str) -> Change:
    return Change(made.new, message, made.author, made.reason, made.number)
