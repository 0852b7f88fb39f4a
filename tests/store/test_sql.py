import math
import sqlite3
from contextlib import closing

import polars as pl
import pytest

from hearank.store.sql import query_frame

SCHEMA = pl.Schema({"end": pl.String(), "number": pl.Int64(), "value": pl.Float64()})
ROWS = [
    ('a "quoted"\nline\\ \0 é', 2**63 - 1, 0.1 + 0.2),
    ('{"rack": [1]}', -(2**63), 79.0),
    ("", 0, math.inf),
    (None, None, -1e300),
    ("7", 7, 2.0**63),
]


@pytest.mark.parametrize("rows", [ROWS * 1000, []])
def test_rows_come_back_as_they_were_stored(rows):
    with closing(sqlite3.connect(":memory:")) as connection:
        connection.execute("CREATE TABLE things (text TEXT, number INTEGER, value REAL NOT NULL)")
        connection.executemany("INSERT INTO things VALUES (?, ?, ?)", rows)
        found = query_frame(connection, "SELECT * FROM things", SCHEMA)
    assert found.schema == SCHEMA
    assert found.rows() == rows
