"""Two made-up days in which each host acts out one situation that operators have reported."""

from tests.support.prometheus import DAY, HOUR, TEMP, XID, Series

END, NOON = 2 * DAY, 12 * HOUR
COUNT, TOTAL = "DCGM_EXP_XID_ERRORS_COUNT", "DCGM_EXP_XID_ERRORS_TOTAL"
LIFETIME_DBE, VOLATILE_DBE = "DCGM_FI_DEV_ECC_DBE_AGG_TOTAL", "DCGM_FI_DEV_ECC_DBE_VOL_TOTAL"

# Each host's incidents, as minutes and categories. Every other host has none.
INCIDENTS = {
    "repeat": [(100, "dbe"), (DAY + 100, "dbe")],
    "born": [(NOON, "gpu_lost")],
    "reborn": [(100, "dbe"), (DAY, "dbe")],
    "cascade": [(300, "gpu_lost")],
    "one-series": [(300, "gsp"), (900, "dbe")],
    "log-late": [(301, "gpu_lost")],
    "renamed": [(200, "dbe")],
    "pods": [(HOUR, "dbe")],
    "mig": [(NOON, "dbe")],
    "replicas": [(500, "gpu_lost")],
    "total": [(100, "nvlink"), (400, "nvlink"), (900, "nvlink")],
    "ecc": [(1000, "dbe")],
    "volatile": [(100, "dbe"), (900, "dbe")],
    "remap": [(700, "row_remap")],
    "health": [(600, "gpu_lost")],
    "next-code": [(DAY + 10, "nvlink")],
    "two-codes": [(400, "nvlink")],
    "two-watches": [(400, "gpu_lost")],
    "xid-unseen": [(400, "other")],
    "docker": [(NOON + 5, "dbe")],
    "docker-named": [(300, "gpu_lost")],
    "0123456789ab": [(300, "gsp")],
    "recased": [(NOON, "dbe")],
}


def reported_fleet():
    series = Series()
    add, xids = series.add, series.xids
    for host in ("born", "reborn", "healthy", "total", "volatile", "remap", "health", "already"):
        add(TEMP, host, 50, 0, END, 5)

    xids("repeat", {0: 0, 100: 48}, END, 5)
    for minute in (100, DAY + 100):
        add(COUNT, "repeat", 1, minute, minute + 5, xid=48, window_size_in_ms=300000)
    xids("hidden", {0: 0, 300: 45}, END, 5)
    xids("log-only", {0: 0}, END, 5)
    xids("log-late", {0: 0, 301: 79}, END, 5)
    xids("born", {NOON: 79}, END, 5)
    xids("reborn", {100: 48, 600: None, DAY: 48}, END, 5)
    xids("already", {0: 48, 500: None, 520: 48, 800: 48}, END, 5)
    xids("cascade", {0: 0, 299: 94, 300: 79, 301: 45}, END, 5)
    for value, start, end in ((0, 0, 300), (119, 300, 900), (48, 900, END)):
        add(XID, "one-series", value, start, end, 5)
    add(XID, "blank", [0, 9223372036854775794, 2147483634], 0, END, 5)

    for gpu in range(8):
        add(TEMP, "dropped", 50, 0, NOON if gpu == 3 else END, 5, gpu)
    add(TEMP, "dropped", 50, NOON + 6 * HOUR, END, 5, 3)
    add(TEMP, "swapped", 50, 0, END, 5, 1)
    add(TEMP, "swapped", 50, 0, DAY + 20, 5)
    add(TEMP, "swapped", 50, DAY + 40, END, 5, UUID="GPU-new")
    add(TEMP, "late", 50, DAY, END, 5)
    add(TEMP, "gone", 50, 0, NOON, 5)

    new = {"Hostname": None, "hostname": "renamed"}
    xids("renamed", {0: 0, 200: 48}, NOON + 30, 5)
    add("DCGM_FI_DEV_XID_ERROR", "renamed", 48, NOON + 30, END, 5, err_code=48, **new)
    add("DCGM_FI_DEV_GPU_UTIL", "renamed", 85, 0, NOON + 30, 5)
    add("DCGM_FI_DEV_GPU_UTIL_RATIO", "renamed", 0.85, NOON + 30, END, 5, **new)

    xids("pods", {0: 0, HOUR: 48}, NOON, 5, exported_pod="a")
    xids("pods", {NOON: 48}, DAY, 5)
    xids("pods", {DAY: 48}, END, 5, exported_pod="b")
    add("DCGM_FI_DEV_GPU_UTIL", "pods", 100, 0, 15, exported_pod="a")
    add("DCGM_FI_DEV_GPU_UTIL", "pods", 0, 15, HOUR)
    for piece in range(4):
        xids("mig", {0: 0, NOON: 95}, END, 5, GPU_I_ID=piece)
        add("DCGM_FI_DEV_POWER_USAGE", "mig", 200, 0, 2 * HOUR, 5, GPU_I_ID=piece)
    add("DCGM_FI_DEV_POWER_USAGE", "mig", 100, HOUR, 2 * HOUR, 5, gpu=1)
    xids("replicas", {0: 0, 500: 79}, END, 5, replica="a")
    xids("replicas", {2: 0, 502: 79}, END, 5, replica="b")

    add(TEMP, "garbage", [60, 345, 82505, 9223372036854776000, "NaN", 62], 0, 6)
    add("DCGM_FI_DEV_MEMORY_TEMP", "healthy", 9223372036854775794, 0, HOUR, 5)

    for value, start, end in ((1, 100, 400), (2, 400, 700), (1, 900, END)):
        add(TOTAL, "total", value, start, end, 5, xid=74)
    for value, start, end in ((3, 0, 300), (0, 300, 305), (3, 305, 500), (4, 1000, END)):
        add(LIFETIME_DBE, "ecc", value, start, end, 5)
        add(TEMP, "ecc", 50, start, end, 5)
    for value, start, end in ((0, 0, 100), (2, 100, 500), (0, 500, 900), (1, 900, END)):
        add(VOLATILE_DBE, "volatile", value, start, end, 5)
    for metric, minute in (("DCGM_FI_DEV_CORRECTABLE_REMAPPED_ROWS", 200), ("DCGM_FI_DEV_ROW_REMAP_FAILURE", 700)):
        add(metric, "remap", 0, 0, minute, 5)
        add(metric, "remap", 1, minute, END, 5)
    _add_health_checks(series)
    _add_other_names(series)
    return series


