from prometheus_client.parser import text_string_to_metric_families

from hearank.domain.actions import Action, WorkList
from hearank.domain.liveness import CORDON, TAINT
from hearank.publish.metrics import MOST_ACTIONS, MOST_ALERTS_OF_A_KIND, action_metrics, list_metrics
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


def action(kind, host, minute, why="Due.", **more):
    return Action(action=kind, host=host, why=why, rule="made-up", source="a test", evidence_at=at(minute), **more)


def exported(*actions):
    return action_metrics(WorkList(at(0), list(actions)), "https://rank.example", 1.5).decode()


def alerts_in(text):
    lines = "".join(line for line in text.splitlines(keepends=True) if line.startswith("hearank_action_alert"))
    return {one.labels["id"]: one.labels for family in text_string_to_metric_families(lines) for one in family.samples}


def test_a_storm_on_10000_hosts_is_cut_and_counted_and_pushes_out_nothing():
    earlier = [action("reset", "old", 0), action("burn-in", "back", 5), action("return", "worn", 9, gpu="GPU-1")]
    text = exported(*(action("reset", f"h{number}", 1) for number in range(10_000)), *earlier)
    assert text.count("\nhearank_") < 2 * MOST_ACTIONS + 5 * MOST_ALERTS_OF_A_KIND
    assert len(alerts := alerts_in(text)) == MOST_ALERTS_OF_A_KIND + 2
    assert all(one.id in alerts and f'listed_timestamp_seconds{{id="{one.id}"}} 1.5' in text for one in earlier)
    assert 'hearank_actions{action="reset"} 10001.0' in text
    assert 'hearank_actions_cut{action="reset"} 9901.0' in text


def test_an_alerts_own_labels_stand_while_its_card_moves_and_its_text_stays_text():
    (here,), (there,) = (alerts_in(exported(action("replace", host, 0, gpu="GPU-1"))).values() for host in "ab")
    assert {name for name in here if here[name] != there[name]} == {"summary"}
    odd = action("inspect", 'a"&b #c\\', 0, why="Two\nlines. " + "x" * 9000)
    (labels,) = alerts_in(exported(odd)).values()
    assert (labels["host"], labels["link"]) == (odd.host, "https://rank.example#host=a%22%26b+%23c%5C")
    assert (labels["summary"].split(" x")[0], len(labels["summary"])) == (f"inspect {odd.host}: Two lines.", 500)
    assert alerts_in(exported()) == {}
