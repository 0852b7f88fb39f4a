"""What a list says of one host."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated

from hearank.core import now
from hearank.core.results import INLINE
from hearank.domain.risk_list import Host, RiskList, host_records
from hearank.domain.tiers import Override
from hearank.history.names.matching import match_listed
from hearank.queries.top import FromList


@dataclass(frozen=True)
class OneHost(FromList):
    host: Annotated[Host, INLINE]
    override: Annotated[Override | None, "Its pin or exemption."]


def one_host(
    risks: RiskList,
    typed: str,
    aliases: Mapping[str, str],
    overrides: Mapping[str, Override],
    at: datetime | None = None,
) -> OneHost | None:
    """By any of its names. None if the list lacks it."""
    if (name := match_listed([typed], risks.hosts, aliases).get(typed)) is None:
        return None
    own = replace(risks, hosts=risks.hosts.filter(host=name), diagnostics=risks.diagnostics_on([name]))
    (host,) = host_records(own.hosts)
    return OneHost(own, at or now(), host, overrides.get(name))
