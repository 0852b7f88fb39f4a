"""A made-up day in which each host of two GPUs or three acts out one way for a fault to begin, last or end."""

from tests.support.prometheus import DAY, HOUR, TEMP, XID, Series

END, ONSET, STEP = DAY, 200, 2
POWER, ENERGY = "DCGM_FI_DEV_POWER_USAGE", "DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION"
REMAP, HEALTH = "DCGM_FI_DEV_ROW_REMAP_FAILURE", "DCGM_EXP_GPU_HEALTH_STATUS"
SERIES = {
    "deadlock": {"query": "problem_gauge", "outcome": "other"},
    "oops": {"query": "problem_counter", "outcome": "other"},
}

# The minutes at which each host's one incident starts and ends, with None while it stands. Other hosts have none.
INCIDENTS = {
    "frozen": (ONSET, None),
    "vanished": (ONSET, None),
    "thaws": (ONSET, 400),
    "returns": (ONSET, 400),
    "idles-on": (ONSET, 420),
    "goes-dark": (ONSET, None),
    "dark-then-mended": (ONSET, 300 - STEP),
    "dark-then-frozen": (ONSET, None),
    "replaced": (ONSET, 420),
    "renumbered": (ONSET, None),
    "reads-on": (ONSET, ONSET),
    "idle-dbe": (ONSET, ONSET),
    "hung": (ONSET, 400),
    "unseen": (ONSET + STEP + 30, 400),
    "lost-before": (30, None),
    "remap": (ONSET, None),
    "remap-before": (0, None),
    "remap-replaced": (ONSET, 420),
    "check": (ONSET, 400),
    "check-flaps": (ONSET, None),
    "check-of-an-xid": (ONSET, ONSET),
    "deadlock": (ONSET, 400),
    "deadlock-before": (0, None),
    "oops": (ONSET, ONSET),
}


class _Fleet(Series):
    def live(self, host, start=0, end=END, gpus=(0, 1), *, idle=False, energy=True, **labels):
        for gpu in gpus:
            own = {"pci_bus_id": f"00000000:{gpu + 0x3A:02X}:00.0", "step": STEP, "gpu": gpu} | labels
            self.add(TEMP, host, 25 if idle else [60, 62, 61], start, end, **own)
            self.add(POWER, host, 60 if idle else [300, 310.5, 295], start, end, **own)
            if energy:
                self.add(ENERGY, host, [1000 + minute for minute in range(start, end, STEP)], start, end, **own)

    def frozen(self, host, start, end):
        """As in GWDG's series: the readings repeat, and the energy counter is left out."""
        self.live(host, start, end, [1], idle=True, energy=False)

    def fails(self, host, xid=79, *, until=END, code_until=None):
        """GPU 1 works until the onset, and GPU 0 for as long as the host reports."""
        self.live(host, 0, until, [0])
        self.live(host, 0, ONSET, [1])
        self.xids(host, {0: 0, ONSET: xid}, code_until or until, STEP, gpu=1)

    def flag(self, metric, host, levels, end=END, step=STEP, **labels):
        for (start, level), stop in zip(levels.items(), [*list(levels)[1:], end], strict=True):
            if level is not None:
                self.add(metric, host, level, start, stop, step, **{"gpu": 1} | labels)

    def check(self, host, code, failing):
        self.live(host)
        passing = {0: 0} | {minute: None if level else 0 for minute, level in failing.items()}
        self.flag(HEALTH, host, passing, health_watch="NVLINK", health_error_code="DCGM_FR_OK")
        self.flag(HEALTH, host, failing, health_watch="NVLINK", health_error_code=f"DCGM_FR_{code}")


def broken_fleet():
    fleet = _Fleet()
    _add_losses(fleet)
    _add_flags(fleet)
    return fleet


