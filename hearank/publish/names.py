"""Matching a scheduler's node names to the hosts of a list."""

from collections.abc import Collection, Mapping

from hearank.incidents.names import find_renames


def match_names(names: Collection[str], hosts: Collection[str], aliases: Mapping[str, str]) -> dict[str, str]:
    """The host that each name means, by the rules that join the names in evidence. Other names are left out."""
    listed = set(hosts)
    matched = {name: name for name in names if name in listed}
    if others := [name for name in names if name not in listed]:
        renames = find_renames([listed, others], aliases)
        known_as = {renames.get(host, host): host for host in sorted(listed)}
        matched |= {name: known_as[meant] for name in others if (meant := renames.get(name, name)) in known_as}
    return matched
