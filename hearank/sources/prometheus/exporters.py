"""The table of exporters: under which names, labels and units each one publishes hearank's signals.

To read another exporter, add it to `EXPORTERS`. Names that serve one signal are tried in the order of their rows.
"""

from dataclasses import dataclass, replace
from enum import Enum, StrEnum, auto


class Signal(StrEnum):
    """What hearank reads of a GPU or a link, and in which unit."""

    GPU_TEMP = auto()  # Celsius
    GPU_UTIL = auto()  # percent
    POWER = auto()  # watts
    MEMORY_TEMP = auto()
    MEMORY_UTIL = auto()
    FB_USED = auto()  # MiB
    FB_FREE = auto()
    SM_CLOCK = auto()  # MHz
    MEMORY_CLOCK = auto()
    ENGINE_ACTIVE = auto()  # 0 to 1
    TENSOR_ACTIVE = auto()
    DRAM_ACTIVE = auto()
    PCIE_TX = auto()  # bytes a second
    PCIE_RX = auto()
    NVLINK = auto()  # MB a second
    ENERGY = auto()  # a counter, in any unit

    POWER_LIMIT = auto()  # watts
    HELD_BY_HEAT = auto()  # why the clock is held down. Each row has a `Form`
    HELD_BY_BRAKE = auto()
    HELD_BY_CAP = auto()
    PCIE_WIDTH = auto()  # lanes
    PCIE_MAX_WIDTH = auto()
    PCIE_GEN = auto()
    PCIE_MAX_GEN = auto()
    PCIE_SPEED = auto()  # GT a second, where the generation is not given
    PCIE_MAX_SPEED = auto()
    PCIE_REPLAYS = auto()  # a counter

    NVLINK_RECOVERIES = auto()  # counters, over all of a card's links
    NVLINK_REPLAYS = auto()
    NVLINK_BAD_PACKETS = auto()

    # Of an InfiniBand port, from node-exporter.
    PORT_RATE = auto()  # bytes a second
    PORT_STATE = auto()  # from 4 on, it is active
    PORT_DOWNS = auto()  # counters
    PORT_RECOVERIES = auto()
    PORT_BAD_SYMBOLS = auto()
    PORT_BAD_PACKETS = auto()
    ADAPTER = auto()  # carries `board_id`

    # `catalogue.py` says how each of these behaves.
    LAST_XID = auto()
    RECENT_XIDS = auto()
    XIDS = auto()
    DBE_VOLATILE = auto()
    DBE_LIFETIME = auto()
    SBE_VOLATILE = auto()
    SBE_LIFETIME = auto()
    REMAPS_UNCORRECTABLE = auto()
    REMAPS_CORRECTABLE = auto()
    REMAP_FAILED = auto()
    REMAP_PENDING = auto()
    SRAM_THRESHOLD = auto()
    RETIRED_SBE = auto()
    RETIRED_DBE = auto()
    RETIREMENT_PENDING = auto()
    UNREPAIRABLE = auto()
    HEALTH = auto()

    IDENTITY = auto()  # a series that only carries labels, for an exporter whose other series lack them


class Form(Enum):
    """How a metric tells that a reason holds the clock down."""

    SECONDS = auto()  # it counts them
    FLAG = auto()  # it is above 0 meanwhile
    MASK = auto()  # it has `bits` set meanwhile


HEALTH_WARN, HEALTH_FAIL = 10, 20  # DCGM's levels


@dataclass(frozen=True)
class Check:
    """How a plain gauge reads as one of DCGM's health watches."""

    watch: str
    well: int  # its usual value
    verdicts: dict[int, tuple[int, str]]  # the level and code of each value that means trouble


@dataclass(frozen=True)
class Row:
    signal: Signal
    name: str
    scale: float = 1  # turns its values into the signal's unit
    offset: int = 0  # how many degrees higher than NVIDIA's this sensor reads, on a card that is as near to throttling
    only: str = ""  # matchers that pick the signal's series out of the metric's
    form: Form | None = None
    bits: int = 0  # which are next to one another
    check: Check | None = None
    may_be_percent: bool = False  # DCGM 4.6 fills its new names for utilisation with a percentage
    release: str = ""  # of the exporter, where its releases differ in their names

    @property
    def selector(self) -> str:
        return f"{self.name}{{{self.only}}}" if self.only else self.name