def _add_losses(fleet):
    for host, end in (("frozen", END), ("thaws", 400)):
        fleet.fails(host)  # and the gauge stays set
        fleet.frozen(host, ONSET, end)
    fleet.live("thaws", 400, END, [1])
    for host in ("vanished", "returns"):
        fleet.fails(host, code_until=ONSET + STEP)
    fleet.live("returns", 400, END, [1])

    for host in ("goes-dark", "dark-then-mended", "dark-then-frozen"):
        fleet.fails(host, until=300)
        fleet.frozen(host, ONSET, 300)
    fleet.live("dark-then-mended", 15 * HOUR)
    fleet.live("dark-then-frozen", 15 * HOUR, END, [0])
    fleet.frozen("dark-then-frozen", 15 * HOUR, END)
    fleet.xids("dark-then-frozen", {15 * HOUR: 79}, END, STEP, gpu=1)

    fleet.fails("idles-on", until=400)
    fleet.add(POWER, "idles-on", 333, ONSET, 400, STEP, gpu=1)
    fleet.live("idles-on", 420, idle=True, energy=False)

    fleet.fails("replaced", until=400)
    fleet.live("replaced", 420, END, [0])
    fleet.live("replaced", 420, END, [1], UUID="GPU-spare")

    fleet.fails("renumbered", until=400)
    fleet.live("renumbered", 0, 400, [2])
    fleet.live("renumbered", 420, END, [0])
    fleet.live("renumbered", 420, END, [1], UUID="GPU-renumbered-2", pci_bus_id="00000000:3C:00.0")

    fleet.fails("reads-on")
    fleet.live("reads-on", ONSET, END, [1])
    fleet.live("idle-dbe", idle=True)
    fleet.xids("idle-dbe", {0: 0, ONSET: 48}, END, STEP, gpu=1)
    fleet.fails("hung", 119)
    fleet.live("hung", 400, END, [1])

    for host in ("lost-before", "stale-gauge"):
        fleet.live(host, gpus=[0])
        fleet.live(host, gpus=[1], idle=True, energy=host == "stale-gauge")
        fleet.add(XID, host, 79, 0, END, STEP, gpu=1)

    # An old DCGM does not see the Xid, which only one of these hosts' logs has. That GPU was idle.
    for host, load in (("unseen", 100), ("frozen", 100), ("counter-dropped", 0)):
        fleet.add("DCGM_FI_DEV_GPU_UTIL", host, load, 0, END, STEP, gpu=1)
    for host in ("unseen", "counter-dropped"):
        fleet.live(host, 0, ONSET, [1])
        fleet.frozen(host, ONSET, 400)
        fleet.live(host, 400, END, [1])
    fleet.live("logged", gpus=[0])
    fleet.live("logged", 0, ONSET, [1])
    fleet.frozen("logged", ONSET, 400)
    fleet.live("logged", 400, END, [1])


def _add_flags(fleet):
    fleet.live("remap", 0, 400)
    fleet.live("remap", 420)
    fleet.flag(REMAP, "remap", {0: 0, ONSET: 1, 400: None, 420: 1})
    fleet.live("remap-before")
    fleet.flag(REMAP, "remap-before", {0: 1})
    fleet.live("remap-replaced", 0, 400)
    fleet.flag(REMAP, "remap-replaced", {0: 0, ONSET: 1}, 400)
    fleet.live("remap-replaced", 420, END, [0])
    fleet.live("remap-replaced", 420, END, [1], UUID="GPU-other-spare")

    fleet.check("check", "NVLINK_DOWN", {ONSET: 20, 400: None})
    fleet.check("check-flaps", "NVLINK_DOWN", {ONSET: 20, 400: None, 400 + STEP: 20})
    fleet.check("check-of-an-xid", "XID_ERROR", {ONSET: 20})
    fleet.check("no-imex", "IMEX_UNHEALTHY", {ONSET: 20})

    of_the_host = {"step": 1, "gpu": None, "UUID": None, "modelName": None}
    for host, metric, levels in (
        ("deadlock", "problem_gauge", {0: 0, ONSET: 1, 400: 0}),
        ("deadlock-before", "problem_gauge", {-3 * HOUR: 1}),
        ("oops", "problem_counter", {0: 0, ONSET: 1}),
    ):
        fleet.live(host)
        fleet.flag(metric, host, levels, **of_the_host)
