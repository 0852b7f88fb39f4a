"""Asking a server for JSON, in a way that is safe to leave alone: it times out, retries, and takes no half answer."""

import re
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar

import msgspec
import requests
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

from hearank.core import InputError, SettingsError, SourceError, format_duration, printable
from hearank.core.deadline import within
from hearank.core.decoding import decode
from hearank.settings.connection import ConnectionSettings
from hearank.sources.credentials import open_session

Answer = TypeVar("Answer")

_LONGEST_WAIT_SECONDS = 60
_TRANSIENT_STATUSES = (408, 429, 500, 502, 503, 504)
_OVER_A_LIMIT = re.compile(r"too many|exceed|limit|-search\.max", re.IGNORECASE)
# A server of several parts calls a limit that one of them met a fault of its own.
_OVER_AN_INNER_LIMIT = re.compile(r"larger than|too many (bytes|chunks|samples|series)|exceed\w* .*(?<!rate )limit")
_OUT_OF_TIME = re.compile(r"timed out|timeout|deadline exceeded")


class TooLargeError(SourceError):
    """A query or its answer is over a limit. Trying again cannot help, but asking for less can."""


class TooSlowError(SourceError):
    """A query ran out of time. Asking for less can help, unless the server answers nothing."""


class Envelope(msgspec.Struct, rename="camel"):
    """What an answer says beside its data, which is skipped without being built."""

    status: Any = None
    error: Any = None
    warnings: Any = None
    is_partial: Any = None


class Connection:
    """To an API that answers `{"status": "success", ...}`. Requests go through `session`, inside `ask`."""

    narrow_with: ClassVar[str]  # the setting that makes a query select less
    max_bytes: ClassVar[int] = 2**30  # of one answer

    def __init__(self, server: ConnectionSettings) -> None:
        self.server = server
        try:
            self.session, self._secrets = open_session(server)
        except SettingsError as error:  # one server's missing secret must not stop the others being read
            raise SourceError(str(error)) from error
        self.retry = Retry(
            server.retries,
            allowed_methods=None,  # a POST is a long query, and changes nothing
            other=0,  # such as a certificate that is refused
            status_forcelist=_TRANSIENT_STATUSES,
            backoff_factor=server.backoff.total_seconds(),
            backoff_max=_LONGEST_WAIT_SECONDS,
            retry_after_max=_LONGEST_WAIT_SECONDS,
            raise_on_status=False,  # or the server's own words would be lost
        )
        self.session.mount(str(server.url), HTTPAdapter(max_retries=self.retry))
        self.session.hooks["response"].append(self._inspect)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.session.close()

    def ask(self, request: Callable[[], Answer]) -> Answer:
        timeout = self.server.timeout.total_seconds()
        try:
            return within(timeout + self.server.retries * (timeout + _LONGEST_WAIT_SECONDS), lambda: self._try(request))
        except TimeoutError:
            url, waited = self.server.url, format_duration(self.server.timeout)
            raise TooSlowError(f"{url} did not answer within {waited}. Check it, or raise `timeout`.") from None

    def accept(self, answer: Envelope) -> None:
        """Raise if an answer that calls itself a success is not whole."""
        if answer.warnings:
            raise self.partial("; ".join(map(str, answer.warnings)))

    def partial(self, reason: str) -> SourceError:
        url = self.server.url
        return SourceError(f"{url} gave a partial answer ({self.quote(reason)}). Check that all its storage is up.")

    def refusal(self, response: requests.Response, stated: object) -> SourceError:
        """The error for any status but 200. `stated` is the `error` of its body, if that is JSON."""
        status = response.status_code
        said = str(stated or ("" if response.text.lstrip().startswith("<") else response.text))
        message = f"{self.server.url} answered HTTP {status}" + (f": {self.quote(said)}." if said.strip() else ".")
        limit = {400: _OVER_A_LIMIT, 422: _OVER_A_LIMIT, 500: _OVER_AN_INNER_LIMIT}.get(status)
        if status == 413 or (limit and limit.search(said)):
            return TooLargeError(f"{message} Raise that limit, or narrow the query with `{self.narrow_with}`.")
        if status in _TRANSIENT_STATUSES:
            error = TooSlowError if status == 504 or _OUT_OF_TIME.search(said) else SourceError
            return error(f"{message} If it is overloaded, lower `concurrency` or `window`.")
        if response.is_redirect:
            return SourceError(f"{message} It redirects, to a login page perhaps. Check the address and credentials.")
        remedies = dict.fromkeys((401, 403), " Check the credentials and `tenant`.") | {404: " Check the address."}
        return SourceError(message + remedies.get(status, ""))

    def quote(self, text: str) -> str:
        """A server's words, fit for a message."""
        for secret in self._secrets:
            text = text.replace(secret, "***")
        text = printable(text).strip().rstrip(".")
        # VictoriaMetrics repeats the query first and gives the reason last.
        return text if len(text) <= 400 else f"{text[:100]} ... {text[-300:]}"

    def _try(self, request: Callable[[], Answer]) -> Answer:
        """Runs in the request's thread. Raised again in the caller's, an error may take an earlier one as its cause."""
        url = self.server.url
        try:
            return request()
        except requests.RequestException as error:
            if isinstance(cause := _innermost(error), TimeoutError):
                raise TimeoutError from None
            why = self.quote(getattr(cause, "strerror", None) or str(cause) or type(cause).__name__)
            if isinstance(error, requests.exceptions.SSLError):
                remedy = "Check `ca_file`, `cert_file` and `key_file`."
                raise SourceError(f"TLS with {url} failed: {why}. {remedy}") from None
            raise SourceError(f"Cannot reach {url}: {why}. Check the address, and that it is up.") from None
        except (KeyError, TypeError):
            raise SourceError(f"{url} answered, but not as {self.server.product} does. Check the address.") from None

    def _inspect(self, response: requests.Response, **_: object) -> None:
        """See each answer before its caller does, and before any redirect."""
        url = self.server.url
        response._content, response.encoding = self._body(response), "utf-8"
        try:
            answer = decode(response.content, Envelope)
        except InputError:
            answer = None
        if response.status_code != requests.codes.ok:
            raise self.refusal(response, answer and answer.error)
        if answer is None and response.content[:1] in (b"{", b""):
            raise SourceError(f"The answer from {url} was cut short. Check the server and any proxy before it.")
        if answer is None or answer.status != "success":
            raise SourceError(
                f"{url} answered, but not as {self.server.product} does: a login page, perhaps. "
                "Check the address and credentials."
            )
        self.accept(answer)

    def _body(self, response: requests.Response) -> bytes:
        pieces, size = [], 0
        for piece in response.iter_content(2**16):
            pieces.append(piece)
            if (size := size + len(piece)) > self.max_bytes:
                response.close()
                raise TooLargeError(
                    f"An answer from {self.server.url} is over the limit of {self.max_bytes >> 20} MiB. "
                    f"Narrow the query with `{self.narrow_with}`."
                )
        return b"".join(pieces)


def _innermost(error: BaseException) -> BaseException:
    """The outer errors repeat the whole query."""
    while inner := error.__cause__ or error.__context__:
        error = inner
    return error
