"""What a reason says: that of a drain, or the name of a node's condition. It must name a fault to count as one."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter

import polars as pl

from hearank.history.events.health import BY_XID
from hearank.history.events.reason_numbers import MISCOUNT, with_count_read, xid_codes
from hearank.settings.section import Pattern, Section

NOT_FAILURES = ("warning", "application", "ignored")
_BY_HOSTS_XID = "xid, unless a job's"  # which may be the mere result of a fault that the reason names too


class ReasonRule(Section):
    pattern: Pattern
    outcome: str
    vague: bool = False  # it names no hardware, so it does not count during a maintenance reservation


_PART = (
    r"\b([cg]pu|dimm|ram|memory|hbm|psu|power supply|fan|pump|disk|ssd|nvme|raid|pcie?|riser|(mother|base|main)?board"
    r"|bmc|hca|nic|rnic|ib|infini ?band|mlx|roce|cable|transceiver|optic(al module)?|hardware|hw)s?[0-9]*"
)
_LINK = r"(nv ?link|nv ?switch)s?[0-9]*"
# Only these may stand between a part and its trouble, or "GPU node down for patching" would name a fault.
_THEN = (
    r"([ #:=-]+([a-z]{0,2}[0-9][\w:.]*|[a-h]|is|are|has|have|was|went|keeps|card|device|module|link|port|pci|speed"
    r"|width|sensor|bus|gid|unknown?|training|redundancy|p2p|bandwidth|temp(erature)?|too|fs))*[ #:=-]+"
)
_BROKEN = r"(fail(ed|ing|ures?|s)?|faulty|dead|died|bad|broken|defective|burnt|lost|missing|not (found|detected))\b"
_AILING = (
    r"(err(ors?|s)?|faults?|problems?|issues?|down|flap\w*|degraded|inactive|unhealthy|healthy=false|hung|hangs?"
    r"|unresponsive|not (responding|working)|unusable|malfunction\w*|time(d )?outs?|critical|hot"
    r"|(health ?)?(check|test|diag)s? fail\w*)\b"
)
_LEVEL = r"(\W+(r|run|level) ?[0-9])?"  # of DCGM's diagnostics
# A fault that is denied, looked for or guarded against is none of this host's.
_UNSAID = (
    r"\b(no|without|zero|not an?|(check|scan|test)\w* for) (\w+ ){0,2}(error|fault|failure|problem|issue|xid)s?\b"
    r"|\b(firmware|driver|bios|kernel|patch)( \w+){0,2} (fix|workaround|mitigat|prevent|avoid)[^;,]*"
    r"|\b(up(grad|dat)|patch)\w* for (the )?xids? [0-9/, ]+(fix|workaround|mitigation)"
    r"|\bxids?( (errors?|count|check))*[ :=]+(0|none|ok|pass(ed)?|clean)\b|\b0 xids?\b( errors)?"
    r"|\b(check )?(gpu count|ecc|nv ?link|gsp|hardware|health)( errors?)?( ?check)?s?[ :=]+(ok|pass(ed)?|clean)\b"
    r"|(^|[,;(] ?|\b(found|with) )0 ([a-z]+ ){0,2}(error|fault|failure)s\b|\bnot a false (alarm|positive)"
    r"|gres/gpu count (changed|repeated)|\bxid (alerting|monitoring|exporter|collector|handling)\b"
    r"|\bdown (for|until|during)\b|\bout of memory"  # nor are these faults, though they read like one
)
_NOT_FATAL = r"\bnon-?(critical|fatal) s?xid|\bsxid( errors?)?( ?\([^)]*\))?[ :,(0-9]+non-?fatal"
WARNING_SIGNS = (
    r"\bcorrect(able|ed)\b|single[ -]bit|\bsbes?\b|pending.*(remap|retire)|(remap|retire).*pending"
    r"|\bremapped rows?|\bretired pages?"
)

# Each has an outcome and a pattern, and the first that is found in `_as_words` decides. These name what broke, so
# they come before all words of planned work, and count in a maintenance reservation too.
_FAULTS = (
    ("ignored", r"\bfalse (alarm|positive)"),
    (_BY_HOSTS_XID, r"\bxid"),
    # The names of pods, jobs and processes in these mean nothing: Slinky, Soperator, ParallelCluster.
    ("ignored", r"^hearank\b|^slurm-operator: (pod|node) (\(|is\b)|^\[user problem\]|^\(code:"),
    ("gpu_lost", rf"off? (of )?(the )?(pcie? )?bus\b|\bgpu fallen off|{MISCOUNT}"),
    ("gpu_lost", rf"\bgpus?[0-9]*{_THEN}(lost|missing|not (found|detected))|\b(lost|missing) (an? |[0-9] )?gpu"),
    ("gpu_lost", r"unable to determine .*\bhandle|no devices were found"),
    ("row_remap", rf"remap\w*{_THEN}(fail|error)|fail\w* (to )?(row[ -]?)?remap"),
    ("warning", r"uncorrectable (row[ -]?)?remap"),
    ("other", r"\b(dimm|edac|pcie?|aer|cpu)[^;]*\b(un|non)-?correct|\b(un|non)-?correct[^;]*\b(dimm|pcie?)"),
    ("dbe", r"\b(un|non)-?correct(able|ed)|\buncontained|double[ -]bit|\bdbes?\b"),
    ("nvlink", rf"{_LINK}{_THEN}{_BROKEN}|\b{_BROKEN} {_LINK}|\bxid74reg"),  # the last is NVSentinel's
    ("other", rf"{_PART}{_THEN}{_BROKEN}|\b(bad|dead|failed|failing|faulty|broken|defective) {_PART}\b"),
    (BY_XID, r"\bxid"),
    ("application", r"\bxid user app"),  # HyperPod's
    # From here on, the errors may be those that the hardware corrected.
    ("warning", rf"{WARNING_SIGNS}|{_NOT_FATAL}"),
    ("dbe", rf"\becc{_THEN}({_AILING}|{_BROKEN})"),
    ("nvlink", rf"{_LINK}{_THEN}{_AILING}|\bsxid"),
    ("gsp", rf"\bgsp( rpc| firmware)?{_THEN}({_AILING}|{_BROKEN}|crash)"),
    ("other", rf"{_PART}{_THEN}{_AILING}|\b(link (speed|width)|bandwidth)( is)? low|\blink (is )?(down|flap)"),
    ("other", r"\blink (speed|width)[^;]*\b(expected|d(own|e)graded)|\b(bandwidth|busbw)[^;]*\bbelow\b"),
    ("other", r"\bxid|machine check|\bmce\b|overheat|thermal (trip|shutdown|runaway)|(coolant|liquid|water) leak"),
    ("other", rf"\bgpus?[0-9]*{_THEN}(requires (a )?reset|reset (is )?required)"),  # the driver's own words
    ("other", r"kernel (panic|deadlock|oops)|data corruption|\bi/o error"),
    ("other", r"nvidia-smi\W+(hang|hung|time|(has )?fail)|\b(won'?t|not|fails to|failed to) (boot|post)\b"),
    ("other", r"read-?only file ?system|\b(fs|file ?system)( is)? read-?only|\bxfs (has )?shutdown"),
)
# These say that the host stopped working, but not what broke.
_BREAKDOWNS = (
    ("warning", r"scheduled event"),  # the cloud will move or retire the machine
    ("other", r"reboot timed out|unhealthy node"),  # Slurm adds the first to whatever the reboot's reason was
    ("other", rf"\b(health ?check|diag(nostic)?|burn-?in|test)s?{_LEVEL}\W+fail"),
    ("other", r"\bfail(ed|ing|s) (\w+ ){0,2}(health ?check|diag|burn-?in|stress test)"),
    ("other", r"\b(node|host|server|system|kernel) crash"),
)
_PLANS = (
    # Slurm's own bookkeeping, and requested reboots.
    r"\bpower(ed|ing)?[ -]?(down|sav)|^future$|^(cold-start|first registration|node-update|set to state=future)",
    r"\breboot (complete|cancel|asap|requested|issued)|rolling reboot",
    r"(enabl|disabl|toggl)\w+ ecc|\becc (mode|setting|config)|\bhealth ?checks? (is )?(running|in progress)",
    r"\b(maint(enance)?|planned|scheduled|up(grad|dat)(e|es|ing)|patch(es|ing)?|burn-?in)\b",
    r"\b(re-?(imag|install|provision|cabl|rack)|decommission|reserv(ed|ation)|benchmark|relocat|migrat)",
    r"\b(test(s|ing)?|mov(e|ed|ing)|(running|manual|routine) (\w+ )?(health ?check|diag\w*)s?)\b",
)
# Mere names of what tends to break, which say enough where no work is planned.
_MENTIONS = (
    ("dbe", r"\becc\b|^gpu mem watch"),
    ("nvlink", _LINK),
    ("gsp", r"\bgsp\b"),
    ("other", rf"\brma\b|\bhardware\b|\b(replac|reseat|swap)\w* (the |an? )?{_PART}\b|{_PART}{_THEN}(replac|reseat)"),
    ("warning", r"^nhc: check (\w+ ){1,2}(persistence|mode|version)\b"),  # of a setting
    # The checks of NHC that look at hardware, and NVSentinel's conditions, which it sets only for a fatal result.
    ("other", r"^nhc: check (hw|gpu|nv|ib)|^gpu \w+ watch|^multiple remediations"),
    ("other", r"^(infini band|ethernet) (state|degradation) check|^(sys logs|repeated) nic (driver error|degradation)"),
)
_SYMPTOMS = (
    # The cloud may have had no capacity, or software may be at fault.
    ("warning", r"resume timeout|failure when resuming|^\[software problem\]|^duplicate jobid"),
    ("warning", r"^batch job complete|kill task failed|\b(pro|epi)log (error|fail|not responding|time)|\bremap"),
    ("other", r"not responding|unexpected(ly)? reboot|health ?check|^\[node problem\]|unplanned|^crash|^(dead|hung)\b"),
    # Clusters that grow and shrink, in a cloud or on Kubernetes.
    ("ignored", r"\bscal(e|ed|ing)[ -]?(in|down)\b|autoscaler|\bpod\b.*(terminat|delet|evict)|cordon|\brollout\b"),
    ("ignored", r"^slurm-operator: [^(]|(stopp|start)(ing|ed) (the )?cluster|inactive partition"),
    ("ignored", r"^soperator auto-healing|^cyclecloud no node|insufficient[\w ]*capacity|capacity block"),
    ("ignored", r"pool exhausted|quota exceeded|\bpreempted|\bspot (instance|interr)"),
)


def judge_reasons(
    reasons: pl.Series, is_reserved: pl.Series, xids: Mapping[int, str], site_rules: Sequence[ReasonRule] = ()
) -> pl.Series:
    """The outcome of each, or null where no rule knows it. A site's rules come first, and see it as it was written."""
    asked = pl.DataFrame({"reason": reasons, "reserved": is_reserved})
    reason, words, anytime = pl.col("reason"), pl.col("words"), pl.lit(True)
    outside_reservations = ~pl.col("reserved")
    rules = [
        (rule.outcome, reason.str.contains(f"(?i){rule.pattern}") & (outside_reservations if rule.vague else anytime))
        for rule in site_rules
    ]
    for group, applies in (
        (_FAULTS, anytime),
        (_BREAKDOWNS, outside_reservations),
        ([("ignored", pattern) for pattern in _PLANS], anytime),
        (_MENTIONS, anytime),
        (_SYMPTOMS, outside_reservations),
    ):
        for outcome, alike in groupby(group, itemgetter(0)):  # as one pattern, since each takes a while to compile
            rules.append((outcome, words.str.contains("|".join(pattern for _, pattern in alike)) & applies))
    judged = (
        asked.drop_nulls()
        .unique()
        .with_columns(words=_as_words(reason))
        .pipe(with_count_read)
        .with_columns(codes=xid_codes(words))
        .with_columns(xid=_gravest_xid(xids).replace_strict(xids, default=None, return_dtype=pl.String))
        .select("reason", "reserved", outcome=pl.coalesce(pl.when(fits).then(_given(to)) for to, fits in rules))
    )
    return asked.join(judged, on=asked.columns, how="left", maintain_order="left")["outcome"]


