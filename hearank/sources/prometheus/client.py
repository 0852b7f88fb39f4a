"""prometheus-api-client, made safe to leave alone: it times out, retries, and takes no half answer for a whole one."""

import itertools
import re
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, Self

import msgspec
import polars as pl
import requests
from prometheus_api_client import PrometheusConnect
from urllib3.util import Retry

from hearank.core import InputError, SettingsError, SourceError, Span, format_duration, printable
from hearank.core.deadline import within
from hearank.core.decoding import decode
from hearank.domain.records import TIME
from hearank.settings.prometheus import PrometheusSettings, ServerSettings
from hearank.sources.prometheus.credentials import open_session

Series = list[dict[str, Any]]  # as the API gives them: `metric`, and `value` or `values`

MAX_POINTS = 10_000  # in one series of one answer; Prometheus refuses more than 11,000
_LONGEST_WAIT_SECONDS = 60
# Whole, raw and uncached answers from Thanos and VictoriaMetrics. Other servers ignore these.
_STRICT = {"partial_response": "false", "max_source_resolution": "0s", "deny_partial_response": "1", "nocache": "1"}
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_OVER_A_LIMIT = re.compile(r"too many|exceed|limit|-search\.max", re.IGNORECASE)


class TooLargeError(SourceError):
    """The server refused a query for its size. Trying again cannot help, but asking for less can."""


class _TransientError(SourceError):
    wait_seconds = 0


