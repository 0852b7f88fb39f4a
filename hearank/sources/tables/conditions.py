"""Choosing rows by conditions such as `Issue Type=Fault`."""

import hashlib
import logging
import operator
import re
from dataclasses import dataclass, replace
from functools import reduce

import polars as pl

from hearank.core import InputError, count_of, some_of
from hearank.core.wording import for_caller
from hearank.settings.section import check_pattern
from hearank.sources.tables.table import Table

log = logging.getLogger(__name__)

_CONDITION = re.compile(r"(?P<heading>.+?)\s*(?P<negation>!?)(?P<operator>==?|~)\s*(?P<value>.*)", re.DOTALL)


@dataclass(frozen=True)
class Condition:
    text: str
    heading: str
    pattern: str
    negated: bool

    def holds(self, columns: list[pl.Series]) -> pl.Series:
        """Under a heading that is repeated, as Jira's labels are, one match is enough."""
        matches = (cells.fill_null("").str.contains(f"(?i){self.pattern}") for cells in columns)
        asks_for_empty = self.pattern == "^$"  # which a field is only if all its cells are
        matched = reduce(operator.and_ if asks_for_empty else operator.or_, matches)
        return ~matched if self.negated else matched


def parse_condition(text: str) -> Condition:
    if not (found := _CONDITION.fullmatch(text.strip())):
        raise InputError(f"--where {text!r} is not COLUMN=VALUE, COLUMN!=VALUE, COLUMN~REGEX or COLUMN!~REGEX.")
    pattern = found["value"] if found["operator"] == "~" else f"^{pl.escape_regex(found['value'])}$"
    try:
        return Condition(text, found["heading"], check_pattern(pattern), bool(found["negation"]))
    except ValueError as error:
        raise InputError(f"--where {text!r}: {error}") from None


def rows_meeting(table: Table, conditions: list[Condition]) -> Table:
    if not conditions:
        return table
    given = table.rows.len()
    for condition in conditions:
        columns = table.headed(condition.heading)
        table = table.only(condition.holds(columns))
        if given and table.rows.is_empty():
            counts = pl.concat(columns).alias("value").value_counts().sort("count", "value", descending=[True, False])
            values = [f"{repr(value[:40]) if value else 'empty'} ({count:,})" for value, count in counts.iter_rows()]
            among = "" if columns[0].len() == given else " among the rows that meet the earlier conditions"
            unmet = (
                f"{table.name}: no row meets --where {condition.text!r}. "
                f"The values of {columns[0].name!r}{among} are: {some_of(values, 15)}."
            )
            return replace(table, unmet=unmet)
    log.info(
        for_caller("%s: --where left out %s of %s."),
        table.name,
        f"{given - table.rows.len():,}",
        count_of(given, "row"),
    )
    return table


def marks(table: Table, identity: pl.Series) -> pl.Series:
    """A number for each row's `identity`, which is the same in any export that is read with the same conditions."""
    conditions = sorted(
        {(one.heading.lower(), one.pattern.lower(), one.negated) for one in map(parse_condition, table.options.where)}
    )
    digests = (hashlib.blake2b(f"{conditions}{text}".encode(), digest_size=8).digest() for text in identity)
    return pl.Series("mark", [int.from_bytes(digest, signed=True) for digest in digests], pl.Int64)
