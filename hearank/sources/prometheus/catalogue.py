"""What dcgm-exporter publishes, under the names and units of each of its generations."""

from dataclasses import dataclass
from datetime import timedelta
from enum import Enum, auto

# DCGM's markers for "no value" start here. Old exporters published them.
BLANK = 2_147_483_632


class Kind(Enum):
    LAST_CODE = auto()  # holds the newest Xid until the next one, or until DCGM restarts
    STATUS = auto()  # a level for each health watch
    WINDOWED = auto()  # counts an Xid over a sliding window, and is absent when that count is 0
    BORN_COUNTING = auto()  # counts an Xid since the exporter started, and is absent until the first
    VOLATILE = auto()  # counts since the driver loaded
    LIFETIME = auto()  # is stored on the card, and never falls
    FLAG = auto()  # is 1 while something is due, and 0 once it has been done


@dataclass(frozen=True)
class ErrorMetric:
    names: tuple[str, ...]  # the first is also how a change names its reading
    kind: Kind
    signal: str
    about: str
    # One change is kept in each such slot, so that a flood of errors does not flood the store.
    pace: timedelta = timedelta(minutes=10)
    cleared_signal: str = ""  # of a flag's fall


@dataclass(frozen=True)
class TelemetryMetric:
    name: str
    highest: float  # that is plausible. None is negative.
    scales: dict[str, float]  # each exported name, and what turns its values into this metric's unit


def _dev(*names: str) -> tuple[str, ...]:
    return tuple(f"DCGM_FI_DEV_{name}" for name in names)


XID_GAUGE = ErrorMetric((*_dev("XID_ERRORS", "XID_ERROR"), "dcgm_xid_errors"), Kind.LAST_CODE, "xid", "Last Xid")
XID_COUNTS = (
    ErrorMetric(("DCGM_EXP_XID_ERRORS_COUNT",), Kind.WINDOWED, "xid", "Xids in a sliding window"),
    ErrorMetric(("DCGM_EXP_XID_ERRORS_TOTAL",), Kind.BORN_COUNTING, "xid", "Xids since the exporter started"),
)
_HOURLY = timedelta(hours=1)
# The vendor's criteria for a reset or a return. No one generation of GPUs has them all.
CRITERIA = (
    ErrorMetric(
        _dev("ROW_REMAP_PENDING"),
        Kind.FLAG,
        "row_remap_pending",
        "Row remap pending",
        cleared_signal="row_remap_applied",
    ),
    ErrorMetric(
        _dev("THRESHOLD_SRM", "SRAM_EXCEEDED"), Kind.LIFETIME, "sram_threshold", "SRAM error threshold exceeded"
    ),
    ErrorMetric(
        _dev("RETIRED_SBE", "PAGE_RETIRED_SBE_TOTAL"),
        Kind.LIFETIME,
        "retired_sbe",
        "Pages retired for single-bit errors",
    ),
    ErrorMetric(
        _dev("RETIRED_DBE", "PAGE_RETIRED_DBE_TOTAL"),
        Kind.LIFETIME,
        "retired_dbe",
        "Pages retired for double-bit errors",
    ),
)
REMAP_FAILURE = ErrorMetric(
    _dev("ROW_REMAP_FAILURE", "ROW_REMAP_FAILED"), Kind.LIFETIME, "row_remap_failure", "Row remap failure"
)
HEALTH_STATUS = ErrorMetric(("DCGM_EXP_GPU_HEALTH_STATUS",), Kind.STATUS, "health_warn", "Health status")
ERROR_METRICS = (
    XID_GAUGE,
    *XID_COUNTS,
    ErrorMetric(_dev("ECC_DBE_VOL_TOTAL"), Kind.VOLATILE, "ecc_dbe", "Volatile double-bit ECC errors"),
    ErrorMetric(_dev("ECC_DBE_AGG_TOTAL"), Kind.LIFETIME, "ecc_dbe", "Lifetime double-bit ECC errors"),
    ErrorMetric(_dev("ECC_SBE_VOL_TOTAL"), Kind.VOLATILE, "ecc_sbe", "Volatile single-bit ECC errors", _HOURLY),
    ErrorMetric(_dev("ECC_SBE_AGG_TOTAL"), Kind.LIFETIME, "ecc_sbe", "Lifetime single-bit ECC errors", _HOURLY),
    ErrorMetric(
        _dev("UNCORRECTABLE_REMAPPED_ROWS", "ROW_REMAP_UNCORRECTABLE_TOTAL"),
        Kind.LIFETIME,
        "row_remap_uncorrectable",
        "Rows remapped for uncorrectable errors",
    ),
    ErrorMetric(
        _dev("CORRECTABLE_REMAPPED_ROWS", "ROW_REMAP_CORRECTABLE_TOTAL"),
        Kind.LIFETIME,
        "row_remap_correctable",
        "Rows remapped for correctable errors",
    ),
    REMAP_FAILURE,
    HEALTH_STATUS,
    *CRITERIA,
)

