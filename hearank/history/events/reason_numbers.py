"""The numbers in a reason that mean something: Xids' codes, and a count of GPUs. Reasons come as lower-case words."""

from functools import reduce

import polars as pl

_N = r"[0-9]{1,3}\b"
_OF_A_CARD = r" ?\((pci|[0-9a-f]{4}:)[^)]*\)|\{\w+=[^}]*\}"  # its address, or a metric's labels
# Straight after the word, a number is a code whatever follows it.
_PLAIN_XID = rf"\bxid\W{{0,3}}{_N}(/{_N})*|\bxid[0-9]{{1,3}}(error|warning)"
# Further off, it may be an amount, a time or a card's index.
_NO_CODE = (
    r"\b[0-9]+([.:-][0-9]+)+|\b[0-9]+ ?%|\bgpus [0-9]+(, ?[0-9])+\b|\bgpus?[ #]?[0-9]+\b"
    r"|\b[0-9]+ (of|out of) [0-9]+|\b[0-9]+ ?(x|s|m|h|d|total|new|(sec|second|min|minute|hr|hour|day)s?)\b"
    r"|\b[0-9]+ (gpu|card|device|node|host|job|rank|task|pod|time|error|event|occurrence|line|hit|xid)s\b"
    r"|\b1 (gpu|card|device|node|host|job|time|error|event|occurrence)\b"
    r"|\b(errors|events|xids)\W+[0-9]+ (in the|in last|in [0-9]+|within|since|per|today)\b"
)
_GAP = r"""[ :=#\[({'"-]*"""
_FILLER = (
    rf"({_GAP}(critical|fatal|errors?|errs?|codes?|events?|faults?|number|detected|found|seen|reported|observed|logged"
    r"|occurred|is|was|were|on|in|the|dmesg|syslog|kernel|logs?)\b)*"
)
_MORE = rf"""(([/,&+ '"]|and)+{_N})"""
_WORDY_XID = (
    rf"\bxid(s| (errors|codes|events))\b{_FILLER}{_GAP}{_N}{_MORE}*"
    # After the singular, a further number is a code only if it counts nothing, unlike that of "Xid 13, 48 workers".
    rf"|\bxid{_FILLER}{_GAP}{_N}({_MORE}+ ?($|[,;.)\]'\"]|(on|in|detected|found|seen)\b))?"
)

_COUNT = r"(gpus?|nvidia devices?) (count|num)\b|\bnum(ber of)? gpus"
_OF_GPUS = rf"\b({_COUNT})|[0-9] ((nvidia )?gpu|nvidia device)s?\b|\bgpus\W+(expect|found)|(expected|found) gpus"
_OF_OTHER_THINGS = (
    r"\b(free|idle|in use|busy|allocated|requested|mig)\b|[0-9] (active )?(nv ?link|hca|nic|ib|link|port|lane)"
)
_SEEN = (
    r"(found|got|detected|discovered|sees|saw|shows|lists|reports|reported|present|visible|enumerated|actual"
    r"|counted|online)"
)
_NOUN = r"( (nvidia )?gpus?( count)?)?"
_EXPECTED = (
    rf"\b(?:expect(?:ed|s|ing)?|should|required|want(?:ed)?)( to)?( (see|find|have|be))?{_NOUN}[ :=(]*(?<n>{_N})",
    rf"\b(?<n>{_N}){_NOUN} (expected|required)",
    rf"\bexpected, (?<n>{_N})",
)
_FOUND = (
    rf"\b({_SEEN}|only|has|{_COUNT}){_NOUN}( is)?( only)?[ :=,(]*(?<n>{_N})",
    rf"\b(?<n>{_N}){_NOUN}( are| were)? {_SEEN}",
)
_OUT_OF = r"(?: ?/ ?| of | out of | ?< ?| ?!= ?| instead of | vs\.? )"
_ENDS = rf"( are| were)?( {_SEEN}| in nvidia-smi| on the bus| ?$| ?[,;.:()\[])"
_PAIRS = (
    rf"(?:^|: |\bonly |\b{_SEEN} )(?<n>{_N}){_OUT_OF}(?<of>{_N}) gpus{_ENDS}",
    rf"\b(?<n>{_N}){_OUT_OF}(?<of>{_N}) gpus( are| were)? {_SEEN} ?($|[,;.(]|in |by )",
    rf"\b({_COUNT}|gpus {_SEEN})( mismatch| is)?[ :=(]*(?<n>{_N}){_OUT_OF}(?<of>{_N})",
    rf"\b(?<n>{_N}) gpus?( {_SEEN})?,? instead of (?<of>{_N})",
)
# With no figures to go by, a check is taken at its word.
MISCOUNT = (
    r"gres/gpu count|\bcheck gpu count"
    rf"|\b({_COUNT}|dcgm fr device count)( check| test| is)?\W+(mismatch|wrong|(too )?low|fail)"
    rf"|\b(wrong|incorrect|invalid|unexpected|low) ({_COUNT})|\b(too few|fewer|not enough) gpus\b"
    rf"|\bonly {_N} gpus?( are| were)? {_SEEN}|\b{_SEEN} only {_N} gpus?{_ENDS}|\bno gpus?( are| were)? {_SEEN}"
    rf"|\b(less|fewer) than {_N} gpus( are| were)? {_SEEN}|\b(missing|lost) [1-9] (of|out of) {_N} gpus"
)


def xid_codes(words: pl.Expr) -> pl.Expr:
    """A list of those that each reason names."""
    words = words.str.replace_all(_OF_A_CARD, "")
    named = words.str.extract_all(_PLAIN_XID), words.str.replace_all(_NO_CODE, "").str.extract_all(_WORDY_XID)
    return pl.concat_list(named).list.join(" ").str.extract_all("[0-9]+").cast(pl.List(pl.Int64))


def with_count_read(reasons: pl.DataFrame) -> pl.DataFrame:
    """Where the `words` give the GPUs that were found and those expected, have them say what that comes to."""
    words = pl.col("words")
    if not reasons["words"].str.contains(_OF_GPUS).any():  # which saves compiling the patterns
        return reasons

    def first(patterns: tuple[str, ...], group: str = "n", text: pl.Expr = words) -> pl.Expr:
        return pl.coalesce(text.str.extract_groups(one).struct[group] for one in patterns).cast(pl.Int64)

    rest = reduce(lambda text, pattern: text.str.replace(pattern, ";"), _EXPECTED, words)
    lacking = pl.coalesce(first(_PAIRS, "of") - first(_PAIRS), first(_EXPECTED) - first(_FOUND, text=rest))
    is_count = words.str.contains(_OF_GPUS) & ~words.str.contains(_OF_OTHER_THINGS)
    counted = reasons.with_columns(lacking=pl.when(is_count).then(lacking))
    said = pl.when(pl.col("lacking") > 0).then(words + "; gpu missing").otherwise(words.str.replace_all(MISCOUNT, ""))
    return counted.with_columns(words=pl.when(pl.col("lacking").is_null()).then(words).otherwise(said)).drop("lacking")
