"""prometheus-api-client, made safe to leave alone: it times out, retries, and takes no half answer for a whole one."""

import itertools
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import quote

import msgspec
import polars as pl
import requests
from prometheus_api_client import PrometheusConnect

from hearank.core import SourceError, Span
from hearank.domain.records import TIME
from hearank.settings.prometheus import PrometheusSettings, ServerSettings
from hearank.sources.connection import Answer, Connection, Envelope, TooLargeError
from hearank.sources.prometheus.aws import aws_signer

Series = list[dict[str, Any]]  # as the API gives them: `metric`, and `value` or `values`

MAX_POINTS = 10_000  # in one series of one answer; Prometheus refuses more than 11,000
_LONGEST_GET = 7500  # of a query, since proxies allow an address 8 KiB
_LONGEST_RANGE = timedelta(days=32)  # that Azure allows
# Whole, raw and uncached answers from Thanos and VictoriaMetrics. Google refuses these, and others ignore them.
_STRICT = {"partial_response": "false", "max_source_resolution": "0s", "deny_partial_response": "1", "nocache": "1"}
_REFUSE_STRICT: set[str | None] = set()  # the addresses that have done so


class _ParametersError(SourceError):
    """The server takes no parameter that it does not know."""


class Client(Connection):
    server: ServerSettings
    narrow_with = "match"

    def __init__(self, server: ServerSettings) -> None:
        super().__init__(server)
        if server.aws_region:
            self.session.auth, secrets = aws_signer(server.aws_region)
            self._secrets += secrets
        self._strict = _STRICT if server.strict_parameters and server.url not in _REFUSE_STRICT else {}
        self._api = PrometheusConnect(
            server.url, session=self.session, retry=self.retry, timeout=server.timeout.total_seconds()
        )

    def instant(self, query: str, at: datetime) -> Series:
        return self._series(lambda: self._api.custom_query(query, self._strict | {"time": f"{at.timestamp():.3f}"}))

    def clock(self) -> datetime:
        """The time by the server's own clock."""
        answer = self._series(lambda: self._api.custom_query("vector(time())", self._strict))
        if not answer:
            raise SourceError(f"{self.server.url} answered, but not as Prometheus does. Check the address.")
        return datetime.fromtimestamp(int(float(answer[0]["value"][1])), UTC)

    def steps(self, query: str, first: datetime, last: datetime, step: timedelta) -> Series:
        """The query's value at each step from `first` to `last`. A range that is too large is read in halves."""
        count = (last - first) // step
        if count < MAX_POINTS:
            try:
                seconds = f"{step.total_seconds():.0f}"
                ask = self._post_range if len(quote(query)) > _LONGEST_GET else self._api.custom_query_range
                return self._series(lambda: ask(query, first, last, seconds, self._strict))
            except TooLargeError:
                if count == 0:
                    raise
        middle = first + count // 2 * step
        return self.steps(query, first, middle, step) + self.steps(query, middle + step, last, step)

    def samples(self, selector: str, start: datetime, end: datetime) -> Series:
        """The raw samples from `start` up to, but not at, `end`."""
        seconds = round((end - start).total_seconds())
        if end - start <= _LONGEST_RANGE:
            try:
                return self.instant(f"{selector}[{seconds}s] offset 1ms", end)
            except TooLargeError:
                if seconds < 2:
                    raise
        middle = start + timedelta(seconds=seconds // 2)
        return self.samples(selector, start, middle) + self.samples(selector, middle, end)

    def metric_names(self, span: Span) -> list[str]:
        """From the index, which is quick but coarse: a name may belong to a time near the span."""
        return self.ask(lambda: self._api.get_label_values("__name__", self._strict | _bounds(span))) or []

    def label_names(self, span: Span) -> list[str]:
        return self.ask(lambda: self._api.get_label_names(self._strict | _bounds(span))) or []

    def ask(self, request: Callable[[], Answer]) -> Answer:
        try:
            return super().ask(request)
        except _ParametersError:
            _REFUSE_STRICT.add(self.server.url)
            self._strict = {}
        return super().ask(request)

    def refusal(self, response: requests.Response, stated: object) -> SourceError:
        said = stated.get("message", stated) if isinstance(stated, dict) else stated  # Google's error is an object
        if response.status_code == 400 and any(f'Unknown name "{name}"' in str(said) for name in self._strict):
            return _ParametersError()
        return super().refusal(response, said)

    def _post_range(self, query: str, first: datetime, last: datetime, step: str, params: dict[str, str]) -> Series:
        """The library puts the query in the address, whatever the method."""
        form = {"query": query, "step": step} | _bounds((first, last)) | params
        url, timeout = f"{self.server.url}/api/v1/query_range", self.server.timeout.total_seconds()
        series: Series = self.session.post(url, form, timeout=timeout).json()["data"]["result"]
        return series

    def _series(self, request: Callable[[], list[Any]]) -> Series:
        series = self.ask(request) or []
        if not all(isinstance(one, dict) and "metric" in one for one in series):
            raise SourceError(f"{self.server.url} answered with a bare value. The query must give series.")
        return series

    def accept(self, answer: Envelope) -> None:
        """The library would drop the signs that an answer is partial."""
        # Prometheus 3 also lists remarks on the query's style here.
        warnings = [text for text in map(str, answer.warnings or []) if not text.startswith("PromQL ")]
        if warnings or answer.is_partial:
            raise self.partial("; ".join(warnings) or "isPartial")


def _bounds(span: Span) -> dict[str, str]:
    return {"start": f"{span[0].timestamp():.0f}", "end": f"{span[1].timestamp():.0f}"}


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
