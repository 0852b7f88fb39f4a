"""The report as one page."""

from datetime import timedelta
from itertools import chain

import polars as pl

from hearank.advice.list_impact import list_impact
from hearank.core.results import as_document
from hearank.domain.changes import Selection, compare_lists
from hearank.report import charts
from hearank.report.cards import card_data
from hearank.report.columns import packed
from hearank.report.content import Report
from hearank.report.domains import group_tables, map_data
from hearank.report.hosts import host_data, lacking_failures, shown_hosts
from hearank.report.notices import host_notices, placed_notices
from hearank.report.slowdowns import slow_figures
from hearank.report.templating import CONTENT_SECURITY_POLICY, SERVED_POLICY, fill
from hearank.report.timeline import timeline_data
from hearank.report.troubles import broken_now, groups_to_inspect, most_urgent
from hearank.settings import Settings

_SHORT_NAME = 14


def render(report: Report, settings: Settings, *, follow_every: timedelta | None = None) -> str:
    """With `follow_every`, the page is to be served, and asks that often whether it has changed."""
    risks, previous, percent = report.risks, report.previous, settings.lists.percent
    top, then = risks.top(percent), report.history.until(risks.as_of)
    changes = compare_lists(risks, previous, Selection(percent)) if previous else None
    card, work = (None if isinstance(part, str) else part for part in (report.scorecard, report.work))
    actions = [] if isinstance(report.work, str) else report.work.actions
    lacking, to_inspect = lacking_failures(report), groups_to_inspect(actions, risks)
    hosts_of_groups = {action: hosts for action, (_, hosts) in to_inspect.items()}
    shown = shown_hosts(
        report, settings, chain((one.host for one in actions), lacking["host"], *hosts_of_groups.values())
    )
    maps = map_data(report, top.height)
    notices = placed_notices(report)
    figures, more_slow = slow_figures(report.history)
    data = {
        **host_data(report, shown, lacking, changes, percent),
        **card_data(report, shown),
        **timeline_data(report, shown, top.height),
        "maps": maps,
        "actions": list(map(as_document, actions)),
        "hostsOfGroups": hosts_of_groups,
        "notices": host_notices(notices, shown),
        "comparable": report.comparable,
        "answers": report.answers,
        "simulated": risks.simulated,
        "expires": None if report.of_the_past else risks.expires.timestamp(),
        "followSeconds": follow_every and follow_every.total_seconds(),
    }
    return fill(
        "report.html",
        SERVED_POLICY if follow_every else CONTENT_SECURITY_POLICY,
        served=bool(follow_every),
        report=report,
        risks=risks,
        settings=settings,
        top_name=f"top {percent:g}%",
        top=top,
        broken=broken_now(risks),
        urgent=most_urgent(actions, risks),
        group_searches={action: search for action, (search, _) in to_inspect.items()},
        lacking=lacking.height,
        changes=changes,
        notices=notices,
        troubled=sorted(
            (feed for feed in report.sources.sources if feed.problem), key=lambda feed: feed.state != "down"
        ),
        long_names=(risks.hosts["host"].str.len_chars() > _SHORT_NAME).any(),
        fleet_risk=risks.hosts.select(pl.mean("probability")).item(),
        groups=group_tables(report, top.height),
        maps=maps,
        work=work,
        slow_figures=figures,
        more_slow=more_slow,
        card=card,
        charts=None if isinstance(report.scorecard, str) else charts.all_of(report.scorecard),
        # By today's prices and job profiles, which need not be those that the list was made with.
        impact=[as_document(profile) for profile in list_impact(risks, then, settings)],
        data=packed(data),
    )
