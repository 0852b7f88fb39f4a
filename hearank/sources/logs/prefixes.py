"""What stands before a message: a time in one of a dozen forms, and perhaps a host and a program."""

import polars as pl

from hearank.domain.hostlist import MAX_NAME
from hearank.domain.placeholders import real_host
from hearank.sources.logs import bmc
from hearank.sources.logs.distinct import with_each_distinct
from hearank.sources.logs.loki import FABRIC_MANAGER, LABELS, host_in_labels, unwrap_record
from hearank.sources.zones import MONTHS

_NAME = r"\w[\w.:-]*"
_CLOCK = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(?:[.,][0-9]{1,9})?"
_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"
_WEEKDAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) "
_DELTA = r"(?: *< *[0-9.]+ *>)?"
_STAMP = (
    r"^(?:(?P<path>[^\s:]+):(?:[0-9]+:)?|\[pod/(?P<pod>\S+)\] |[0-9]{13}\t)??"  # of grep, kubectl and Grafana
    r"[^0-9A-Za-z_]*?"  # stray bytes
    r"(?:(?:[a-z][a-z0-9_.-]*@)?(?P<relay>(?:[0-9A-Za-z_.:,-]|\[[0-9,-]+\])+): )??"  # of pdsh, clush, dsh and talosctl
    r"(?:(?P<tagged>[a-z][a-z.-]*[0-9][\w.-]*)(?:\t|\] (?:out: )?))??"  # of `parallel --tag`, and of Fabric
    r"(?:(?P<remote_path>[./]?[\w.-]*[./][^\s:]+):(?:[0-9]+:)?)??"  # of a grep that they ran
    r"(?:<[0-9]{1,3}>(?:1 )?|(?P<facility>[a-z][a-z0-9]*) *: *[a-z]+ *: )?"
    r"(?:"
    rf"\[?(?P<iso>{_DATE}[T ]{_CLOCK})(?P<offset>Z|[+-][0-9]{{2}}:?[0-9]{{2}})?(?P<talos>\]:)?\]?"
    r"(?: std(?:out|err) [FP])?"  # a container's log file
    rf"|{_WEEKDAY}(?P<full>{_DATE} {_CLOCK}) (?P<zone>[A-Za-z]+|[+-][0-9]+)"
    rf"|\[?(?:{_WEEKDAY})?(?P<month>(?i-u:{'|'.join(MONTHS)})) {{0,2}}(?P<day>[0-9]{{1,2}}) "
    r"(?:(?P<year_first>[0-9]{4}) )?"  # the fabric manager
    rf"(?:(?P<clock>{_CLOCK})(?:(?: (?P<year>[0-9]{{4}}))?{_DELTA}\])?|(?P<minute>[0-9]{{2}}:[0-9]{{2}})\])"
    r"|(?P<epoch>[0-9]{9,10}\.[0-9]{1,9})"
    rf"|\[ *(?P<uptime>[0-9]{{1,9}}(?:\.[0-9]{{1,9}})?){_DELTA} *\]"
    r"|\[ *(?P<relative>\+)[0-9.]+\]"  # of `dmesg -H`, where its minute is not known
    r"|[0-9]+,[0-9]+,(?P<micros>[0-9]{1,15}),[^;]*;"  # /dev/kmsg
    r")"
)
# How the stamps of dmesg and its kin end. They print only the kernel's lines, so no tag follows.
_OF_DMESG = r"(?:\]:?|;|,[0-9]+[+-][0-9:]+)$"
_OF_A_DAEMON = rf"\[{_DATE}[^\]]*\]$"  # as Slurm's and many others' logs have it, and no dmesg
_HOST = rf"{_NAME}|[\[(<][A-Za-z/]+[\])>]|-"  # a placeholder may stand for it
_KERNEL = rf"^(?: +({_HOST}))??(?: kern\.[a-z]+)? +kernel(?:\[[0-9]*\])?(?::| - )"
# The fabric manager's lines are taken like the kernel's: in a journal, or in its own log.
_OF_FABRIC_MANAGER = (
    rf"^((?: +(?:{_HOST}))??)(?:(?: [a-z0-9]+\.[a-z]+)? +{FABRIC_MANAGER}(?:\[[0-9]*\])?(?::| [0-9]+ - )"
    r"| +\[[A-Z]+\] \[tid [0-9]+\])"
)
_BRACKETS = r"(?:\s|\[[^\]]*\])*"
# A line with no tag is still known by how a driver begins it.
_DRIVER = (
    rf"NVRM: |nvidia-nvswitch[0-9]*: |SXid \(|EDAC |mce: |{bmc.OPENING}|[a-z0-9_]+ [0-9a-f]{{4,8}}:[0-9a-f:.]{{7}}[: ]"
)
_UNTAGGED = rf"^((?: +\w[\w.-]*)??)(\s{_BRACKETS}(?:{_DRIVER}))"
_PROGRAM = rf"^(?: +{_NAME})?(?: [a-z0-9]+\.[a-z]+)? +[^\s:]+:(?:\s|$)|^ {_NAME} \S+ (?:-|[0-9]+) \S+ [-\[]"
_PROGRAM_IN_DMESG = rf"^ *(?:{_NAME} +)?[^\s:]+\[[0-9]+\]: "
# Between the tag and the message: RFC 5424's empty fields and data, the uptime, the thread, and rsyslog's count.
_PADDING = r'^(?:\s|- |\[ *[TC]?[0-9.]+\]|\[[^\s\]]+ [^\s\]]+="[^\]]*\]|message repeated [0-9]+ times: \[)*'
_GOES_ON = r"\r?\n.*?(NVRM: (?:\(PCI ID|fallen))"  # the second and third lines of a lost GPU


