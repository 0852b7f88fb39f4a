"""Peeling off what shells put around a command's output, before any reader sees it.

That is the `host: ` of pdsh and clush; the headers of dshbak, `clush -b`, ansible and pssh; prompts; login banners; and
the tools' own error lines. `unwrap` takes a whole text, and `split_stream` a log of any size. Neither reads or prints.
"""

from hearank.sources.wrapping.marks import COMPLAINTS, split_prefix
from hearank.sources.wrapping.peel import Hosts, Peel
from hearank.sources.wrapping.streams import split_stream
from hearank.sources.wrapping.texts import (
    Part,
    Unwrapped,
    is_noise,
    only_part,
    unwrap,
    unwrap_one,
    without_colour,
    without_titles,
)

__all__ = [
    "COMPLAINTS",
    "Hosts",
    "Part",
    "Peel",
    "Unwrapped",
    "is_noise",
    "only_part",
    "split_prefix",
    "split_stream",
    "unwrap",
    "unwrap_one",
    "without_colour",
    "without_titles",
]