def _add_other_names(series):
    for container, errors, start, end in (("9d0c44e1f2ab", 0, 0, NOON + 5), ("7" * 64, 1, NOON + 5, END)):
        for metric, value in ((TEMP, 50), (LIFETIME_DBE, errors)):
            series.add(metric, "docker", value, start, end, 5, Hostname=container, instance="docker:9400")
    series.xids("docker-named", {0: 0, 300: 79}, END, 5, Hostname="c0ffee00c0de", nodename="docker-named", instance="a")
    series.xids("0123456789ab", {0: 0, 300: 119}, END, 5, instance="dcgm-exporter:9400")

    lower = {"Hostname": None, "hostname": "RECASED", "UUID": None, "uuid": "gpu-recased-0"}
    lower |= {"modelName": None, "modelname": "NVIDIA H100"}
    for metric, before, after in ((TEMP, 50, 60), (LIFETIME_DBE, 0, 1)):
        series.add(metric, "recased", before, 0, NOON, 5)
        series.add(metric.lower(), "recased", after, NOON, END, 5, **lower)


def _add_health_checks(series):
    def check(host, watch, code, level, start, end=END):
        labels = {"health_watch": watch, "health_error_code": code and f"DCGM_FR_{code}"}
        series.add("DCGM_EXP_GPU_HEALTH_STATUS", host, level, start, end, 5, **labels)

    check("health", "PCIE", None, 0, 0, 600)
    check("health", "PCIE", "FALLEN_OFF_BUS", 20, 600)
    check("next-code", "NVLINK", "FABRIC_PROBE_STATE", 20, 0, DAY + 10)
    check("next-code", "NVLINK", "NVLINK_ERROR_CRITICAL", 20, DAY + 10)
    for host, watch, code in (
        ("no-imex", "NVLINK", "IMEX_UNHEALTHY"),
        ("two-codes", "NVLINK", "IMEX_UNHEALTHY"),
        ("two-codes", "NVLINK", "NVLINK_DOWN"),
        ("two-watches", "NVLINK", "FIELD_VIOLATION"),
        ("two-watches", "PCIE", "FALLEN_OFF_BUS"),
        ("contained", "ALL", "XID_ERROR"),
        ("xid-unseen", "ALL", "XID_ERROR"),
    ):
        check(host, watch, "OK", 0, 0, 400)
        check(host, watch, code, 20, 400)
    series.xids("contained", {0: 0, 400: 94}, END, 5)
