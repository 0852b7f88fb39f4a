"""Made-up series of the exporters beside dcgm-exporter, labelled as the real ones label theirs."""

import hashlib
import uuid


def card(host, slot):
    return str(uuid.UUID(bytes=hashlib.md5(f"{host}/{slot}".encode()).digest()))


def amd(series, metric, host, value, start, end, slot=0, prefix="", **labels):
    usual = {"hostname": host, "gpu_id": slot, "gpu_uuid": card(host, slot), "card_model": "102-G30211-0C"}
    series.node(prefix + metric, value, start, end, **usual | {"gpu_partition_id": 0} | labels)


def smi(series, metric, host, value, start, end, slot=0, **labels):
    usual = {"instance": f"{host}:9835", "uuid": card(host, slot)}
    series.node(f"nvidia_smi_{metric}", value, start, end, **usual | labels)


def smi_info(series, host, start, end, slot=0, **labels):
    usual = {"index": slot, "name": "NVIDIA H100", "pci_bus_id": f"00000000:{0x3B + slot:X}:00.0"}
    smi(series, "gpu_info", host, 1, start, end, slot, **usual | labels)