HEALTH_FAIL = 20
# The category of a failed health check, from its error code or else its watch. The first match decides.
HEALTH_CATEGORIES = {
    "FALLEN_OFF_BUS": "gpu_lost",
    "DBE|UNCONTAINED": "dbe",
    "REMAP": "row_remap",
    "NVLINK|NVSWITCH": "nvlink",
}

_MIB = 2**20


def _metric(name: str, highest: float, old: str, new: str, scale: float = 1, oldest: str = "") -> TelemetryMetric:
    scales = {f"DCGM_FI_{old}": 1.0, f"DCGM_FI_{new}": scale}
    return TelemetryMetric(name, highest, scales | ({f"dcgm_{oldest}": 1.0} if oldest else {}))


# In the units of the exporters before 4.9.0: percent, MiB, MHz, Celsius, watts, ratios, bytes/s and MB/s.
TELEMETRY_METRICS = (
    _metric("gpu_temp", 150, "DEV_GPU_TEMP", "DEV_GPU_TEMP_CELSIUS", oldest="gpu_temp"),
    _metric("gpu_util", 100, "DEV_GPU_UTIL", "DEV_GPU_UTIL_RATIO", 100, "gpu_utilization"),
    _metric("power", 5000, "DEV_POWER_USAGE", "DEV_BOARD_POWER_WATTS", oldest="power_usage"),
    _metric("memory_temp", 150, "DEV_MEMORY_TEMP", "DEV_MEMORY_TEMP_CELSIUS", oldest="memory_temp"),
    _metric("memory_util", 100, "DEV_MEM_COPY_UTIL", "DEV_MEMORY_UTIL_RATIO", 100, "mem_copy_utilization"),
    _metric("fb_used", 4 * _MIB, "DEV_FB_USED", "DEV_FB_USED_BYTES", 1 / _MIB, "fb_used"),
    _metric("fb_free", 4 * _MIB, "DEV_FB_FREE", "DEV_FB_FREE_BYTES", 1 / _MIB, "fb_free"),
    _metric("sm_clock", 10_000, "DEV_SM_CLOCK", "DEV_SM_CLOCK_HERTZ", 1e-6, "sm_clock"),
    _metric("memory_clock", 30_000, "DEV_MEM_CLOCK", "DEV_MEMORY_CLOCK_HERTZ", 1e-6, "memory_clock"),
    _metric("engine_active", 1.01, "PROF_GR_ENGINE_ACTIVE", "PROF_GR_ENGINE_UTIL_RATIO"),
    _metric("tensor_active", 1.01, "PROF_PIPE_TENSOR_ACTIVE", "PROF_TENSOR_UTIL_RATIO"),
    _metric("dram_active", 1.01, "PROF_DRAM_ACTIVE", "PROF_DRAM_UTIL_RATIO"),
    _metric("pcie_tx", 1e12, "PROF_PCIE_TX_BYTES", "PROF_PCIE_TX_BYTES"),
    _metric("pcie_rx", 1e12, "PROF_PCIE_RX_BYTES", "PROF_PCIE_RX_BYTES"),
    _metric("nvlink", 1e7, "DEV_NVLINK_BANDWIDTH_TOTAL", "DEV_NVLINK_THROUGHPUT_BYTES_PER_SECOND", 1e-6),
)

TEMPERATURES, UTILISATION, POWER_DRAW = TELEMETRY_METRICS[:3]
ENERGY_COUNTERS = (*_dev("TOTAL_ENERGY_CONSUMPTION", "GPU_ENERGY_JOULES_TOTAL"), "dcgm_total_energy_consumption")

KNOWN_NAMES = (
    *(name for metric in TELEMETRY_METRICS for name in metric.scales),
    *(name for metric in ERROR_METRICS for name in metric.names),
    *ENERGY_COUNTERS,
)
# Every GPU that reports has one of these. An exporter that has none of them is judged by whatever it does have.
HEARTBEATS = (*TELEMETRY_METRICS[0].scales, *TELEMETRY_METRICS[1].scales)
_BY_LOWER_CASE = {name.lower(): name for name in KNOWN_NAMES}


def known_name(name: str) -> str | None:
    """The metric that a name means, in any letter case."""
    return _BY_LOWER_CASE.get(name.lower())
