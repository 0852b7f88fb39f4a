"""Tables as people save them. `read_table` gives named columns of text, and the parsers give those their types."""

from hearank.sources.tables.numbers import parse_counts, parse_numbers
from hearank.sources.tables.reading import read_table
from hearank.sources.tables.table import DateOrder, Layout, Table, TableOptions
from hearank.sources.tables.times import parse_span, parse_times

__all__ = [
    "DateOrder",
    "Layout",
    "Table",
    "TableOptions",
    "parse_counts",
    "parse_numbers",
    "parse_span",
    "parse_times",
    "read_table",
]