def split_prefixes(lines: pl.DataFrame) -> pl.DataFrame:
    """Add to each line's `text` its `stamp` and the parts of that, its `host`, its `sender` and its message's `body`.

    The sender is `kernel`, `program`, or null where the line's form is not known. A line `is_nameless` if it has a
    placeholder for its host. A `relay` may be a list of hosts, and is then not its `host`.
    """
    split, host = _split_relayed(_split(lines, is_relayed=False)), pl.col("host")
    split = with_each_distinct(split, "host", lambda hosts: hosts.with_columns(is_nameless=real_host(host).is_null()))
    relay = pl.when(~pl.col("relay").str.contains(r"[,\[]")).then("relay")
    host = pl.coalesce(pl.when(~pl.col("is_nameless")).then(host), relay)
    return split.with_columns(host=pl.when(host.str.len_chars() <= MAX_NAME).then(host))


def _split_relayed(split: pl.DataFrame) -> pl.DataFrame:
    if not (relayed := split["rest"].str.contains(LABELS) & split["stamp"].is_not_null()).any():
        return split
    # What a log server relays may have a prefix of its own, whose host is nearer to the truth.
    entries = split.filter(relayed).select(
        labels=pl.col("rest").str.extract(LABELS, 0), text=pl.col("rest").str.replace(LABELS, "")
    )
    entries = unwrap_record(with_each_distinct(entries, "labels", host_in_labels)).with_row_index("entry")
    if has_merged := entries["text"].str.contains("\n", literal=True).any():  # each of an entry's lines gets a row
        lines = entries["text"].str.replace_all(_GOES_ON, " $1").str.split("\n")
        entries = entries.with_columns(text=lines).explode("text", empty_as_null=False)
        rows = pl.concat([(~relayed).arg_true(), relayed.arg_true()[entries["entry"]]]).sort()
        split, relayed = split[rows], relayed[rows]
    inner = _split(entries.select("entry", "text"), is_relayed=True).with_columns(own=real_host(pl.col("host")))
    inner = (_going_on(inner) if has_merged else inner).select(
        "body",
        host=pl.coalesce("own", entries["host"], "host"),
        sender=pl.when(entries["of_program"]).then(pl.lit("program")).otherwise("sender"),
    )
    return split.with_columns(split[column.name].scatter(relayed.arg_true(), column) for column in inner)


