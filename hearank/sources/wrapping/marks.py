"""The lines that shells and their tools write. A mark is a header, which begins another output, or a complaint."""

import re

from hearank.domain.placeholders import is_placeholder

_NAME = r"\w[\w.-]{0,254}+"
_NAMES = r"\w(?:[\w.,-]|\[[0-9,-]++\])*+"
_ADDRESS = r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}"
_BREAK = r"[ \t\r]*+\n *+"  # a terminal pads what is copied from it
_COMMAND = r"(?:sudo|ssh|pdsh|clush|cat|dmesg|journalctl|nvidia-smi|ipmitool|sacct|sacctmgr|scontrol|kubectl)"
_LABEL = r"(?i:host(?:name)?|node|server)(?:: *+| )"
_HEADERS = (
    rf" *+(?P<rule>-{{4,}}+|={{4,}}+(?={_BREAK}[a-z])){_BREAK}"  # dshbak, clush and xcoll
    rf"(?P<ruled>pdsh@{_NAME}|{_NAMES})(?: \([0-9]+\))?{_BREAK}(?P=rule)",
    rf"={{5}} NODE GROUP ={{5}}{_BREAK}\([0-9]+\) (?P<cumin>{_NAMES}){_BREAK}-{{5}} OUTPUT .*+",
    rf"(?P<ansible>{_NAME}) \| (?:[A-Z]+ \| rc=(?P<rc>-?[0-9]+) (?:>>|(?P<one_line>\| \(stdout\)).*+)"
    r"|(?P<state>UNREACHABLE|FAILED)!(?: => \{(?:\r?\n .*+)*+\r?\n\}|[: ].*+))",
    rf"\[[0-9]+\] [0-9:]{{8}} \[(?:SUCCESS|FAILURE)\] (?:{_NAME}@)?(?P<pssh>{_NAME})(?::[0-9]+)?(?P<exit> .*+)?",
    r"==> (?P<file>.{1,500}) <==",  # tail and head
    # What a loop echoes.
    rf"[=#*-]{{2,}}+ ?(?:{_LABEL})?(?P<fenced>[A-Za-z][\w.-]{{0,254}}?|{_ADDRESS}):? ?[=#*-]{{2,200}}+",
    rf"(?:[=#*>-]{{2,}}+ ?|\[)?(?:{_LABEL})?(?P<lone>[a-z][a-z0-9.-]{{0,254}}+|{_ADDRESS})\]?(?: ?:)?",
    rf"(?:\([^\s)]++\) )?(?:\[?{_NAME}@(?P<prompt>{_NAME})(?:[: ][^\n$#%]{{0,200}}+)?[$#%]|(?:ba)?sh-[0-9.]+[$#]"
    rf"|\$(?= [a-z]| *\r?\n)|[#%>](?= {_COMMAND} -))(?: (?P<command>.*+))?",
)
_FAILED = (
    r"ssh: (?:connect to host|Could not resolve hostname) (?P<asked>[\w.-]++)|(?:kex|ssh)_exchange_identification: "
    r"|Host key verification failed|(?:[\w.-]++@[\w.-]++: )?Permission denied \(\w"
    r"|Connection (?:closed|reset|timed out) (?:by|during) |dmesg: read kernel buffer failed|No journal files were "
    r"|Could not open device at /dev/ipmi|Error: Unable to establish (?:IPMI|LAN)|Access denied by pam_"
    r"|Minion did not return|sudo: (?:a (?:password|terminal) is required|no tty present|sorry, you must)"
    rf"|(?:-?bash|sh|sudo): (?:(?:line )?[0-9]+: )?(?:/\S*/)?{_COMMAND}: (?:command not found|not found|No such file)"
    r"|cat: \S++ (?:No such file|Permission denied)|grep: \S++ Permission denied|tail: cannot open "
)
# What a search for plain text finds of them in a log.
COMPLAINTS = (
    *("pdsh@", "clush: ", "ssh: co", "ssh: Could", "Host key verification", "Permission denied (", "denied by pam_"),
    *("sudo: a ", "sudo: no tty", "sudo: sorry", ": command not found", ": not found", "Minion did not"),
    *("dmesg: read kernel", "No journal files", "/dev/ipmi", "to establish IPMI", "cat: ", "grep: ", "tail: cannot"),
)
OF_SLURM = r"(?:sacct|sacctmgr|scontrol|sinfo|squeue|srun): (?:error|fatal|warning): "
# dshbak and clubak move the shell's own name into a header, and clubak leaves a blank before each line.
_COMPLAINT = (
    rf"(?:(?:pdsh@{_NAME}|clush): (?:(?P<subject>{_NAMES})(?: \([0-9]+\))?: )?"
    rf"| ??(?:(?P<speaker>{_NAME}): )??(?:(?:Stderr: | {{4}})?(?P<failed>{_FAILED})"
    rf"|(?=(?:ssh )?exited with |command timeout)|(?P<slurm>{OF_SLURM})))"
    r"(?P<words>.*+)"
)
_DATED = r"\[ |\[[0-9]++\.|\[?(?:[A-Z][a-z][a-z] [ A-Z0-9]|[0-9]{4}-[0-9][0-9]-)|\{"
# For speed, it is sought from the end of the line before and not from `^`, and a log's lines are ruled out first.
MARK = re.compile(rf"\n(?!{_DATED})(?:(?P<complaint>{_COMPLAINT})|{'|'.join(_HEADERS)})[ \t\r]*+(?=\n)".encode())
_DATED_LINE = re.compile(rf"\s+(?:{_DATED})".encode())
CHATTER = re.compile(
    r"Last login: |Welcome to |Warning: Permanently added |Pseudo-terminal will not |\[sudo\] password for "
    r"|\[(?:DEPRECATION )?WARNING\]: |(?:Shared c|C)onnection to \S+ closed|(?:logout|exit|non-zero return code)\s*$"
    r"|Script (?:started|done) on [0-9]"
    r"|\[ERROR\]: Task failed|Origin: <|\{'action': |<<< caused by >>>"  # ansible, above a failed host's header
    r"|(?:Stderr: )?(?:-?bash|sh|sudo): .*(?:not found|No such file|is required|setlocale)"
)
_PREFIX = re.compile(rf"(?:(?!pdsh@){_NAME}@)?({_NAMES}|[0-9a-f]*+:[0-9a-f:]+[0-9a-f]):(?: |\r?$)")
# What else stands before a colon or between rules: a word with a capital, a number, a program, a device.
_OTHER_WORD = re.compile(
    r"[A-Z][A-Za-z_-]*|[0-9_-]+|[0-9:]+|kernel|error|warning|note|data|host(?:name)?s?|nodes?|name|stderr|bash|ssh|sudo"
    r"|sacct(?:mgr)?|scontrol|mce|[\w.-]+\[[0-9]+\]|(?:GPU|CPU|eth|ib|nvme|mlx[0-9]_|nvidia-nvswitch)[0-9]+"
)
_NAMELESS = re.compile(r"localhost(?:\..*)?|[0-9a-f]{12}|pdsh@.*|clush")  # the second is a container's
_COLOUR = re.compile(rb"\x1b\[[0-9;?]{0,30}[mKhl]|\x1b\]0;[^\x07\n]{0,300}\x07")


