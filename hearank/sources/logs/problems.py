"""What became of a log's lines, and what to tell of those that could not be used."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta

import polars as pl

from hearank.core import InputError, Subject, count_of, warn
from hearank.domain.line_filter import ERRORS_PACE, SIGNS_PACE

_EXPORT = "Use `journalctl -o short-iso` or `dmesg --time-format iso`, with LC_ALL=C."
_ONE_HOST = "If all such lines are one host's, give it with --host."
_PREFIXED = "To put a host's name before the time, write `host: `."
# What is wrong with a line, and the remedy.
PROBLEMS = {
    "quoted": ("that the kernel did not write", ""),
    "undated": ("with no readable time", f"{_EXPORT} From Grafana, download JSON or CSV. {_PREFIXED}"),
    "form": ("in a form that is not known", _EXPORT),
    "boot": (
        "whose time is in seconds since boot",
        "Import the output of `dmesg --time-format iso`. "
        "If it is one boot of one host, you can give --boot-time (`TZ=UTC uptime -s` prints it).",
    ),
    "relative": (
        "whose time counts from a line that may have been left out",
        "`dmesg -H` dates only a minute's first line. If it is whole, give --unfiltered. If it went through grep or "
        "tail, use `dmesg --time-format iso`, or write the line's own minute in its brackets, as in [Mar 4 10:01].",
    ),
    "year": ("whose time has no year", "Give the year of the first line with --year."),
    "leap": ("of 29 February, in a year that lacks it", "Check --year."),
    "zone": ("whose time zone is unclear", "Give --timezone, such as America/Chicago."),
    "skipped": ("at a time that the clocks skipped", "Check --timezone and --year."),
    "clock": ("from when the host's clock was wrong", "Correct or remove such lines."),
    "unset": ("from before the BMC's clock was set", ""),
    "host": (
        "that names no host",
        f"{_ONE_HOST} If not, begin each line with `host: `, as pdsh does. logcli needs --include-common-labels.",
    ),
    "nameless": ("with a placeholder for its host", _ONE_HOST),
}
OUT_OF_ORDER = (
    "its dates step back by months, and what follows was taken to be of the next year. If it is newest first, or has "
    "one host after another, undo this import and export it with `journalctl -o short-iso`."
)
# Any log may have a few torn lines, and a bug report repeats its errors under dmesg. The user can mend the rest.
_BEARABLE = ("quoted", "undated", "form", "nameless")
_NO_LOSS = ("quoted", "unset")  # no other export would give these
# journalctl's own remarks, and an empty list of dmesg's.
_NO_CONTENT = r'^(?:-- .*|[\s\x00\u{feff}\[\]{},:]|"dmesg")*$'
_SHOWN = 160  # characters of a line


@dataclass(frozen=True)
class Tally:
    """Numbers of lines. Those that are neither used nor skipped say nothing of the hardware."""

    read: int = 0
    used: int = 0  # an event stands for each, though one may stand for many
    skipped: int = 0  # of interest, but with no time or host, or not the kernel's

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(self.read + other.read, self.used + other.used, self.skipped + other.skipped)


@dataclass
class Account:
    """Of one log, as it is read."""

    name: str
    bearable: tuple[str, ...] = _BEARABLE  # the problems of an error's line that do not stop the reading
    tally: Tally = field(default_factory=Tally)
    senders: set[str] = field(default_factory=set)  # of the lines that were understood
    first_line: str | None = None
    _has_errors: bool = False  # that were used
    _lost_error: str | None = None  # the problem of one that was not
    _left_out: Counter[str] = field(default_factory=Counter)  # errors and warning signs, by problem
    _examples: dict[str, tuple[str, str]] = field(default_factory=dict)  # a noun for them, and one

    def note(self, problem: str | None, pace: timedelta, count: int, line: str, of_gpu: bool) -> None:
        """Of some lines of interest that are alike."""
        is_error = pace <= ERRORS_PACE
        self.tally += Tally(skipped=count) if problem else Tally(used=count)
        self._has_errors |= is_error and not problem
        if not problem or pace > SIGNS_PACE:
            return
        self._left_out[problem] += count
        example = "GPU error" if of_gpu and problem != "quoted" else "line", line
        self._examples.setdefault(problem, example)
        if is_error and problem not in _NO_LOSS:
            self._examples[problem], self._lost_error = example, problem
            if problem not in self.bearable:
                raise self._error(problem)

    def insist_on_something(self) -> None:
        """A log that is healthy gives nothing, but so must not one that was misread."""
        if self._lost_error and not self._has_errors:
            raise self._error(self._lost_error)
        if self.first_line and not self.senders:
            line = self.first_line
            raise InputError(f"No line of {self.name} was understood. It has {line[:_SHOWN]!r}. {_likely_cause(line)}")
        if self.senders == {"program"} and not self._left_out:
            warn(
                "log-lines.no-kernel",
                Subject("input", self.name),
                f"{self.name} seems to hold only programs' lines.",
                "Check that the kernel's go there too.",
            )

    def warn(self, *, with_remedies: bool = True) -> None:
        for problem, count in self._left_out.items():
            (what, remedy), (noun, line) = PROBLEMS[problem], self._examples[problem]
            text = f"{self.name}: left out {count_of(count, noun)} {what}, such as {line[:_SHOWN]!r}."
            warn("log-lines.left-out", Subject("input", self.name), text, remedy if with_remedies else "")

    def _error(self, problem: str) -> InputError:
        (what, remedy), (noun, line) = PROBLEMS[problem], self._examples[problem]
        return InputError(f"{self.name} has a {noun} {what}: {line[:_SHOWN]!r}. {remedy}")


def note_lines(lines: pl.DataFrame, accounts: Sequence[Account]) -> None:
    """Each line's `file` is the position of its account."""
    for file, sender in lines.drop_nulls(["stamp", "sender"]).select("file", "sender").unique().rows():
        accounts[file].senders.add(sender)
    content = lines.select("file", "text").filter(~pl.col("text").str.contains(_NO_CONTENT))
    for file, text in content.unique("file", keep="first").rows():
        accounts[file].first_line = accounts[file].first_line or text


def note_messages(messages: pl.DataFrame, accounts: Sequence[Account]) -> None:
    alike = messages.group_by("file", "problem", "pace", maintain_order=True)
    for file, *facts in alike.agg(pl.sum("count"), pl.first("text"), (pl.col("signal") != "message").all()).rows():
        accounts[file].note(*facts)


def _likely_cause(line: str) -> str:
    if "\x00" in line or "\N{REPLACEMENT CHARACTER}" in line:
        return "That is not text. If it is a tar or another archive, unpack it first."
    if line.lstrip("\ufeff \n").startswith(("{", "[{", '["')):
        return "Of JSON, only that of journalctl, dmesg, Loki and Redfish is read."
    if line.lstrip().startswith("<") and ">" in line[5:]:
        return "That looks like a web page. Check the address that it came from."
    if re.search(r"\| (?:A|Dea)ssert|^ipmiutil |^RecId ", line):
        return "Export a BMC's events with `LC_ALL=C ipmitool sel elist`, without -v."
    if max(map(line.count, ",;\t|")) >= (1 if " " not in line else 3):
        return "That looks like a table, which `hearank import failures` or `import slurm` reads."
    return f"A line must begin with its time, and then its host if it has one. {_EXPORT}"
