"""The paper's four groups of features as a competent pandas user would write them: one pass of group-bys a date.

Run as a script on a folder of `hearank simulate`, it does the whole job with scikit-learn's MLP.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

DAY = pd.Timedelta(days=1)
LONG_AGO = 1000
FIELDS = ["gpu_model", "lot", "rack"]


def read_fleet(folder: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Hosts are read as categories, which makes every group-by several times faster."""
    types = dict.fromkeys(["host", *FIELDS], "category")
    service_intervals = pd.read_csv(
        folder / "hosts.csv", parse_dates=["in_service_from", "in_service_until"], dtype=types
    )
    failures = pd.read_csv(
        folder / "failures.csv", parse_dates=["start", "end"], dtype={"host": service_intervals["host"].dtype}
    )
    failures = failures.sort_values(["host", "start"])
    by_host = failures.groupby("host", observed=True)
    failures["opens"] = ~(failures["start"] - by_host["end"].shift() <= pd.Timedelta(hours=1))
    failures["incident"] = failures["opens"].cumsum()
    failures["category"] = failures["category"].astype("category")
    return service_intervals.sort_values(["host", "in_service_from"]), failures


def features(service_intervals: pd.DataFrame, failures: pd.DataFrame, dates: list[pd.Timestamp]) -> pd.DataFrame:
    service_intervals = service_intervals.assign(changes=service_intervals.groupby("host", observed=True).cumcount())
    incidents = failures[failures["opens"]].copy()
    incidents["gap"] = incidents.groupby("host", observed=True)["start"].diff() / DAY
    kinds = failures.drop_duplicates(["incident", "category"])
    return pd.concat(
        [_features_on(date, service_intervals, failures, incidents, kinds) for date in dates]
    ).reset_index()


def _features_on(
    date: pd.Timestamp,
    service_intervals: pd.DataFrame,
    failures: pd.DataFrame,
    incidents: pd.DataFrame,
    kinds: pd.DataFrame,
) -> pd.DataFrame:
    hosts = service_intervals[
        (service_intervals["in_service_from"] <= date) & ~(service_intervals["in_service_until"] <= date)
    ].set_index("host")
    hosts = hosts[~hosts.index.isin(failures.loc[(failures["start"] < date) & ~(failures["end"] <= date), "host"])]
    past = incidents[incidents["start"] < date]
    age = (date - past["start"]) / DAY
    installed = hosts["in_service_from"].reindex(past["host"]).array
    marked = past.assign(age=age, unresolved=past["start"] > installed, **{f"in{d}": age <= d for d in (7, 30, 90)})
    counts = marked.groupby("host", observed=True).agg(
        count=("age", "size"),
        **{f"count_{days}d": (f"in{days}", "sum") for days in (7, 30, 90)},
        unresolved=("unresolved", "sum"),
        days_since_failure=("age", "min"),
        last_gap_days=("gap", "last"),
        mean_gap_days=("gap", "mean"),
    )
    counts = counts.reindex(hosts.index)
    counts = counts.fillna({name: LONG_AGO if "days" in name else 0 for name in counts})
    by_kind = kinds[kinds["start"] < date].groupby(["host", "category"], observed=False).size().unstack()
    by_kind = by_kind.reindex(hosts.index, fill_value=0)
    angles = {name: 2 * np.pi * date.timestamp() / 86_400 / days for name, days in (("week", 7), ("year", 365.2425))}
    parts = [
        counts.add_prefix("recurrence."),
        by_kind.add_prefix("composition.count."),
        hosts[FIELDS].add_prefix("metadata.field."),
    ]
    return pd.concat(parts, axis=1).assign(
        as_of=date,
        **{
            "composition.kinds": (by_kind > 0).sum(axis=1),
            "metadata.age_days": (date - hosts["in_service_from"]) / DAY,
            "metadata.hardware_changes": hosts["changes"],
            "metadata.gpus": hosts["gpus"],
        },
        **{f"calendar.{name}_{wave.__name__}": wave(a) for name, a in angles.items() for wave in (np.sin, np.cos)},
    )


def whole_job(folder: Path, today: pd.Timestamp, layers: tuple[int, ...]) -> None:
    """Features, labels, as many sampled rows as hearank keeps, a network, and a list."""
    from sklearn.neural_network import MLPClassifier
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    service_intervals, failures = read_fleet(folder)
    dates = list(pd.date_range(today - 7 * DAY, failures["start"].min(), freq="-3D"))[::-1]
    rows = features(service_intervals, failures, dates)
    upcoming = failures[["host", "start"]].sort_values("start")
    rows["as_of"] = rows["as_of"].dt.as_unit(upcoming["start"].dt.unit)
    following = pd.merge_asof(
        rows[["as_of", "host"]], upcoming, left_on="as_of", right_on="start", by="host", direction="forward"
    )
    failed = (following["start"] - following["as_of"] < 7 * DAY).to_numpy()
    kept = failed | (np.random.default_rng(0).random(len(rows)) < 100_000 / len(rows))
    network = make_pipeline(
        StandardScaler(), MLPClassifier(layers, batch_size=512, early_stopping=True, n_iter_no_change=2, random_state=0)
    )
    network.fit(_numbers(rows[kept]), failed[kept])
    hosts = features(service_intervals, failures, [today])
    hosts.assign(risk=network.predict_proba(_numbers(hosts))[:, 1]).nlargest(len(hosts) // 20, "risk").to_csv(
        folder / "top.csv"
    )


def _numbers(rows: pd.DataFrame) -> np.ndarray:
    cohorts = pd.get_dummies(rows[["metadata.field.gpu_model", "metadata.field.lot"]])
    return np.arcsinh(pd.concat([rows.select_dtypes("number"), cohorts], axis=1).to_numpy(np.float32))


if __name__ == "__main__":
    whole_job(Path(sys.argv[1]), pd.Timestamp(sys.argv[2], tz="UTC"), tuple(map(int, sys.argv[3:])))