def names_hosts(word: str) -> bool:
    return not (_OTHER_WORD.fullmatch(word) or _NAMELESS.fullmatch(word) or is_placeholder(word[:100]))


def split_prefix(line: str) -> tuple[str | None, str]:
    """The host or hosts that a parallel shell put in front, and the rest."""
    prefix = _PREFIX.match(line)
    return (prefix[1], line[prefix.end() :]) if prefix and not _OTHER_WORD.fullmatch(prefix[1]) else (None, line)


def is_header(mark: re.Match[bytes], *, lone_names: bool = False) -> bool:
    """Banners have titles too. So a name needs a digit, unless it has the rules of clush, dshbak or xcoll."""
    if not (title := (mark["ruled"] or mark["fenced"] or mark["lone"] or b"").decode()):
        return not mark["complaint"]
    if _OTHER_WORD.fullmatch(title) or (mark["lone"] and not lone_names):
        return False
    return len(mark["rule"] or b"") in (15, 16, 36) or any(map(str.isdigit, title))


def find_header(head: bytes) -> int | None:
    """The number of lines above the first."""
    marks = MARK.finditer(head := b"\n" + head + b"\n")
    return next((head.count(b"\n", 0, mark.start()) for mark in marks if is_header(mark)), None)


def opens_with_name(head: bytes) -> bool:
    """Only then is a line that holds nothing but a name a header, as `echo $host` or `hostname` writes it."""
    mark = MARK.match(head := b"\n" + re.sub(rb"\A\s*```.*", b"", head).lstrip())
    if mark and mark["command"]:  # the loop itself
        mark = MARK.match(head := b"\n" + head[mark.end() :].lstrip())
    if not (mark and mark["lone"] and is_header(mark, lone_names=True)):
        return _titles_logs(head)
    return b"\n%b: " % mark["lone"] not in head[1:]  # or else it is the prefix of an empty line


def _titles_logs(head: bytes) -> bool:
    """Below a banner it takes two such names, and one just above a line of a log."""
    names = [mark for mark in MARK.finditer(head) if mark["lone"] and is_header(mark, lone_names=True)]
    return len({mark["lone"] for mark in names}) > 1 and any(_DATED_LINE.match(head, mark.end()) for mark in names)


def is_title(line: str, *, lone_names: bool) -> bool:
    return bool((mark := mark_of(line)) and (mark["fenced"] or (lone_names and mark["lone"])))


def mark_of(line: str) -> re.Match[bytes] | None:
    return MARK.match(f"\n{line}\n".encode(errors="replace"))


def uncoloured(text: bytes) -> bytes:
    return _COLOUR.sub(b"", text) if b"\x1b" in text else text