@dataclass(frozen=True, eq=False)
class Exporter:
    title: str
    rows: tuple[Row, ...]
    # The labels that tell of a card. Hosts and UUIDs have the same few everywhere: see `naming.py`.
    slot: str
    model: str
    serials: tuple[str, ...] = ()
    drivers: tuple[str, ...] = ("driver_version",)
    vbioses: tuple[str, ...] = ("vbios_version",)
    # Where its other names are so plain that any program may use them, one of these must be there too.
    known_by: tuple[Signal, ...] = ()
    errors_need: str = ""  # what to say if none of its series counts uncorrectable errors

    def has(self, signal: Signal) -> bool:
        return any(row.signal is signal for row in self.rows)


_S, _MIB = Signal, 2**20
OLD, NEW, OLDEST = "before 4.9.0", "4.9.0 or later", "1.x"


def _dcgm(signal: Signal, old: str, new: str = "", scale: float = 1, oldest: str = "") -> list[Row]:
    """`scale` is that of the new name."""
    if not new:
        return [Row(signal, f"DCGM_FI_{old}", scale)]
    return [
        Row(signal, f"DCGM_FI_{old}", release=OLD),
        Row(signal, f"DCGM_FI_{new}", scale, may_be_percent=scale == 100, release=NEW),
        *([Row(signal, f"dcgm_{oldest}", release=OLDEST)] if oldest else []),
    ]


def _dcgm_reason(signal: Signal, bits: int, events: str, *counters: str) -> list[Row]:
    masks = "CLOCK_THROTTLE_REASONS", "CLOCKS_EVENT_REASONS"
    return [
        *(Row(signal, f"DCGM_FI_DEV_{name}", 1e-9, form=Form.SECONDS) for name in counters),
        *(Row(signal, f"DCGM_FI_DEV_{name}", form=Form.MASK, bits=bits) for name in masks),
        Row(signal, "DCGM_EXP_CLOCK_EVENTS_COUNT", only=f'clock_event=~"{events}"', form=Form.FLAG),
    ]


