import polars as pl

from hearank.sources.tables import Table, TableOptions


def table(*cells, **options):
    column = pl.Series("Cell", cells, pl.String)
    return Table("t.csv", pl.Series(range(2, len(cells) + 2)), {"cell": column}, [], TableOptions(**options))
