"""The commands that write, and what must hold after any of them is cut short."""

import tempfile
from pathlib import Path

from tests.support.faults import contents, fresh_copy, invoke

INGEST, TRAIN, RANK, RUN = "ingest --to {today}", "train --as-of {today}", "rank --as-of {today}", "run --as-of {today}"
REFRESH = "refresh --as-of {today}"
IMPORT_LOG, IMPORT_HEALTH = "import log {folder}/kernel.log", "import health {folder}/health.csv --higher-is riskier"


class Trial:
    """One command on copies of one store, beside what it does when left alone."""

    def __init__(self, fleet, line, path, *, new_store=False):
        self.args, self.path, self.source = fleet.args(line), path, None if new_store else fleet.store
        self.before = contents(self.reset())
        self.after = self.repeat()
        assert self.after != self.before

    def reset(self):
        return fresh_copy(self.source, self.path)

    def repeat(self):
        done = invoke(self.path, *self.args)
        assert done.exit_code == 0, done.output
        return contents(self.path)

    def ranked_as_it_is(self, args):
        """What a copy of the store holds after `rank`, which is what a `run` whose earlier steps failed may leave."""
        with tempfile.TemporaryDirectory() as folder:
            copy = fresh_copy(self.path, Path(folder, "store"))
            assert invoke(copy, *args).exit_code == 0
            return contents(copy)

    def check_what_is_left(self, *also_whole):
        left, before, after = contents(self.path), self.before, self.after
        imported = ("imports", "failures", "service_intervals") if "import" in self.args else ("imports",)
        assert [left[part] for part in imported] in [[whole[part] for part in imported] for whole in (before, after)]
        for part in ("failures", "health", "telemetry", "models"):
            kept = set(before[part]) & set(after[part])
            assert kept <= set(left[part]), f"{part} were lost"
        assert len(set(left["telemetry"])) == len(left["telemetry"])
        assert left["lists"] or not before["lists"]
        for part in ("lists", "current", "published"):
            for name, whole in left[part].items():
                assert whole in [state[part].get(name) for state in (before, after, *also_whole)]
        assert self.repeat() == after
        assert all((folder / "manifest.json").exists() for folder in self.path.glob("models/*"))
