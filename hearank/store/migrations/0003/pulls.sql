-- When a pull first found an hour to be empty. It is read again for some days from then. Null in older rows.
ALTER TABLE monitoring_gaps ADD COLUMN found INTEGER;

-- What log sources gave. They are kept apart from imports, since a pull is not undone and may revise its own rows.
CREATE TABLE pulled_events (
    server TEXT NOT NULL,
    identity TEXT NOT NULL, -- what stays the same when an event is read again
    host TEXT NOT NULL,
    start INTEGER NOT NULL,
    "end" INTEGER,
    open INTEGER NOT NULL,
    source TEXT NOT NULL,
    signal TEXT NOT NULL,
    xid INTEGER,
    category TEXT,
    gpu TEXT,
    fatal INTEGER,
    dated INTEGER NOT NULL,
    detail TEXT,
    PRIMARY KEY (server, identity)
) WITHOUT ROWID;

-- When a log source had anything at all to say, about a failure or not.
CREATE TABLE heard_spans (
    server TEXT NOT NULL,
    start INTEGER NOT NULL,
    "end" INTEGER NOT NULL,
    PRIMARY KEY (server, start)
) WITHOUT ROWID;

-- A source's own note of where it stopped, if a time cannot say that.
CREATE TABLE bookmarks (server TEXT PRIMARY KEY, bookmark TEXT NOT NULL);
