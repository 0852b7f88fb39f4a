"""Which hosts a row is about: those in its own cell, one built from other columns, or those that its text names."""

import contextlib
import logging
import re
import string
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence

import polars as pl

from hearank.core import InputError, Subject, count_of, some_of, warn
from hearank.domain.hostlist import MAX_HOSTS, MAX_NAME, RANGE, check_total, count_hostlist, expand_hostlist
from hearank.domain.placeholders import is_placeholder, real_name
from hearank.settings.section import check_pattern
from hearank.sources.tables.mentions import MAY_BE_IN_PASSING, read_blame
from hearank.sources.tables.table import Table, check_size

log = logging.getLogger(__name__)

# The inventory's host for each of the names that means one.
Inventory = Callable[[Collection[str]], Mapping[str, str]]

OWN_WORDS = "own words"
_BLAMED = pl.Schema({"index": pl.UInt32(), "host": pl.String(), "part": pl.String()})
_IN_BRACES = re.compile(r"\{([^{}]+)\}")
_NO_ONE_HOST = r"(?i)^(localhost|other|(all|multiple|various|several|many)( (hosts|nodes|servers))?)$"
_MAY_BE_SEVERAL = r"[\s,;|\[/&]"
_SEPARATOR = re.compile(r"[,;|\n](?![0-9, -]*\])|\s(?:and|&)\s")
_BLANKS = re.compile(r"\s+(?![0-9, -]*\])")
# In ASCII, as some scripts put no blank around a name.
_WORD = r"[A-Za-z0-9](?:[A-Za-z0-9_.-]*(?:[A-Za-z0-9]|\[[0-9][0-9, -]*\]))*"
_LONGEST_LIST_IN_TEXT = 10_000  # a longer range is one of steps or samples
_MOST_IN_TEXTS = 4 * MAX_HOSTS  # most are those of a job, named in passing
_NUMBERED_NAME = re.compile(r"([^\W\d_]+)[\w.-]*[0-9\[][\w.,\[\] -]*|[0-9]+(?:\.[0-9]+){3}")


def template_headings(template: str) -> list[str]:
    headings: list[str] = _IN_BRACES.findall(template)
    if not headings or re.search("[{}]", _IN_BRACES.sub("", template)):
        raise InputError(f"--host-from {template!r} needs headings in braces, such as '{{rack}}-{{slot}}'.")
    return headings


def build_hosts(table: Table, template: str) -> pl.Series:
    """A row that lacks any of the parts has no host."""
    pieces = _IN_BRACES.split(template)
    parts = [real_name(table.joined([piece])) if at % 2 else pl.lit(piece) for at, piece in enumerate(pieces)]
    return pl.select(pl.concat_str(parts)).to_series().alias(template)


def _hosts_in_cells(table: Table, inventory: Inventory) -> pl.Series:
    """A list for each row. A name that the inventory has is never taken apart."""
    cells = table.text("host")
    vague = set(cells.filter(cells.str.contains(_NO_ONE_HOST)))
    cells = cells.replace(list(vague - _known(vague, inventory).keys()), None)
    several = cells.filter(cells.str.contains(_MAY_BE_SEVERAL)).unique(maintain_order=True)
    parts = {cell: list(_parts(cell)) for cell in several}
    words = {word for cell in several for part in parts[cell] for word in (cell, part, *re.findall(_WORD, part))}
    known = _known(words, inventory)
    hosts: dict[str, list[str]] = {}
    repeats, ranged = Counter(cells.filter(cells.str.contains("[", literal=True))), 0
    for cell in several:
        hosts[cell] = [cell] if cell in known else []
        try:
            for part in () if cell in known else parts[cell]:
                hosts[cell] += (names := _split(part, known))
                check_total(ranged := ranged + len(names[1:]) * repeats[cell], "The table's hostlists")
        except InputError as error:
            table.refuse("host", cells == cell, f"cannot be read as hosts. {error}")
        if re.search(MAY_BE_IN_PASSING, cell):  # such as `gpu01 (job moved to gpu02)`
            named = [host for host in hosts[cell] if host in known and host in cell]
            blame = read_blame(cell, named)
            hosts[cell] = [host for host in hosts[cell] if host not in named or host in (*blame.failed, *blame.unclear)]
    return _each_cell(cells, hosts)


def _each_cell(cells: pl.Series, hosts: Mapping[str, list[str]]) -> pl.Series:
    """The list that `hosts` has for it, or else one of the cell alone."""
    listed = pl.DataFrame({"cell": list(hosts), "hosts": hosts.values()}, {"cell": str, "hosts": pl.List(pl.String)})
    rows = cells.to_frame("cell").join(listed, "cell", "left", maintain_order="left")
    return rows.select(pl.coalesce("hosts", pl.concat_list("cell").list.drop_nulls())).to_series()