class Client:
    def __init__(self, server: ServerSettings) -> None:
        self.server = server
        try:
            session, self._secrets = open_session(server)
        except SettingsError as error:  # one server's missing secret must not stop the others being read
            raise SourceError(str(error)) from error
        session.hooks["response"].append(self._inspect)
        # Retries are ours: the library's miss a body that is cut short, and lose the server's message.
        self._api = PrometheusConnect(
            server.url, session=session, retry=Retry(0, read=False), timeout=server.timeout.total_seconds()
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._api.close()

    def instant(self, query: str, at: datetime) -> Series:
        return self._series(lambda: self._api.custom_query(query, _STRICT | {"time": f"{at.timestamp():.3f}"}))

    def clock(self) -> datetime:
        """The time by the server's own clock."""
        answer = self._series(lambda: self._api.custom_query("vector(time())", _STRICT))
        if not answer:
            raise SourceError(f"{self.server.url} answered, but not as Prometheus does. Check the address.")
        return datetime.fromtimestamp(int(float(answer[0]["value"][1])), UTC)

    def steps(self, query: str, first: datetime, last: datetime, step: timedelta) -> Series:
        """The query's value at each step from `first` to `last`. A range that is too large is read in halves."""
        count = (last - first) // step
        if count < MAX_POINTS:
            try:
                seconds = f"{step.total_seconds():.0f}"
                return self._series(lambda: self._api.custom_query_range(query, first, last, seconds, _STRICT))
            except TooLargeError:
                if count == 0:
                    raise
        middle = first + count // 2 * step
        return self.steps(query, first, middle, step) + self.steps(query, middle + step, last, step)

    def samples(self, selector: str, start: datetime, end: datetime) -> Series:
        """The raw samples from `start` up to, but not at, `end`."""
        seconds = round((end - start).total_seconds())
        try:
            return self.instant(f"{selector}[{seconds}s] offset 1ms", end)
        except TooLargeError:
            if seconds < 2:
                raise
        middle = start + timedelta(seconds=seconds // 2)
        return self.samples(selector, start, middle) + self.samples(selector, middle, end)

    def metric_names(self, span: Span) -> list[str]:
        """From the index, which is quick but coarse: a name may belong to a time near the span."""
        return self._ask(lambda: self._api.get_label_values("__name__", _bounds(span)))

    def label_names(self, span: Span) -> list[str]:
        return self._ask(lambda: self._api.get_label_names(_bounds(span)))

    def _series(self, request: Callable[[], list[Any]]) -> Series:
        series = self._ask(request)
        if not all(isinstance(one, dict) and "metric" in one for one in series):
            raise SourceError(f"{self.server.url} answered with a bare value. The query must give series.")
        return series

    def _ask(self, request: Callable[[], list[Any]]) -> list[Any]:
        for attempt in range(self.server.retries):
            try:
                return self._ask_once(request)
            except _TransientError as error:
                wait = max(error.wait_seconds, self.server.backoff.total_seconds() * 2**attempt)
                time.sleep(min(wait, _LONGEST_WAIT_SECONDS))
        return self._ask_once(request)

    def _ask_once(self, request: Callable[[], list[Any]]) -> list[Any]:
        url = self.server.url
        try:
            return within(self.server.timeout.total_seconds(), request) or []
        except requests.exceptions.SSLError as error:
            raise SourceError(
                f"TLS with {url} failed: {self._cause(error)}. Check `ca_file`, `cert_file` and `key_file`."
            ) from None
        except (requests.RequestException, TimeoutError) as error:
            cause = self._cause(error)
            if isinstance(error, TimeoutError) or "timed out" in cause:
                waited = format_duration(self.server.timeout)
                raise _TransientError(f"{url} did not answer within {waited}. Check it, or raise `timeout`.") from None
            raise _TransientError(f"Cannot reach {url}: {cause}. Check the address, and that it is up.") from None
        except (KeyError, TypeError):
            raise SourceError(f"{url} answered, but not as Prometheus does. Check the address.") from None

    def _inspect(self, response: requests.Response, **_: object) -> None:
        """See each answer before the library, which drops the signs that it is partial, and before any redirect."""
        url, status = self.server.url, response.status_code
        try:
            document = decode(response.content, object)
        except InputError:
            document = None
        if status != requests.codes.ok:
            raise self._refusal(response, document.get("error") if isinstance(document, dict) else None)
        if document is None and response.content[:1] in (b"{", b""):
            raise _TransientError(f"The answer from {url} was cut short. Check the server and any proxy before it.")
        if not isinstance(document, dict) or document.get("status") != "success":
            raise SourceError(
                f"{url} answered, but not as Prometheus does: a login page, perhaps. Check the address and credentials."
            )
        # Prometheus 3 also lists remarks on the query's style here.
        warnings = [text for text in map(str, document.get("warnings") or []) if not text.startswith("PromQL ")]
        if warnings or document.get("isPartial"):
            reason = self._quote("; ".join(warnings) or "isPartial")
            raise _TransientError(f"{url} gave a partial answer ({reason}). Check that all its storage is up.")
        response.json = lambda **_: document  # type: ignore[method-assign]  # spares a second, slower parse

    def _refusal(self, response: requests.Response, stated: object) -> SourceError:
        status = response.status_code
        said = str(stated or ("" if response.text.lstrip().startswith("<") else response.text))
        message = f"{self.server.url} answered HTTP {status}" + (f": {self._quote(said)}." if said.strip() else ".")
        if status in _TRANSIENT_STATUSES:
            error = _TransientError(f"{message} If it is overloaded, lower `concurrency` or `window`.")
            wait = response.headers.get("Retry-After", "")
            error.wait_seconds = int(wait[:6]) if wait.isdecimal() else 0
            return error
        if status in (400, 413, 422) and _OVER_A_LIMIT.search(said):
            return TooLargeError(f"{message} Raise that limit, or narrow the query with `match`.")
        if response.is_redirect:
            return SourceError(f"{message} It redirects, to a login page perhaps. Check the address and credentials.")
        remedies = dict.fromkeys((401, 403), " Check the credentials and `tenant`.") | {404: " Check the address."}
        return SourceError(message + remedies.get(status, ""))

    def _cause(self, error: BaseException) -> str:
        """The innermost error's words. The outer ones repeat the whole query."""
        while inner := error.__cause__ or error.__context__:
            error = inner
        return self._quote(getattr(error, "strerror", None) or str(error) or type(error).__name__)

    def _quote(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "***")
        text = printable(text).strip().rstrip(".")
        # VictoriaMetrics repeats the query first and gives the reason last.
        return text if len(text) <= 400 else f"{text[:100]} ... {text[-300:]}"


def _bounds(span: Span) -> dict[str, str]:
    return _STRICT | {"start": f"{span[0].timestamp():.0f}", "end": f"{span[1].timestamp():.0f}"}


def label_frame(series: Series, labels: list[str]) -> pl.DataFrame:
    """One row a series, numbered in `series`, with a column `label.NAME` for each label asked for."""
    columns = [
        pl.Series(f"label.{name}", [one["metric"].get(name) or None for one in series], pl.String) for name in labels
    ]
    return pl.DataFrame([pl.Series("series", range(len(series)), pl.Int64), *columns])


def point_frame(series: Series) -> pl.DataFrame:
    """One row a point: the number of its `series`, its `time` and its `value`."""
    points = [one["values"] if "values" in one else [one["value"]] if "value" in one else [] for one in series]
    flat = list(itertools.chain.from_iterable(points))
    seconds = pl.Series([float(point[0]) for point in flat], dtype=pl.Float64)
    return pl.DataFrame(
        {
            "series": pl.Series([number for number, own in enumerate(points) for _ in own], dtype=pl.Int64),
            "time": ((seconds * 1000).round().cast(pl.Int64) * 1000).cast(TIME),
            "value": pl.Series([point[1] for point in flat], dtype=pl.String).cast(pl.Float64, strict=False),
        }
    )


def query_range(
    settings: PrometheusSettings, query: str, start: datetime, end: datetime, step: timedelta, *, url: str | None = None
) -> pl.DataFrame:
    """Run PromQL on the first configured server: `series` (its labels, as JSON), `time` and `value`, in order."""
    with Client(settings.resolve(url)[0]) as client:
        series = client.steps(query, start, end, timedelta(seconds=max(1, round(step.total_seconds()))))
    names = pl.Series([msgspec.json.encode(one["metric"], order="sorted").decode() for one in series], dtype=pl.String)
    points = point_frame(series)
    return points.with_columns(series=names.gather(points["series"])).sort("series", "time")
