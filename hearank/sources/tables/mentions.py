"""Which of the hosts that a ticket's text names have failed. In `a: Xid 79, job moved to b`, only the first has."""

import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

_LIST_GOES_ON = re.compile(r"(?i)[\s,/&+|、]*(and\s+(on\s+)?)?")
_CLAUSE_ENDS = re.compile(r"(?i)[;,\n(\uff0c\uff1b\u3002]|[.!?](\s|$)|\s-+\s|\b(and|but|then|while|so|because)\b")
_TROUBLE = re.compile(
    r"(?i)xid|ecc|\bdbe|fail(?!ed over|over)|fault|error|\bd(ead|ied|own)\b|\blost|missing|crash|\bh[au]ng|broke"
    r"|\bbad\b|off the bus|overheat|unre(sponsive|achable)|not respond|time(d )?out|panic|flap|degraded|problem|issue"
    r"|nvlink|no (power|link|gpu)"
)
_LIKEWISE = re.compile(r"(?i)\b(too|also|same|as well|ditto|likewise)\b")
_NO_TROUBLE = r"no (\w+ )?(error|fault|problem|issue|xid)s?\b"
# What stands before a host that took over the work, and after one that is well. Polars can run these too.
_MOVED = (
    r"(mov|migrat|requeu|reschedul|resubmitt?|shift|switch)(e|ed|ing)?|fail(ed)? ?over|re-?r[au]n|restarted|resumed"
)
_TOOK_OVER = (
    rf"\b({_MOVED})( \w+){{0,3}} (to|onto|on)"
    r"|\b(replaced|swapped) (by|with)|\b(spare|donor|replacement (host|node|is))( is)?"
)
_IS_WELL = (
    r"((is|are|was|were|looks?|seems?|works?) )?(fine|ok|okay|healthy|unaffected|not affected|passed)\b"
    rf"|(took|takes|taking) over|(used )?as (an? |the )?(spare|replacement)|(has|have|had|shows?) {_NO_TROUBLE}"
)
MAY_BE_IN_PASSING = rf"(?i){_TOOK_OVER}|\b({_IS_WELL})"
_COMPARED = (
    r"\b(see( also)?|cf\.?|(un)?like|(same|similar)( \w+)? (as|to)|as|compared (to|with)|not|instead of|rather than|use"
    rf"|using|(reported|noticed|detected) by|(seen|reported|taken|borrowed) from|{_NO_TROUBLE})( on)?|->|→"
)
_BEFORE_A_BYSTANDER = re.compile(rf"(?i)({_TOOK_OVER}|{_COMPARED})[\s:]*(the |host |node |server )*$")
_AFTER_A_BYSTANDER = re.compile(rf"(?i)[\s:]*({_IS_WELL})")
# What stands before each host in `moved from a to b`.
_MOVED_FROM = re.compile(rf"(?i)\b({_MOVED})( \w+){{0,4}} (from|off( of)?)( the| host| node| server)*\s*$")
_TO = re.compile(r"(?i)\s*(\(.*\) )?(over )?(to|onto)( the| host| node| server)*\s*")
_CONTEXT = 200  # characters on each side


class Mention(NamedTuple):
    """One host, or a list of them, with the rest of its clause."""

    names: list[str]
    before: str
    after: str
    begins: int  # where that clause does


class Blame(NamedTuple):
    failed: dict[str, str | None]  # each name with its own part of the text, or None if all of that is about it
    unclear: list[str]  # the names of which the text does not say whether they failed


