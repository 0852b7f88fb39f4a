"""The page, as a subprocess of the server makes it."""

import hashlib

from hearank.domain.risk_list import RiskList
from hearank.queries.report import report_page
from hearank.settings import Settings
from hearank.store import Store

_RELOADS_BETWEEN_LOOKS = 5  # the server's, for each of an open page's


def page(store: Store, settings: Settings, risks: RiskList) -> tuple[bytes, str]:
    """The page, and a digest of it."""
    follow_every = _RELOADS_BETWEEN_LOOKS * settings.serve.reload_every
    content = report_page(store, settings, risks, follow_every=follow_every).encode()
    return content, hashlib.blake2b(content, digest_size=12).hexdigest()
