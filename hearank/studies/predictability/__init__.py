"""Whether telemetry tells when a host will fail, and the statistics that explain why it may not."""

from typing import Any

from hearank.core import count_of, track
from hearank.studies.chance import sure_side
from hearank.studies.figure import Panel
from hearank.studies.predictability.classifiers import CLASSIFIERS
from hearank.studies.predictability.readings import sample_readings
from hearank.studies.predictability.signals import describe_signals
from hearank.studies.predictability.windows import WINDOW_HOURS, judge_classifiers
from hearank.studies.question import Question
from hearank.studies.result import Study, Table

_CLASSIFIER_COLUMNS = {"hours": "d", "classifier": "", "f1": ".2f", "f1_by_chance": ".2f", "timing_auc": ".2f"}
_SIGNAL_COLUMNS = {"metric": "", "tau_within": "z.2f", "tau_across": "z.2f", "snr_db": ".1f", "kl": ".3f"}


def study(question: Question) -> Study:
    readings = sample_readings(question)
    done = question.executor.map(judge_classifiers, [(readings, hours) for hours in WINDOW_HOURS])
    results = [row for rows in track(done, "Training classifiers on windows", len(WINDOW_HOURS)) for row in rows]
    signals, kl_by_chance = describe_signals(readings)

    def by_classifier(figure: str) -> dict[str, list[Any]]:
        return {name: [row[figure] for row in results if row["classifier"] == name] for name in CLASSIFIERS}

    chance = {"by chance": by_classifier("f1_by_chance").popitem()[1]}
    taus = {"within a workload": "tau_within", "across workloads": "tau_across"}
    panels = [
        Panel("F1", WINDOW_HOURS, by_classifier("f1") | chance, "Window in hours"),
        Panel("Timing AUC", WINDOW_HOURS, by_classifier("timing_auc"), "Window in hours", reference=0.5),
        Panel.of("Kendall's tau", signals, "metric", taus, reference=0),
        Panel.of("KL distance before a failure", signals, "metric", {"KL": "kl"}, reference=kl_by_chance),
    ]
    notes = [
        f"{count_of(len(readings.values), 'host')} with {count_of(int(readings.fails.sum()), 'failure')}, "
        f"from {readings.start.date()} to {readings.end.date()}. Intervals are 95%.",
        "Timing AUC sets a host's hours before a failure against its own other hours: 0.5 is chance.",
        f"By chance, the largest KL distance stays under {kl_by_chance:.3f} in 95% of cases.",
    ]
    tables = [Table("Classifiers", results, _CLASSIFIER_COLUMNS), Table("Signals", signals, _SIGNAL_COLUMNS)]
    return Study("Telemetry before failures", _finding(results, signals, kl_by_chance), tables, panels, notes)


def _finding(results: list[dict[str, Any]], signals: list[dict[str, Any]], kl_by_chance: float) -> str:
    sure = [row for row in results if sure_side(row["timing_auc"], 0.5, len(results)) > 0]
    best = max(sure or results, key=lambda row: row["timing_auc"].value)
    figures = (
        f"{best['classifier']} on {best['hours']} hours, has a timing AUC of {best['timing_auc'].value:.2f} "
        f"and an F1 of {best['f1']:.2f} against {best['f1_by_chance']:.2f} by chance"
    )
    loudest = max(signals, key=lambda row: row["kl"] or 0)
    differs = (loudest["kl"] or 0) > kl_by_chance
    if sure:
        where = f", and {loudest['metric']} changes most beforehand" if differs else ""
        return f"Telemetry does give warning of failures here: the best classifier, {figures}{where}."
    hint = f", although {loudest['metric']} does look different beforehand" if differs else ""
    return (
        f"No warning of failures was found in telemetry: the best of {len(results)} classifiers, {figures}, "
        f"which for the best of so many can't be told from chance{hint}."
    )