def read_blame(text: str, names: Collection[str]) -> Blame:
    """`names` are the words of the text that name hosts."""
    if not (names and (mentions := list(_mentions(text, names)))):  # a pattern found them inside longer words
        return Blame(dict.fromkeys(names), [])
    suspects = [one for one in mentions if not _is_in_passing(one)]
    if not (suspects or _names_a_stranger(text, names)):  # the ticket is about one of them, all the same
        suspects = mentions
    failed = [one for one in suspects if _has_failed(one)]
    if len({tuple(one.names) for one in suspects}) <= 1:
        return Blame(dict.fromkeys(suspects[0].names if suspects else []), [])
    sure = {name for one in failed for name in one.names}
    unclear = list(dict.fromkeys(name for one in suspects for name in one.names if name not in sure))
    if len({tuple(one.names) for one in failed}) <= 1:
        return Blame(dict.fromkeys((failed or suspects)[0].names), unclear)
    parts: dict[str, str | None] = {}
    edges = [0, *(one.begins for one in failed[1:]), len(text)]
    for one, start, end in zip(failed, edges, edges[1:], strict=False):
        own = text if _LIKEWISE.search(one.before + one.after) else text[start:end]
        parts |= {name: f"{parts.get(name) or ''} {own}" for name in one.names}
    return Blame(parts, unclear)


def _is_in_passing(one: Mention) -> bool:
    own_trouble = _TROUBLE.search(re.split(r"(?i)\b(?:after|due to|following|since|from)\b", one.after)[0])
    return bool(_AFTER_A_BYSTANDER.match(one.after) or (_BEFORE_A_BYSTANDER.search(one.before) and not own_trouble))


def _names_a_stranger(text: str, names: Collection[str]) -> bool:
    """Whether another word differs from a host's name only in its digits."""
    shapes = {re.sub("[0-9]", "0", name) for name in names}
    return any(word not in names and re.sub("[0-9]", "0", word) in shapes for word in re.findall(r"[\w-]+", text))


def _has_failed(one: Mention) -> bool:
    said = f"{one.before} {one.after}"
    is_heading = not one.before.strip(" [") and one.after.startswith((":", "]"))
    return bool(is_heading or _TROUBLE.search(said) or _LIKEWISE.search(said))


def _mentions(text: str, names: Collection[str]) -> Iterator[Mention]:
    lists = _lists(text, names)
    since = 0
    for at, found in enumerate(lists):
        start, end = found[0].start(), found[-1].end()
        until = lists[at + 1][0].start() if at + 1 < len(lists) else len(text)
        # Words between two hosts of one clause say what the first did, as in `a lost its link to b`.
        breaks = [one.end() for one in _CLAUSE_ENDS.finditer(text, since, start)]
        begins = breaks[-1] if breaks else start if at else 0
        before = text[begins if breaks else since : start][-_CONTEXT:]
        if (
            at
            and _TO.fullmatch(text, since, start)
            and _MOVED_FROM.search(text[: lists[at - 1][0].start()][-_CONTEXT:])
        ):
            before = "moved to "
        elif begins == start and not _BEFORE_A_BYSTANDER.search(before):
            before = ""
        yield Mention([one[0] for one in found], before, _clause_after(text, end, until), begins)
        since = end


def _lists(text: str, names: Collection[str]) -> list[list[re.Match[str]]]:
    """The names in order, those together that only commas and the like part."""
    wanted = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    lists: list[list[re.Match[str]]] = []
    for found in re.finditer(rf"(?<![A-Za-z0-9])({wanted})(?![A-Za-z0-9])", text):
        between = text[lists[-1][-1].end() : found.start()] if lists else None
        if between is not None and _LIST_GOES_ON.fullmatch(between) and not _begins_anew(text, lists[-1][0], found):
            lists[-1].append(found)
        else:
            lists.append([found])
    return lists


def _begins_anew(text: str, first: re.Match[str], found: re.Match[str]) -> bool:
    """As the second name does in `Xid 79 on a, b took over`, where the first has been spoken of already."""
    before, after = text[max(0, first.start() - _CONTEXT) : first.start()], _clause_after(text, found.end(), len(text))
    is_spoken_of = _TROUBLE.search(_CLAUSE_ENDS.split(before)[-1]) or _BEFORE_A_BYSTANDER.search(before)
    return bool(is_spoken_of and (_AFTER_A_BYSTANDER.match(after) or _TROUBLE.search(after)))


def _clause_after(text: str, start: int, until: int) -> str:
    rest = text[start : min(until, start + _CONTEXT)]
    return rest[: found.start()] if (found := _CLAUSE_ENDS.search(rest)) else rest