DCGM = Exporter(
    "dcgm-exporter",
    slot="gpu",
    model="modelName",
    serials=("DCGM_FI_DEV_SERIAL", "DCGM_FI_DEV_BOARD_SERIAL"),
    drivers=("DCGM_FI_DRIVER_VERSION", "DCGM_FI_SYSTEM_DRIVER_VERSION"),
    vbioses=("DCGM_FI_DEV_VBIOS_VERSION",),
    rows=(
        *_dcgm(_S.GPU_TEMP, "DEV_GPU_TEMP", "DEV_GPU_TEMP_CELSIUS", oldest="gpu_temp"),
        *_dcgm(_S.GPU_UTIL, "DEV_GPU_UTIL", "DEV_GPU_UTIL_RATIO", 100, "gpu_utilization"),
        *_dcgm(_S.POWER, "DEV_POWER_USAGE", "DEV_BOARD_POWER_WATTS", oldest="power_usage"),
        *_dcgm(_S.MEMORY_TEMP, "DEV_MEMORY_TEMP", "DEV_MEMORY_TEMP_CELSIUS", oldest="memory_temp"),
        *_dcgm(_S.MEMORY_UTIL, "DEV_MEM_COPY_UTIL", "DEV_MEMORY_UTIL_RATIO", 100, "mem_copy_utilization"),
        *_dcgm(_S.FB_USED, "DEV_FB_USED", "DEV_FB_USED_BYTES", 1 / _MIB, "fb_used"),
        *_dcgm(_S.FB_FREE, "DEV_FB_FREE", "DEV_FB_FREE_BYTES", 1 / _MIB, "fb_free"),
        *_dcgm(_S.SM_CLOCK, "DEV_SM_CLOCK", "DEV_SM_CLOCK_HERTZ", 1e-6, "sm_clock"),
        *_dcgm(_S.MEMORY_CLOCK, "DEV_MEM_CLOCK", "DEV_MEMORY_CLOCK_HERTZ", 1e-6, "memory_clock"),
        *_dcgm(_S.ENGINE_ACTIVE, "PROF_GR_ENGINE_ACTIVE", "PROF_GR_ENGINE_UTIL_RATIO"),
        *_dcgm(_S.TENSOR_ACTIVE, "PROF_PIPE_TENSOR_ACTIVE", "PROF_TENSOR_UTIL_RATIO"),
        *_dcgm(_S.DRAM_ACTIVE, "PROF_DRAM_ACTIVE", "PROF_DRAM_UTIL_RATIO"),
        *_dcgm(_S.PCIE_TX, "PROF_PCIE_TX_BYTES"),
        *_dcgm(_S.PCIE_RX, "PROF_PCIE_RX_BYTES"),
        *_dcgm(_S.NVLINK, "DEV_NVLINK_BANDWIDTH_TOTAL", "DEV_NVLINK_THROUGHPUT_BYTES_PER_SECOND", 1e-6),
        *_dcgm(_S.ENERGY, "DEV_TOTAL_ENERGY_CONSUMPTION", "DEV_GPU_ENERGY_JOULES_TOTAL", 1, "total_energy_consumption"),
        *_dcgm(_S.POWER_LIMIT, "DEV_ENFORCED_POWER_LIMIT", "DEV_BOARD_POWER_LIMIT_ENFORCED_WATTS"),
        *_dcgm_reason(
            _S.HELD_BY_HEAT,
            0x60,
            "sw_thermal|hw_thermal",
            "THERMAL_VIOLATION",
            "CLOCKS_EVENT_REASON_SW_THERM_SLOWDOWN_NS",
        ),
        *_dcgm_reason(_S.HELD_BY_BRAKE, 0x80, "hw_power_brake", "CLOCKS_EVENT_REASON_HW_POWER_BRAKE_SLOWDOWN_NS"),
        *_dcgm_reason(_S.HELD_BY_CAP, 0x4, "power_cap", "POWER_VIOLATION", "CLOCKS_EVENT_REASON_SW_POWER_CAP_NS"),
        Row(_S.HELD_BY_HEAT, "DCGM_FI_DEV_GPU_THERMAL_THROTTLE_SECONDS_TOTAL", form=Form.SECONDS),
        Row(_S.HELD_BY_CAP, "DCGM_FI_DEV_GPU_POWER_THROTTLE_SECONDS_TOTAL", form=Form.SECONDS),
        *_dcgm(_S.PCIE_WIDTH, "DEV_PCIE_LINK_WIDTH"),
        *_dcgm(_S.PCIE_MAX_WIDTH, "DEV_PCIE_MAX_LINK_WIDTH"),
        *_dcgm(_S.PCIE_GEN, "DEV_PCIE_LINK_GEN"),
        *_dcgm(_S.PCIE_MAX_GEN, "DEV_PCIE_MAX_LINK_GEN"),
        *_dcgm(_S.PCIE_REPLAYS, "DEV_PCIE_REPLAY_COUNTER", "DEV_PCIE_REPLAY_TOTAL"),
        *_dcgm(_S.NVLINK_RECOVERIES, "DEV_NVLINK_RECOVERY_ERROR_COUNT_TOTAL", "DEV_NVLINK_RECOVERY_ERROR_TOTAL"),
        *_dcgm(_S.NVLINK_RECOVERIES, "DEV_NVLINK_ERROR_DL_RECOVERY", "DEV_NVLINK_RECOVERY_TOTAL"),
        *_dcgm(_S.NVLINK_REPLAYS, "DEV_NVLINK_REPLAY_ERROR_COUNT_TOTAL", "DEV_NVLINK_REPLAY_ERROR_TOTAL"),
        *_dcgm(_S.NVLINK_REPLAYS, "DEV_NVLINK_ERROR_DL_REPLAY", "DEV_NVLINK_REPLAY_TOTAL"),
        *_dcgm(_S.NVLINK_BAD_PACKETS, "DEV_NVLINK_CRC_FLIT_ERROR_COUNT_TOTAL", "DEV_NVLINK_CRC_FLIT_ERROR_TOTAL"),
        *_dcgm(_S.NVLINK_BAD_PACKETS, "DEV_NVLINK_CRC_DATA_ERROR_COUNT_TOTAL", "DEV_NVLINK_CRC_DATA_ERROR_TOTAL"),
        *_dcgm(_S.NVLINK_BAD_PACKETS, "DEV_NVLINK_ERROR_DL_CRC", "DEV_NVLINK_CRC_ERROR_TOTAL"),
        *_dcgm(_S.NVLINK_BAD_PACKETS, "DEV_NVLINK_COUNT_RX_ERRORS", "DEV_NVLINK_RX_ERROR_TOTAL"),
        *_dcgm(_S.LAST_XID, "DEV_XID_ERRORS", "DEV_XID_ERROR", oldest="xid_errors"),
        Row(_S.RECENT_XIDS, "DCGM_EXP_XID_ERRORS_COUNT"),
        Row(_S.XIDS, "DCGM_EXP_XID_ERRORS_TOTAL"),
        *_dcgm(_S.DBE_VOLATILE, "DEV_ECC_DBE_VOL_TOTAL"),
        *_dcgm(_S.DBE_LIFETIME, "DEV_ECC_DBE_AGG_TOTAL"),
        *_dcgm(_S.SBE_VOLATILE, "DEV_ECC_SBE_VOL_TOTAL"),
        *_dcgm(_S.SBE_LIFETIME, "DEV_ECC_SBE_AGG_TOTAL"),
        *_dcgm(_S.REMAPS_UNCORRECTABLE, "DEV_UNCORRECTABLE_REMAPPED_ROWS", "DEV_ROW_REMAP_UNCORRECTABLE_TOTAL"),
        *_dcgm(_S.REMAPS_CORRECTABLE, "DEV_CORRECTABLE_REMAPPED_ROWS", "DEV_ROW_REMAP_CORRECTABLE_TOTAL"),
        *_dcgm(_S.REMAP_FAILED, "DEV_ROW_REMAP_FAILURE", "DEV_ROW_REMAP_FAILED"),
        *_dcgm(_S.REMAP_PENDING, "DEV_ROW_REMAP_PENDING"),
        *_dcgm(_S.SRAM_THRESHOLD, "DEV_THRESHOLD_SRM", "DEV_SRAM_EXCEEDED"),
        *_dcgm(_S.RETIRED_SBE, "DEV_RETIRED_SBE", "DEV_PAGE_RETIRED_SBE_TOTAL"),
        *_dcgm(_S.RETIRED_DBE, "DEV_RETIRED_DBE", "DEV_PAGE_RETIRED_DBE_TOTAL"),
        *_dcgm(_S.RETIREMENT_PENDING, "DEV_RETIRED_PENDING", "DEV_PAGE_RETIRED_PENDING"),
        *_dcgm(_S.UNREPAIRABLE, "DEV_MEMORY_UNREPAIRABLE_FLAG", "DEV_MEMORY_UNREPAIRABLE"),
        Row(_S.HEALTH, "DCGM_EXP_GPU_HEALTH_STATUS"),
    ),
)


