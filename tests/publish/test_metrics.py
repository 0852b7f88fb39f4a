from prometheus_client.parser import text_string_to_metric_families

from hearank.domain.liveness import CORDON, TAINT
from hearank.publish.metrics import list_metrics
from hearank.tasks.ranking import rank
from hearank.tasks.training import train
from tests.support.liveness import SETTINGS, Watched, at, lost, marked


def test_a_rack_is_one_series_and_what_was_done_on_purpose_is_marked_as_planned(tmp_path):
    site = Watched(tmp_path, hosts=80)
    rack, alone, cordoned, scaled_in, drained, asleep, draining = site.hosts[:16], *site.hosts[16::11]
    train(site.store, SETTINGS, at(0))
    site.poll(
        *(lost(host, at(5)) for host in (*rack, alone, cordoned, scaled_in, drained)),
        lost(asleep, at(5), busy=0.0),
        marked(cordoned, CORDON, at(-60)),
        marked(scaled_in, TAINT, at(4), detail="ToBeDeletedByClusterAutoscaler"),
    )
    slurm = {"source": "slurm", "start": at(3), "end": at(6), "signal": "slurm_reason", "detail": "Reboot ASAP"}
    site.file(
        slurm | {"host": drained},
        slurm | {"host": asleep, "signal": "slurm_idle", "detail": None},
        slurm | {"host": draining, "end": None, "open": True},
    )
    text = list_metrics(rank(site.store, SETTINGS, at(21))).decode()
    samples = {family.name.removeprefix("hearank_"): family.samples for family in text_string_to_metric_families(text)}
    assert {tuple(one.labels.values()): one.value for one in samples["trouble_hosts"]} == {
        ("rack", "r0", "false", "silent"): 16,
        ("host", "", "false", "silent"): 1,
        ("host", "", "true", "silent"): 4,
        ("host", "", "true", "down"): 1,
    }
    counts = {one.labels["state"]: one.value for one in samples["list_hosts"]}
    assert counts == {"ranked": 79, "down": 1, "silent": 21, "slow": 0, "unobserved": 0}
