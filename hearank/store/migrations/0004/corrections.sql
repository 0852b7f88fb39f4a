-- A correction may now be a swap of a card, or the answer to an action. SQLite cannot alter a UNIQUE.
ALTER TABLE corrections RENAME TO old_corrections;

CREATE TABLE corrections (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    kind TEXT NOT NULL,
    host TEXT NOT NULL, -- empty where it covers a range of failures, or an action on no one host
    start INTEGER NOT NULL,
    "end" INTEGER NOT NULL,
    reason TEXT NOT NULL,
    recorded INTEGER NOT NULL,
    category TEXT NOT NULL DEFAULT '', -- empty for all
    selection TEXT NOT NULL DEFAULT '', -- the hosts, as the operator chose them
    members TEXT, -- those hosts as a JSON list, or null for all
    gpu TEXT NOT NULL DEFAULT '', -- the card or slot that it is about
    new_gpu TEXT NOT NULL DEFAULT '', -- the card that a swap put in, if known
    action TEXT NOT NULL DEFAULT '', -- that was done or declined
    UNIQUE (kind, host, start, "end", category, selection, gpu, action)
);

-- First the counter, so that the number of a correction that was undone is never given again.
INSERT INTO sqlite_sequence SELECT 'corrections', seq FROM sqlite_sequence WHERE name = 'old_corrections';
INSERT INTO corrections SELECT *, '', '', '' FROM old_corrections;
DROP TABLE old_corrections;
