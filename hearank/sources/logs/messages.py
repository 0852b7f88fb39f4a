"""What the NVIDIA driver says when something breaks."""

import re
from typing import NamedTuple

# Every message of interest holds one of these, and almost no other line does.
NEEDLES = (b"Xid (", b"fallen off the bus")
# The first of the three lines about a GPU that is missing when the driver loads. The needle is in the last.
FIRST_OF_THREE = b"NVRM: The NVIDIA GPU "

_MAX_DETAIL = 300
_ADDRESS = r"(?P<address>[0-9a-fA-F]{4,8}:[0-9a-fA-F]{2}:[0-9a-fA-F]{2})"
# "Xid" alone would also match SXids, and "caused by previous Xid 149".
_CODED = re.compile(
    rf"(?:NVRM: Xid|(?:nvidia-nvswitch[0-9]*: )?(?P<switch>SXid)) \((?:PCI:)?{_ADDRESS}[^)]{{0,40}}\): "
    r"(?P<code>[0-9]{1,6})\b,? *(?P<text>.*)"
)
_LOST = re.compile(rf"NVRM: (?:(?:The NVIDIA )?GPU (?:at )?(?:PCI:)?{_ADDRESS}(?s:.{{0,500}}?))?fallen off the bus")
_FATALITY = re.compile(r"(?<![\w=-])(Non-?)?[Ff]atal\b")


class Message(NamedTuple):
    position: int  # where it starts in the line
    signal: str
    xid: int | None
    gpu: str | None
    fatal: bool | None
    detail: str


def find_message(line: str) -> Message | None:
    if found := _CODED.search(line):
        text, switch = found["text"], found["switch"]
        if switch and text.startswith(("Severity", "Data")):  # further lines of an SXid already seen
            return None
        fatality = _FATALITY.search(text) if "atal" in text else None
        return Message(
            found.start(),
            "sxid" if switch else "xid",
            int(found["code"]),
            None if switch else _plain(found["address"]),
            not fatality[1] if fatality else None,
            found[0][:_MAX_DETAIL].strip(),
        )
    if found := _LOST.search(line):
        gpu = found["address"] and _plain(found["address"])
        return Message(found.start(), "off_the_bus", None, gpu, None, "NVRM: GPU has fallen off the bus.")
    return None


def _plain(address: str) -> str:
    domain, _, rest = address.lower().partition(":")
    return f"{int(domain, 16):04x}:{rest}"