def _parts(cell: str) -> Iterator[str]:
    """In `gpu01,02`, the bare number takes the place of the last name's."""
    last = ""
    for part in filter(None, map(str.strip, _SEPARATOR.split(cell))):
        stem = last.rstrip(string.digits)
        last = stem + part if part.isdecimal() and len(stem + part) == len(last) else part
        yield last


def _split(part: str, known: Mapping[str, str]) -> list[str]:
    """Blanks may part hosts (`gpu-01 gpu-02`), be part of a name (`Rack 3 Node 7`), or lead to a remark."""
    if is_placeholder(part):
        return []
    if part in known:
        return [part]
    words = _BLANKS.split(part)
    numbered = [_NUMBERED_NAME.fullmatch(word) for word in words]
    if all(numbered) and (len({name[1] for name in numbered if name}) == 1 or any(word in known for word in words)):
        return expand_hostlist(",".join(words))
    return [word for word in re.findall(_WORD, part) if word in known and not word.isdigit()] or [part]


def _hosts_in_text(table: Table, text: pl.Series, inventory: Inventory) -> pl.DataFrame:
    """Each `host` that a text says has failed, with the row's `index` and its `part` of the text, if not all is its."""
    named = _named_in(text, table.options.host_pattern, inventory)
    # Most texts name one host and need no reading.
    has_cue = pl.lit(text.str.contains(MAY_BE_IN_PASSING).gather(named["index"]))
    needs_reading = has_cue | (pl.n_unique("word").over("index") > 1)
    asked = named.filter(needs_reading).group_by("index", maintain_order=True).agg("word", "host")
    failed, unclear = [], {}
    for index, words, hosts in asked.iter_rows():
        blame, pairs = read_blame(text[index], dict.fromkeys(words)), list(zip(words, hosts, strict=True))
        failed += [(index, host, blame.failed[word]) for word, host in pairs if word in blame.failed]
        sure = {host for word, host in pairs if word in blame.failed}
        if doubtful := [host for word, host in pairs if word in blame.unclear and host not in sure]:
            unclear[index] = doubtful
    _warn_of_unclear(table, unclear)
    read = pl.DataFrame(failed, _BLAMED, orient="row")
    return pl.concat([read, named.filter(~needs_reading).drop("word")], how="diagonal")


def _warn_of_unclear(table: Table, hosts_by_index: Mapping[int, list[str]]) -> None:
    if hosts_by_index:
        rows = some_rows(table.rows.gather(list(hosts_by_index)), "whose text is unclear")
        hosts = list(dict.fromkeys(host for some in hosts_by_index.values() for host in some))
        warn(
            "import.unclear-hosts",
            Subject("input", table.name),
            f"{table.name} has {rows} on whether {some_of(hosts, 5)} failed too. Such a host gets no failure.",
            "If it did, name the failed hosts in a `host` column, which beats the text.",
        )


def _named_in(text: pl.Series, pattern: str | None, inventory: Inventory) -> pl.DataFrame:
    """The row's `index`, `word` and `host` of what fits the pattern (or its first group), or else the inventory."""
    if pattern:
        try:
            pattern = f"(?i){check_pattern(pattern)}"
        except ValueError as error:
            raise InputError(f"--host-pattern: {error}") from None
    words = (
        text.str.extract_all(pattern or _WORD).to_frame("word").with_row_index().explode("word", empty_as_null=False)
    )
    word = pl.col("word")
    # A bare number in a sentence is an Xid or a slot far more often than a host.
    words = words.with_columns(word.str.extract(pattern).fill_null(word)) if pattern else words
    words = words.filter(real_name(word).is_not_null() if pattern else word.str.contains("[^0-9]"))
    names = _expanded(words["word"])
    if not pattern:
        known = _known(set(names["host"]), inventory)
        names = names.with_columns(pl.col("host").replace_strict(known, default=None, return_dtype=pl.String))
    return words.join(names.drop_nulls(), "word", maintain_order="left_right")


def _expanded(words: pl.Series) -> pl.DataFrame:
    """Each `host` of each distinct `word`."""
    is_list, lists, total = words.str.contains("[", literal=True), [], 0
    for word, repeats in Counter(words.filter(is_list)).items():
        with contextlib.suppress(InputError):  # prose is full of brackets that are no host list
            if (size := count_hostlist(word)) <= _LONGEST_LIST_IN_TEXT:
                lists.append(word)
                total += size * repeats
    if total >= _MOST_IN_TEXTS:
        raise InputError(f"The ranges in the text reach the limit of {_MOST_IN_TEXTS:,} hosts. Import it in parts.")
    plain = words.filter(~is_list).unique().to_frame("word").with_columns(host="word")
    pairs = [(word, host) for word in lists for host in expand_hostlist(word)]
    return pl.concat([plain, pl.DataFrame(pairs, plain.schema, orient="row")])