def _prefixed(prefixes: tuple[str, ...], *rows: Row, only: str = "") -> tuple[Row, ...]:
    return tuple(
        replace(row, name=prefix + row.name, only=",".join(filter(None, [only, row.only])))
        for row in rows
        for prefix in prefixes
    )


def _smi_reason(signal: Signal, bits: int) -> list[Row]:
    return [Row(signal, f"clocks_{word}_reasons_active", form=Form.MASK, bits=bits) for word in ("event", "throttle")]


_RECOVERY = Check(
    "RECOVERY",
    0,
    {
        1: (HEALTH_FAIL, "RESET_DUE"),
        2: (HEALTH_FAIL, "REBOOT_DUE"),
        3: (HEALTH_WARN, "PEER_DRAIN_DUE"),
        4: (HEALTH_FAIL, "DRAIN_AND_RESET_DUE"),
    },
)
# With a lost GPU, a collection fails as a whole, and this code is all that the host shows.
_COLLECTION = Check("DRIVER", 0, {15: (HEALTH_FAIL, "FALLEN_OFF_BUS")})
NVIDIA_SMI = Exporter(
    "nvidia_gpu_exporter",
    slot="index",
    model="name",
    errors_need="Leave its query fields at AUTO, and switch ECC on where the cards have it.",
    rows=_prefixed(
        ("nvidia_smi_",),
        Row(_S.IDENTITY, "gpu_info"),
        Row(_S.GPU_TEMP, "temperature_gpu"),
        Row(_S.GPU_UTIL, "utilization_gpu_ratio", 100),
        Row(_S.POWER, "power_draw_watts"),
        Row(_S.MEMORY_TEMP, "temperature_memory"),
        Row(_S.MEMORY_UTIL, "utilization_memory_ratio", 100),
        Row(_S.FB_USED, "memory_used_bytes", 1 / _MIB),
        Row(_S.FB_FREE, "memory_free_bytes", 1 / _MIB),
        Row(_S.SM_CLOCK, "clocks_current_sm_clock_hz", 1e-6),
        Row(_S.MEMORY_CLOCK, "clocks_current_memory_clock_hz", 1e-6),
        Row(_S.ENERGY, "energy_joules_total"),
        Row(_S.POWER_LIMIT, "enforced_power_limit_watts"),
        Row(_S.HELD_BY_HEAT, "clocks_event_reasons_sw_thermal_slowdown", form=Form.FLAG),
        *_smi_reason(_S.HELD_BY_HEAT, 0x60),
        *_smi_reason(_S.HELD_BY_BRAKE, 0x80),
        *_smi_reason(_S.HELD_BY_CAP, 0x4),
        Row(_S.PCIE_WIDTH, "pcie_link_width_current"),
        Row(_S.PCIE_MAX_WIDTH, "pcie_link_width_max"),
        Row(_S.PCIE_GEN, "pcie_link_gen_current"),
        Row(_S.PCIE_MAX_GEN, "pcie_link_gen_max"),
        Row(_S.XIDS, "xid_errors_total"),
        Row(_S.DBE_VOLATILE, "ecc_errors_uncorrected_volatile_total"),
        Row(_S.DBE_LIFETIME, "ecc_errors_uncorrected_aggregate_total"),
        Row(_S.SBE_VOLATILE, "ecc_errors_corrected_volatile_total"),
        Row(_S.SBE_LIFETIME, "ecc_errors_corrected_aggregate_total"),
        Row(_S.REMAPS_UNCORRECTABLE, "remapped_rows_uncorrectable"),
        Row(_S.REMAPS_CORRECTABLE, "remapped_rows_correctable"),
        Row(_S.REMAP_FAILED, "remapped_rows_failure"),
        Row(_S.REMAP_PENDING, "remapped_rows_pending"),
        Row(_S.SRAM_THRESHOLD, "ecc_errors_uncorrected_aggregate_sram_threshold_exceeded"),
        Row(_S.RETIRED_SBE, "retired_pages_single_bit_ecc_count"),
        Row(_S.RETIRED_DBE, "retired_pages_double_bit_count"),
        Row(_S.RETIREMENT_PENDING, "retired_pages_pending"),
        Row(_S.HEALTH, "gpu_recovery_action", check=_RECOVERY),
        Row(_S.HEALTH, "command_exit_code", check=_COLLECTION),
        Row(_S.HEALTH, "nvml_return_code", check=_COLLECTION),
    ),
)