def named_xids(reasons: pl.Series, xids: Mapping[int, str]) -> pl.Series:
    """The gravest that each names."""
    asked = reasons.to_frame("reason")
    named = asked.drop_nulls().unique().with_columns(codes=xid_codes(_as_words(pl.col("reason"))))
    return asked.join(named, on="reason", how="left", maintain_order="left").select(_gravest_xid(xids)).to_series()


def _as_words(reason: pl.Expr) -> pl.Expr:
    """`SysLogsXIDError` and `check_gpu_count` become words in lower case."""
    parted = reason.str.replace_all("([a-z])([A-Z])|_", "$1 $2").str.replace_all("([A-Z]{3})([A-Z][a-z]{2})", "$1 $2")
    return parted.str.to_lowercase().str.replace_all(r"\b\(s\)", "s").str.replace_all(_UNSAID, "")


def _gravest_xid(xids: Mapping[int, str]) -> pl.Expr:
    """The first of the `codes` that is a failure, or else known. A job's fault may come before the hardware's."""
    failures = [xid for xid, outcome in xids.items() if outcome not in NOT_FAILURES]
    kinds = pl.element().is_in(failures), pl.element().is_in(list(xids))
    codes = pl.col("codes")
    return pl.coalesce(*(codes.list.filter(kind).list.first() for kind in kinds), codes.list.first())


def _given(outcome: str) -> pl.Expr:
    xid = pl.col("xid")
    return {BY_XID: xid, _BY_HOSTS_XID: pl.when(xid != "application").then(xid)}.get(outcome, pl.lit(outcome))
