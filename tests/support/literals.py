"""Polars runs whole queries to make a literal of one time, and hearank names the same few times again and again."""

from datetime import UTC, datetime, timedelta
from functools import lru_cache
from unittest import mock

import polars as pl

_lit = pl.lit
_remembered = lru_cache(1024)(_lit)


def remembered_literals():
    """Expressions never change, so the one that Polars made before is the one that it would make now."""

    def lit(value, *args, **options):
        # Equal times in different zones make different literals.
        is_plain = type(value) is timedelta or (type(value) is datetime and value.tzinfo is UTC)
        return (_remembered if is_plain else _lit)(value, *args, **options)

    return mock.patch.object(pl.functions, "lit", lit)