AMD = Exporter(
    "AMD's device-metrics-exporter",
    slot="gpu_id",
    model="card_model",
    serials=("serial_number",),
    known_by=(_S.GPU_TEMP, _S.GPU_UTIL),
    errors_need="Add GPU_ECC_UNCORRECT_TOTAL and GPU_ECC_CORRECT_TOTAL to the fields of its config.json.",
    rows=_prefixed(
        ("", "amd_"),
        Row(_S.GPU_TEMP, "gpu_junction_temperature", offset=15),  # the hottest spot, which may reach 100 C
        Row(_S.GPU_TEMP, "gpu_edge_temperature"),
        Row(_S.GPU_UTIL, "gpu_gfx_activity"),
        Row(_S.POWER, "gpu_power_usage"),
        Row(_S.POWER, "gpu_package_power"),
        Row(_S.POWER, "gpu_average_package_power"),
        Row(_S.MEMORY_TEMP, "gpu_memory_temperature"),
        Row(_S.MEMORY_UTIL, "gpu_umc_activity"),
        Row(_S.SM_CLOCK, "gpu_clock", only='clock_type=~"(?i)(gpu_clock_type_)?system"'),
        Row(_S.MEMORY_CLOCK, "gpu_clock", only='clock_type=~"(?i)(gpu_clock_type_)?memory"'),
        Row(_S.ENERGY, "gpu_energy_consumed"),
        # These count the firmware's ticks, taken to be milliseconds.
        Row(_S.HELD_BY_HEAT, "gpu_violation_socket_thermal_residency_accumulated", 1e-3, form=Form.SECONDS),
        Row(_S.HELD_BY_HEAT, "gpu_violation_hbm_thermal_residency_accumulated", 1e-3, form=Form.SECONDS),
        Row(_S.HELD_BY_CAP, "gpu_violation_ppt_residency_accumulated", 1e-3, form=Form.SECONDS),
        Row(_S.PCIE_SPEED, "pcie_speed"),
        Row(_S.PCIE_MAX_SPEED, "pcie_max_speed"),
        Row(_S.PCIE_REPLAYS, "pcie_replay_count"),
        Row(_S.DBE_VOLATILE, "gpu_ecc_uncorrect_total"),
        Row(_S.SBE_VOLATILE, "gpu_ecc_correct_total"),
        Row(_S.HEALTH, "gpu_health", check=Check("GPU", 1, {0: (HEALTH_FAIL, "UNHEALTHY")})),
        # A partitioned card has a slot and a UUID for each partition. The first alone has the card's readings.
        only='gpu_id!="",gpu_partition_id!~"[1-9][0-9]*"',
    ),
)