def _known(words: set[str], inventory: Inventory) -> dict[str, str]:
    """Asked for apart, since `gpu-01.log` beside `gpu-01.example.com` would make the short name ambiguous."""
    dotted = {word for word in words if "." in word}
    return {word: host for some in (dotted, words - dotted) if some for word, host in inventory(some).items()}


def one_host_a_row(table: Table, texts: Sequence[pl.Series], inventory: Inventory) -> Table:
    """Repeat each row for every host in its own cell, or else in the first of the texts that has any.

    Where that text tells of several hosts apart, the column `OWN_WORDS` has each one's part of it.
    """
    rows = table.rows.to_frame("row").with_row_index()
    in_cells = _hosts_in_cells(table, inventory).to_frame("host").with_row_index().explode("host", empty_as_null=False)
    found = pl.concat([_BLAMED.to_frame(), in_cells], how="diagonal")
    for text in texts:
        unsettled = pl.select(pl.when(~rows["index"].is_in(found["index"].implode())).then(text)).to_series()
        blamed = _hosts_in_text(table, unsettled, inventory)
        check_total(blamed.height - blamed["index"].n_unique(), f"{table.name}: the texts of {text.name!r}")
        found = pl.concat([found, blamed])
    check_size(table.name, found.height, 1)
    found = found.unique(["index", "host"], keep="first", maintain_order=True)
    rows = rows.join(found, "index", "left", maintain_order="left_right")
    if (several := rows.filter(pl.col("index").is_duplicated())["row"].unique(maintain_order=True)).len():
        log.info("%s: a failure on each host of %s.", table.name, some_rows(several, "with several"))
    hosts = rows["host"].alias(table.text("host").name)
    return table.take(rows["index"]).with_column("host", hosts).with_column(OWN_WORDS, rows["part"])


def has_range(table: Table) -> pl.Series:
    return table.text("host").str.contains(RANGE)


def with_ranges_expanded(table: Table) -> Table:
    """Repeat a row such as `gpu[01-04]` for each of its hosts. Any other name stays whole."""
    cells, hosts, total = table.text("host"), {}, 0
    for cell, repeats in Counter(cells.filter(has_range(table))).items():
        try:
            check_total(total := total + count_hostlist(cell) * repeats, "The table's hostlists")
        except InputError as error:
            table.refuse("host", cells == cell, f"cannot be read as hosts. {error}")
        hosts[cell] = expand_hostlist(cell)
    if not hosts:
        return table
    rows = _each_cell(cells, hosts).to_frame("host").with_row_index().explode("host", empty_as_null=False)
    return table.take(rows["index"]).with_column("host", rows["host"].alias(cells.name))


def skip_hostless(table: Table, remedy: str = "Check --column host=HEADING.") -> Table:
    named = table.text("host").is_not_null()
    if named.all():
        return table
    if not named.any():
        cells = some_of([repr(cells[0][:40]) for cells in (*table.columns.values(), *table.extra) if cells[0]], 5)
        raise InputError(f"{table.name}: no row names a host. Row {table.rows[0]} has {cells}. {remedy}")
    warn(
        "import.rows-skipped",
        Subject("input", table.name),
        f"{table.name}: skipped {some_rows(table.rows.filter(~named), 'with no host')}.",
    )
    return table.only(named)


def host_names(table: Table, column: str = "host") -> pl.Series:
    hosts = table.text(column).alias("host")
    table.refuse(column, hosts.is_null(), "names no host. Fill it in, or remove the row.")
    table.refuse(column, hosts.str.len_chars() > MAX_NAME, f"is over the limit of {MAX_NAME} characters for a host.")
    table.refuse(column, hosts.str.contains(r"\p{Cc}|^#.*[!?]$"), "is not a host's name. Give one host a row.")
    table.refuse(column, hosts.str.contains(r"\u2026|\.\.\."), "was cut short. Export the table in full, as CSV.")
    table.refuse(column, hosts.str.contains("^#[A-Za-z]"), "seems to be commented out. Remove the row, or its #.")
    return hosts


def some_rows(rows: pl.Series, kind: str) -> str:
    return f"{count_of(rows.len(), 'row')} {kind} (row {some_of(rows.cast(pl.String).to_list(), 5)})"
