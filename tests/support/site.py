"""Four made-up hours of several small sites in one Prometheus, told apart by the label `site`."""

from tests.support.prometheus import HOUR, TEMP, XID, Series, module_server

END = 4 * HOUR
_NO_GPU = {"Hostname": None, "gpu": None, "UUID": None, "modelName": None}


def sites():
    series = Series()
    for number in range(1, 5):
        series.add(TEMP, f"gpu-{number}", 50, 0, END, 5, site="plain")
    series.xids("gpu-1", {0: 0, 100: 79}, END, 5, site="plain")
    series.xids("gpu-2", {0: 0, 100: 13}, END, 5, site="plain")

    for number in (1, 2):
        pod = {"Hostname": f"nvidia-dcgm-exporter-w{number}aaa", "hostname": f"worker-{number}", "site": "k8s"}
        series.xids(f"worker-{number}", {0: 0, 100: 48 if number == 1 else 31}, END, 5, **pod)
        other = {"Hostname": f"gpu-metrics-{number}", "instance": f"10.42.0.{number}:9400", "site": "relabelled"}
        other["node_pool"] = "box-3"  # an inventory's name, but of no one machine
        series.add(f"{TEMP}_CELSIUS", f"box-{number}", 50, 0, END, 5, server_name=f"box-{number}", **other)

    for cluster, code in (("east", 0), ("west", 119)):
        series.xids("n1", {0: 0, 100: code}, END, 5, UUID=f"GPU-{cluster}", cluster=cluster, site="twins")

    lower = _NO_GPU | {"hostname": "aks-1", "uuid": "gpu-aks-1-0", "modelname": "nvidia h100", "site": "azure"}
    series.add(TEMP.lower(), "", 50, 0, END, 5, **lower)
    series.add(XID.lower(), "", 0, 0, 100, 5, **lower)
    series.add(XID.lower(), "", 79, 100, END, 5, **lower)
    series.add("dcgm_fi_dev_ecc_sbe_agg_total", "", 3, 0, END, 5, **lower)  # sends a reader far back for its past
    _add_problems(series)
    return series


def _add_problems(series):
    def add(metric, node, values, **labels):
        for (start, value), end in zip(values.items(), [*list(values)[1:], END], strict=True):
            if value is not None:
                series.add(metric, "", value, start, end, node=node, **_NO_GPU, **labels)

    deadlock = {"type": "KernelDeadlock", "reason": "DockerHung"}
    add("problem_gauge", "gpu-2", {0: 0, 70: 1, 100: None, 130: 1}, **deadlock)
    add("problem_gauge", "gpu-3", {0: 1, 90: None}, pod="npd-a", **deadlock)
    add("problem_gauge", "gpu-3", {90: 1}, pod="npd-b", **deadlock)
    add("problem_gauge", "gpu-4", {65: 1, 70: None, 220: 1}, type="XfsShutdown", reason="XfsHasShutdown")
    add("problem_counter", "gpu-3", {0: 0, 30: 2, 60: 0, 120: 1}, reason="TaskHung")
    add("problem_counter", "gpu-4", {0: 0, 30: 5}, reason="OOMKilling")


site_url = module_server(sites)
