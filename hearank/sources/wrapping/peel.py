"""What marks say: whose the next output is, and who gave none."""

import re
from dataclasses import dataclass, field

from hearank.core import Diagnostic, InputError, Subject, count_of, printable, report, some_of, warn
from hearank.domain.hostlist import check_total, count_hostlist, expand_hostlist
from hearank.sources.wrapping.marks import mark_of, names_hosts

_SHOWN = 120  # characters of a line
_NO_ANSWER = re.compile(r"(?i)code (?:255|12[4-7]|-[0-9])|time(?:d )?out|connect|unreachable|killed")
# Commands that tell of the host that they run on.
_LOCAL = re.compile(r"(?:sudo (?:-\S+ )*)?(?:dmesg|nvidia-smi|journalctl -k|ipmitool sel|racadm getsel)\b")
_REMOTE = re.compile(r"(?:sudo )?ssh (?:-[qtTnA]+ |-[oilpJF] ?\S+ )*+(?:[\w.-]+@)?(\w[\w.-]{0,254}) +['\"]?(.*)")
# The parts of a path that tell no hosts apart: a log's usual name, and what rotation adds, though not to an address.
_USUAL = re.compile(
    r"^\./|(?<![^/])(?:dmesg|kern(?:el)?|syslog|messages|fabricmanager)(?![^.-])|(?<![0-9])\.[0-9]{1,3}(?![^.])"
    r"|-[0-9]{8,10}(?![^.])|\.(?:log|txt|old|gz|xz|bz2|zst)(?![^.-])"
)

Hosts = tuple[str, ...]  # several if their output was the same, and none if the text does not say


@dataclass
class Peel:
    """What was taken off one file, besides the names of hosts."""

    name: str
    host: str | None = None  # that the user gave
    dropped: int = 0  # lines
    example: str = ""
    errors: list[str] = field(default_factory=list)  # of the command, whose output may then be cut short
    unanswered: dict[str, str] = field(default_factory=dict)  # by host, the first line that said so
    _firsts: dict[str, tuple[str, str]] = field(default_factory=dict)  # of titles and of files: a key, and as shown
    _missed: Hosts = ()
    _names: int = 0

    def report(self) -> None:
        subject = Subject("input", self.name)
        if self.dropped:
            message = f"{self.name}: left out {count_of(self.dropped, 'line')} around the output, such as"
            report(Diagnostic("import.unwrapped", "info", subject, f"{message} {self.example!r}."))
        if self.errors:
            message = f"{self.name} holds an error of the command that wrote it: {self.errors[0]!r}."
            warn("import.command-failed", subject, message, "It may be incomplete. If so, export it again.")
        if hosts := sorted(self.unanswered):
            message = f"{self.name}: {count_of(len(hosts), 'host')} gave no answer, or only an error: {some_of(hosts)}."
            remedy = f"Of {hosts[0]} it says {self.unanswered[hosts[0]]!r}. Check them, and ask them again."
            warn("import.no-answer", Subject("hosts", *hosts), message, remedy)

    def refusal(self) -> InputError:
        """For a file of which nothing is left."""
        said = next(iter([*self.errors, *self.unanswered.values()]), self.example)
        return InputError(f"{self.name} holds no output that can be read{said and f', only lines such as {said!r}'}.")

    def drop(self, line: str) -> None:
        if line.strip():
            self.dropped, self.example = self.dropped + 1, self.example or _shown(line)

    def miss(self, hosts: Hosts, line: str) -> None:
        if hosts is not self._missed:  # a large group may complain again and again
            self._missed, shown = hosts, _shown(line)
            self.unanswered.update({host: shown for host in hosts if host not in self.unanswered})

    def expand(self, names: str | None) -> Hosts:
        if not names or not names_hosts(names):
            return ()
        try:
            self._names += count_hostlist(names)
        except InputError as error:
            raise InputError(f"{self.name}: {error}") from None
        check_total(self._names, f"The headers of {self.name}")
        return tuple(expand_hostlist(names))

    def takes(self, line: str) -> bool:
        """Note it, if it is a complaint."""
        if (mark := mark_of(line)) and mark["complaint"]:
            self.note_complaint(mark, ())
        return bool(mark and mark["complaint"])

    def note_complaint(self, mark: re.Match[bytes], hosts: Hosts) -> None:
        """`hosts` are those of the output that it stands in."""
        said, line = _groups(mark), mark[0].decode(errors="replace")
        self.drop(line)
        failed: Hosts = ()
        if said["failed"] or (not said["slurm"] and _NO_ANSWER.search(said["words"])):
            failed = self.expand(said["subject"] or said["speaker"]) or hosts or self.expand(said["asked"])
            self.miss(failed, line)
        if not failed and (said["failed"] or (said["slurm"] and "warning" not in said["slurm"])):
            self.errors.append(_shown(line))

    def note_header(self, mark: re.Match[bytes]) -> Hosts:
        said, line = _groups(mark), mark[0].decode(errors="replace")
        if said["one_line"]:
            raise InputError(f"{self.name} has each host's output on one line. Run ansible again, without -o.")
        if names := said["ruled"] or said["cumin"] or said["ansible"] or said["pssh"]:
            hosts = self.expand(names)
            if said["state"] or _NO_ANSWER.search(said["exit"] or f"code {said['rc']}"):
                self.miss(hosts, line)
            return hosts
        if title := said["fenced"] or said["lone"]:
            return self._hint(title)
        self.drop(line)
        if said["file"]:
            self.note_file(said["file"])
            return ()
        remote = _REMOTE.match(said["command"])
        host, command = remote.groups() if remote else (said["prompt"], said["command"])
        return self._hint(host) if _LOCAL.match(command) else ()

    def note_file(self, path: str) -> None:
        """A file's name is too unsure to be a host's. But it may show that there are several."""
        if not path.isdecimal():  # that is `grep -n`
            remedy = "Begin each line with `host: `, as pdsh does, or import each host's file on its own."
            self._insist_on_one("file", _USUAL.sub("", path[-200:]), path, remedy)

    def _hint(self, label: str) -> Hosts:
        """A prompt or a title may name a pod, or be a nickname, so the user's word beats it if it is the only one."""
        if not names_hosts(label):
            return ()
        self._insist_on_one("title", label, label, "Leave out --host, or import each host's part as a file of its own.")
        return () if self.host else (label,)

    def _insist_on_one(self, kind: str, key: str, shown: str, remedy: str) -> None:
        """The user's host cannot stand for several."""
        first_key, first = self._firsts.setdefault(kind, (key, shown))
        if self.host and key != first_key:
            examples = f"{_shown(first)!r} and {_shown(shown)!r}"
            raise InputError(f"{self.name} seems to hold the output of several hosts, such as {examples}. {remedy}")


def _groups(mark: re.Match[bytes]) -> dict[str, str]:
    return {name: value.decode(errors="replace") for name, value in mark.groupdict(b"").items()}


def _shown(line: str) -> str:
    return " ".join(printable(line[: 4 * _SHOWN]).split())[:_SHOWN]
