"""The week in words, the same for a chat and for the page. It names only a few of each kind, in any fleet."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime

from hearank.advice.measured import say_assumed
from hearank.advice.week import Review
from hearank.advice.week.failures import MOST_NAMED, Period
from hearank.advice.week.flagged import PERCENT
from hearank.core import count_of, format_duration, some_of
from hearank.core.text import about
from hearank.domain.actions import say_action
from hearank.domain.observation import UNOBSERVED_AFTER
from hearank.domain.slowdowns import say_spell
from hearank.report.markdown import defused, name, sentence

_MOST_DUE, _MOST_CAUSES = 5, 5
_LONGEST_SUBJECT = 128  # a host, a slot and a UUID
_LITTLE_SEEN = 0.2  # a week of which more was unobserved is no yardstick


def as_markdown(review: Review) -> str:
    """With no table or heading, which chats lack."""
    title = (
        f"**{'SIMULATED DATA. ' if review.simulated else ''}The week to {_moment(review.end)} UTC, "
        f"on {count_of(review.hosts, 'host')}**"
    )
    parts = ("\n".join([f"**{head}**", *(f"- {line}" for line in lines)]) for head, lines in sections(review).items())
    return defused("\n\n".join([title, *parts])) + "\n"


def sections(review: Review) -> dict[str, list[str]]:
    """Lines by heading. Their only markup is `code`."""
    parts = {
        "Not seen": _unobserved(review),
        "Rollouts": _said(review, "rollout.", MOST_NAMED),
        "Failures": _failures(review),
        "Flagged beforehand": _flagged(review),
        "Slow cards and links": _slow(review),
        "Jobs": _jobs(review),
        "Actions": _actions(review),
        "Due": _due(review),
    }
    return {heading: lines for heading, part in parts.items() if (lines := list(part))}


def _unobserved(review: Review) -> Iterator[str]:
    week = review.week
    if week.unobserved_hours:
        yield (
            f"{_share(week.unobserved_share)} of the fleet's time was unobserved: {_hours(week.unobserved_hours)} on "
            f"{count_of(week.unobserved_hosts, 'host')}. Failures then may be missing."
        )
    if review.end - review.data_until > UNOBSERVED_AFTER:
        yield f"The evidence is known to reach only to {_moment(review.data_until)}."


def _failures(review: Review) -> Iterator[str]:
    week, failed = review.week, review.failures
    if week.failures:
        causes = _counts(failed.by_category, _MOST_CAUSES)
        yield f"{count_of(week.failures, 'failure')} on {count_of(failed.hosts, 'host')}: {causes}."
    else:
        yield "No failure is on record." if any(_unobserved(review)) else "No host failed."
    if week.down_hours or failed.untimed:
        share = f", or {_share(week.down_hours / week.host_hours)} of the fleet's time" if week.host_hours else ""
        untimed = f" {count_of(failed.untimed, 'failure has', 'failures have')} no length on record."
        down = f" {count_of(failed.still_down, 'host is', 'hosts are')} still down." if failed.still_down else ""
        lasted = f"Down for {_hours(week.down_hours)}{share}." if week.down_hours else ""
        yield f"{lasted}{untimed if failed.untimed else ''}{down}".strip()
    yield _weeks_before(review.earlier)
    if failed.longest:
        longest = (
            f"{name(one['host'])} {format_duration((one['end'] or review.end) - one['start'])}"
            f"{'' if one['end'] else ' so far'} ({name(one['category'])})"
            for one in failed.longest
        )
        yield f"Longest: {', '.join(longest)}."
    if failed.repeats:
        yield f"More than once: {_counts(failed.repeats, MOST_NAMED)}."
    if failed.outages:
        outages = [f"{count_of(one['hosts'], 'host')} on {_moment(one['start'])}" for one in failed.outages]
        yield f"Beside those, {count_of(len(outages), 'outage')}: {some_of(outages, MOST_NAMED, '; ')}."


def _weeks_before(earlier: list[Period]) -> str:
    is_seen = [one.unobserved_share <= _LITTLE_SEEN for one in earlier]
    if not any(is_seen):
        return "The weeks before were too little observed to compare with."

    def each(figures: Iterable[str]) -> str:
        return " / ".join(figure if seen else "?" for figure, seen in zip(figures, is_seen, strict=True))

    # Failures that have no length on record did not take no time.
    down = f", and {each(f'{one.down_hours:,.0f}' for one in earlier)} host-hours down"
    return (
        f"The weeks before, newest first: {each(f'{one.failures:,}' for one in earlier)} failures"
        f"{down if any(one.down_hours for one in earlier) else ''}."
        f"{'' if all(is_seen) else ' A ? is a week too little observed.'}"
    )


def _flagged(review: Review) -> Iterator[str]:
    flagged, failures = review.flagged, review.week.failures
    if not flagged.had_list:
        yield "No list stood this week, so nothing could be flagged. `hearank run` makes one each night."
        return
    if not flagged.judged:
        yield "No list stood before any of these failures." if failures else "There was no failure to flag."
        return
    newest, daily, counted, chance = (
        f"{figure:,.1f}".removesuffix(".0")
        for figure in (flagged.by_newest_list, flagged.by_daily_list, flagged.by_count, flagged.by_chance)
    )
    yield (
        f"{newest} of {count_of(flagged.judged, 'failure')} struck the top {PERCENT}% of the list that stood then"
        f"{'' if newest == daily else f', and {daily} that of the daily list'}. "
        f"A plain daily count of past failures had {counted}, and chance would have {chance}."
    )
    if unlisted := failures - flagged.judged:
        yield f"No list stood before the other {unlisted:,}."
    yield "One week is little to judge by: `hearank scorecard` has more, with intervals."


def _slow(review: Review) -> Iterator[str]:
    slow, doubts = review.slow, list(_said(review, "slow.", 1))
    if slow.worst:
        yield f"{slow.found:,} found, {slow.ended:,} ended, {slow.lasting:,} still slow."
    elif not doubts:
        yield "None."
    yield from (f"{name(spell['host'])}: {sentence(say_spell(spell, review.end))}." for spell in slow.worst)
    yield from doubts


def _jobs(review: Review) -> Iterator[str]:
    if not (jobs := review.jobs):
        yield "No recent job is on record, so no loss or saving is stated. `hearank import jobs` adds them."
        return
    if not jobs.jobs:
        yield "No job on record ended this week."
    else:
        slowed = f", and slow GPUs {about(jobs.gpu_hours_slowed)}" if jobs.gpu_hours_slowed else ""
        cost = f" cost {about(jobs.gpu_hours_lost)} GPU-hours{slowed}: about {about(jobs.money_lost)} {jobs.currency}"
        stops = f"{count_of(jobs.interruptions, 'interruption')} of {count_of(jobs.jobs, 'job')}"
        yield sentence(f"{stops}{cost if jobs.interruptions or slowed else ''}.")
    yield from (f"{one.method} {sentence(one.figure)}. {one.verdict}" for one in jobs.savings)
    yield from filter(None, [jobs.no_saving])
    if jobs.savings or jobs.money_lost:
        yield f"Assumed, for this week and those before: {'; '.join(map(sentence, say_assumed(jobs.assumed)))}."


def _actions(review: Review) -> Iterator[str]:
    work = review.actions
    closed = {"done": work.done, "declined": work.declined, "gone with no answer": work.lapsed}
    how = ", ".join(f"{count:,} {way}" for way, count in closed.items() if count)
    total = sum(closed.values())
    yield (
        f"{work.opened:,} opened and {total:,} closed{f' ({how})' if how else ''}. "
        f"Open: {work.before + work.opened - total:,}, from {work.before:,} a week ago."
    )
    if work.burn_ins_passed:
        yield f"{count_of(work.burn_ins_passed, 'burn-in')} passed."


def _due(review: Review) -> Iterator[str]:
    due, overdue = review.actions.due, set(review.actions.overdue)
    if not due:
        yield "Nothing."
        return
    tasks = ", ".join(f"{count:,} {task}" for task, count in Counter(action.task for action in due).items())
    old = f" {count_of(len(overdue), 'has', 'have')} been open all week." if overdue else ""
    yield f"{count_of(len(due), 'action')}: {tasks}.{old} `hearank actions` has the evidence."
    for action in due[:_MOST_DUE]:
        what = name(say_action(action).removeprefix(action.task), _LONGEST_SUBJECT)
        yield f"{action.task} {what}{', open all week' if action.id in overdue else ''} (id `{action.id}`)"
    if more := due[_MOST_DUE:]:
        yield f"And {len(more):,} more."


def _said(review: Review, family: str, most: int) -> Iterator[str]:
    found = [one for one in review.diagnostics if one.code.startswith(family)]
    yield from (sentence(one.message) for one in found[:most])
    if more := found[most:]:
        yield f"And {len(more):,} more like that, in `hearank report --week --format json`."


def _counts(counts: Mapping[str, int], most: int) -> str:
    return some_of([f"{name(text)} {count:,}" for text, count in counts.items()], most)


def _hours(hours: float) -> str:
    return f"{hours:,.0f} host-hours" if hours >= 10 else f"{hours:.2g} host-hours"


def _share(share: float) -> str:
    return f"{share:.0%}" if share >= 0.095 else f"{max(share * 100, 0.001):.2g}%"


def _moment(time: datetime) -> str:
    return f"{time:%a} {time.day} {time:%b %Y, %H:%M}"