# node-exporter's. These have the labels `device` and `port`, and name their machine in its own way: see `Roster`.
INFINIBAND = {
    _S.PORT_RATE: "node_infiniband_rate_bytes_per_second",
    _S.PORT_STATE: "node_infiniband_state_id",
    _S.PORT_DOWNS: "node_infiniband_link_downed_total",
    _S.PORT_RECOVERIES: "node_infiniband_link_error_recovery_total",
    _S.PORT_BAD_SYMBOLS: "node_infiniband_symbol_error_total",
    _S.PORT_BAD_PACKETS: "node_infiniband_port_errors_received_total",
    _S.ADAPTER: "node_infiniband_info",
}

EXPORTERS = (DCGM, NVIDIA_SMI, AMD)
_NAMES = {row.name.lower() for exporter in EXPORTERS for row in exporter.rows}


def rows_of(signal: Signal) -> list[Row]:
    return [row for exporter in EXPORTERS for row in exporter.rows if row.signal is signal]


def selectors(*signals: Signal) -> tuple[str, ...]:
    return tuple(row.selector for signal in signals for row in rows_of(signal))


def is_known(name: str) -> bool:
    """In any letter case."""
    return name.lower() in _NAMES


def exporters_among(names: list[str]) -> list[Exporter]:
    """Those that a server with these metrics scrapes."""
    held = {name.lower() for name in names}
    return [
        one
        for one in EXPORTERS
        if any(row.name.lower() in held for row in one.rows if not one.known_by or row.signal in one.known_by)
    ]
