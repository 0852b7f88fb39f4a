"""The only code that knows what is on disk. `Store` is the directory; each module keeps one kind of thing in it."""

from hearank.store.directory import FORMAT_VERSION, Store

__all__ = ["FORMAT_VERSION", "Store"]
