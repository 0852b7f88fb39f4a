-- Empty for a correction from before authors were kept.
ALTER TABLE corrections ADD COLUMN author TEXT NOT NULL DEFAULT '';

-- Each correction that was taken back: what it was about, and when, by whom and why it was undone.
CREATE TABLE undoings (
    id INTEGER PRIMARY KEY,
    kind TEXT NOT NULL,
    host TEXT NOT NULL,
    gpu TEXT NOT NULL,
    action TEXT NOT NULL,
    start INTEGER NOT NULL,
    undone INTEGER NOT NULL,
    author TEXT NOT NULL,
    reason TEXT NOT NULL
);

-- The reply to each change that was asked for over HTTP with an idempotency key.
CREATE TABLE replies (
    key TEXT PRIMARY KEY,
    request TEXT NOT NULL, -- a digest
    reply BLOB NOT NULL
) WITHOUT ROWID;
