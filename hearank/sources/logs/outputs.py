"""From a file to the lines that matter of each output in it, whichever form that has."""

import itertools
from collections.abc import Iterator, Sequence

from hearank.sources.inputs import join_blocks
from hearank.sources.logs import bmc, downloads, minutes
from hearank.sources.logs.options import LogOptions
from hearank.sources.logs.scanning import HEAD, Block, Found, as_block, cleaned, cut_into_records, search
from hearank.sources.wrapping import COMPLAINTS, Hosts, Peel, split_stream

_LATER_HEAD = 1024  # only the first output may have a long banner, and there may be thousands


def scan_outputs(
    blocks: Iterator[bytes], peel: Peel, needles: Sequence[str], options: LogOptions
) -> Iterator[tuple[int, Hosts, Found]]:
    """Each comes with its output's number and hosts. Only without years does each need a full sample of lines."""
    hosts: list[Hosts] = []
    records = _blocks(blocks, peel, hosts, options)
    for output, (lines, read) in search(records, [*needles, *COMPLAINTS], afresh=options.year is not None):
        if not hosts[output] and (suspects := lines.str.contains_any(list(COMPLAINTS)).arg_true()).len():
            said = lines[suspects].str.replace(r"^([\w.-]+)\t", "$1: ")  # as `parallel --tag` names a host
            complaints = [at for at, line in zip(suspects, said, strict=True) if peel.takes(line)]
            lines = lines.scatter(complaints, "") if complaints else lines
        yield output, hosts[output], Found(lines, read)


def _blocks(blocks: Iterator[bytes], peel: Peel, hosts: list[Hosts], options: LogOptions) -> Iterator[Block]:
    """Adds each output's to `hosts` as it begins."""
    sections = itertools.groupby(split_stream(blocks, peel), lambda piece: (piece.section, piece.hosts))
    for output, ((_, named), section) in enumerate(sections):
        hosts.append(named)
        head, rest, size = b"", (piece.content for piece in section), _LATER_HEAD if output else HEAD
        while len(head) < size and (block := next(rest, None)) is not None:
            head += block
        content: Iterator[bytes] = itertools.chain([head], rest)
        opening = _as_text(head[:size])
        if bmc.is_event_list(opening):
            text = _as_text(join_blocks(content, peel.name))
            yield as_block(bmc.event_lines(text, peel.name, options.date_order), output)
        elif downloads.is_csv(opening):
            yield as_block(downloads.csv_lines(_as_text(join_blocks(content, peel.name)), peel.name), output)
        else:
            if options.unfiltered and minutes.STAMPED.search(opening.encode()):  # the kernel's buffer is small
                content = iter([minutes.spelt_out(cleaned(join_blocks(content, peel.name)))])
            yield from cut_into_records(content, peel.name, output, size)


def _as_text(content: bytes) -> str:
    return cleaned(content).decode(errors="replace").replace("\ufeff", "")
