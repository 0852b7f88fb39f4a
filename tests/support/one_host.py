"""One host, to which faults and answers happen hour by hour."""

from datetime import timedelta

from hearank.advice.actions import repairs_due
from hearank.features.index import Index
from hearank.history.loading import load_history
from hearank.settings import Settings
from hearank.store.corrections import add_correction
from hearank.store.evidence import add_import
from tests.support.cards import card
from tests.support.fleets import day, frames, interval

A, B = card("h0", 1), card("h0", 2)


def hour(number):
    return day(100) + timedelta(hours=number)


class Host:
    def __init__(self, store):
        self.store = store

    def has(self, at, gpu, xid=79, source="log", signal="xid"):
        event = {"host": "h0", "start": hour(at), "source": source, "signal": signal, "xid": xid, "gpu": gpu}
        intervals, events = frames([interval("h0") | {"gpus": 8}], [event | {"open": False}])
        add_import(self.store, f"{source} {at} {gpu}", service_intervals=intervals, events=events)

    def due(self, at):
        return repairs_due(Index.of(load_history(self.store, Settings(), hour(at))), Settings())

    def said(self, at):
        return [(action.action, action.gpu or action.slot) for action in self.due(at)]

    def answer(self, at, kind):
        action = self.due(at)[0]
        host, part = action.subject
        add_correction(self.store, kind, host, hour(at), hour(at), "Seen", gpu=part, action=action.action)
