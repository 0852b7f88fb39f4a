"""Settings that turn evidence into hosts and incidents."""

from datetime import timedelta

from pydantic import Field

from hearank.settings.section import ConfigPath, Duration, Pattern, Section


class FleetSettings(Section):
    gpus_per_host: int = Field(8, ge=1, description="GPUs in a host whose count no source gives.")
    aliases: dict[str, str] = Field(
        {}, description="Other names of hosts, beyond letter case and domain, each mapped to the name to use."
    )
    topology: tuple[str, ...] = Field(
        (),
        max_length=12,
        description="The metadata fields that are the network's levels, narrowest first. By default, those imported.",
    )
    pools: dict[str, dict[str, list[str]]] = Field(
        {}, description="Named sets of hosts. Each maps metadata fields, or `host`, to the values allowed."
    )


class IncidentSettings(Section):
    merge_gap: Duration = Field(
        timedelta(hours=1), description="A host's failures no further apart than this are one incident."
    )
    ticket_delay: Duration = Field(
        timedelta(days=5),
        description="A ticket may follow the Xid that it is about by this long, and join its incident.",
    )
    outage_window: Duration = Field(
        timedelta(hours=1),
        le=timedelta(days=1),
        description="Failures of much of a group that start within this time are one outage. `0s` finds none.",
    )
    flapping_at: int = Field(
        12, ge=2, description="A host with this many incidents in 30 days is flapping, and raises no other's risk."
    )
    policy: ConfigPath | None = Field(None, description="A TOML file whose entries override the built-in Xid policy.")
    ticket_rules: dict[str, Pattern] = Field(
        {}, description="Categories, or `ignored`, each with a regular expression for a ticket's text. The first wins."
    )
