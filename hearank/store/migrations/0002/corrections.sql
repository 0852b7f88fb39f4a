-- A correction may now cover many hosts, and may say whether failures were an outage. SQLite cannot alter a CHECK.
ALTER TABLE corrections RENAME TO old_corrections;

CREATE TABLE corrections (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    host TEXT NOT NULL, -- empty where it covers a range of failures
    start INTEGER NOT NULL,
    "end" INTEGER NOT NULL,
    reason TEXT NOT NULL,
    recorded INTEGER NOT NULL,
    category TEXT NOT NULL DEFAULT '', -- empty for all
    selection TEXT NOT NULL DEFAULT '', -- the hosts, as the operator chose them
    members TEXT, -- those hosts as a JSON list, or null for all
    UNIQUE (kind, host, start, "end", category, selection)
);

-- First the counter, so that the number of a correction that was undone is never given again.
INSERT INTO sqlite_sequence SELECT 'corrections', seq FROM sqlite_sequence WHERE name = 'old_corrections';
INSERT INTO corrections (id, kind, host, start, "end", reason, recorded) SELECT * FROM old_corrections;
DROP TABLE old_corrections;