def _going_on(lines: pl.DataFrame) -> pl.DataFrame:
    """A further line of an `entry` that has no prefix takes its `own` host and its sender from the message above.

    A program may quote dmesg's stamps, so those begin a message only in an entry that opens with one.
    """
    is_stamped, of_dmesg = pl.col("stamp").is_not_null(), pl.col("of_dmesg")
    begins = is_stamped & (~of_dmesg | (is_stamped & of_dmesg).first().over("entry"))
    is_quoted = pl.col("tag").is_null() & (pl.first("sender").over("entry", "message") == "program")
    return lines.with_columns(message=begins.cum_sum()).with_columns(
        own=pl.col("own").forward_fill().over("entry"),
        sender=pl.when(is_quoted).then(pl.lit("program")).otherwise("sender"),
    )


def _split(lines: pl.DataFrame, *, is_relayed: bool) -> pl.DataFrame:
    """Patterns are far quicker to cut off than to take apart, so only distinct stamps and tags are taken apart."""
    text, rest, stamp, body = pl.col("text"), pl.col("rest"), pl.col("stamp"), pl.col("body")
    lines = lines.with_columns(rest=text.str.replace(_STAMP, "")).with_columns(stamp=_cut_off(text, rest))
    lines = with_each_distinct(lines, "stamp", _parts_of_stamps).with_columns(
        pl.col("of_dmesg").fill_null(is_relayed), rest=pl.when(stamp.is_null()).then(" " + rest).otherwise(rest)
    )
    lines = lines.with_columns(rest.str.replace(_OF_FABRIC_MANAGER, "$1 kernel:"))
    of_dmesg, tagged = pl.col("of_dmesg"), pl.col("tag").is_not_null()
    untagged = pl.when(~of_dmesg, ~rest.str.contains(_KERNEL)).then(rest)
    lines = (
        lines.with_columns(rest=pl.coalesce(untagged.str.replace(_UNTAGGED, "$1 kernel:$2"), rest))
        .with_columns(body=rest.str.replace(_KERNEL, ""))
        .with_columns(tag=_cut_off(rest, body), body=body.str.replace(_PADDING, ""))
    )
    lines = with_each_distinct(lines, "tag", lambda tags: tags.with_columns(host=pl.col("tag").str.extract(_KERNEL)))
    bare = pl.when(~tagged).then(rest)
    quotes = bare.str.contains(r"NVRM: |SXid \(") & ~bare.str.contains(rf"^{_BRACKETS}(?:{_DRIVER})")
    is_talos_itself = pl.col("talos").is_not_null() & (pl.col("facility").fill_null("kern") != "kern")
    in_dmesg = quotes | is_talos_itself | bare.str.contains(_PROGRAM_IN_DMESG)
    return lines.with_columns(
        sender=pl.when(~tagged, pl.when(of_dmesg).then(in_dmesg).otherwise(bare.str.contains(_PROGRAM)))
        .then(pl.lit("program"))
        .when(tagged | of_dmesg)
        .then(pl.lit("kernel")),
    )


def _parts_of_stamps(stamps: pl.DataFrame) -> pl.DataFrame:
    stamp = pl.col("stamp")
    of_dmesg = stamp.str.contains(_OF_DMESG) & ~stamp.str.contains(_OF_A_DAEMON)
    parts = stamps.with_columns(stamp.str.extract_groups(_STAMP).struct.unnest(), of_dmesg=of_dmesg)
    relay = pl.coalesce("relay", "tagged")
    is_task = relay.str.contains("^[0-9]+$")  # `srun --label` numbers them
    is_file = relay.str.contains(r"\.(?:log|txt|out)$|(?:^|[._-])sel(?:$|[._-])")  # grep's, before a leading blank
    return parts.with_columns(
        year=pl.coalesce("year", "year_first"),
        relay=pl.when(relay != "kernel", ~is_task, ~is_file).then(real_host(relay)),
        path=pl.coalesce(
            "remote_path", "path", "pod", pl.when(is_task).then("task " + relay).when(is_file).then(relay)
        ),
    )


def _cut_off(text: pl.Expr, rest: pl.Expr) -> pl.Expr:
    """What stood before the rest, or null."""
    return pl.when(rest.str.len_bytes() < text.str.len_bytes()).then(text.str.strip_suffix(rest))
