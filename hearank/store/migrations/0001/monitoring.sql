-- What monitoring showed. These tables grow with what happens to a fleet, not with how often it is read.

CREATE TABLE read_spans (
    server TEXT NOT NULL,
    start INTEGER NOT NULL,
    "end" INTEGER NOT NULL,
    PRIMARY KEY (server, start)
) WITHOUT ROWID;

CREATE TABLE monitoring_gaps (
    server TEXT NOT NULL,
    time INTEGER NOT NULL,
    minutes INTEGER NOT NULL,
    PRIMARY KEY (server, time)
) WITHOUT ROWID;

-- Keyed by signal and Xid first, so that floods of application faults are skipped without being read.
CREATE TABLE changes (
    signal TEXT NOT NULL,
    xid INTEGER NOT NULL,
    host TEXT NOT NULL,
    gpu TEXT NOT NULL,
    time INTEGER NOT NULL,
    reading TEXT NOT NULL,
    value REAL NOT NULL,
    since INTEGER,
    dated INTEGER NOT NULL,
    category TEXT,
    detail TEXT,
    PRIMARY KEY (signal, xid, host, gpu, time, reading)
) WITHOUT ROWID;

CREATE TABLE lineups (
    id INTEGER PRIMARY KEY, -- a digest of the other columns
    host TEXT NOT NULL,
    cluster TEXT NOT NULL,
    gpus TEXT NOT NULL,
    labels TEXT NOT NULL
);

-- Keyed by `last` first, so that an hourly ingest touches only the newest rows.
CREATE TABLE sightings (
    last INTEGER NOT NULL,
    lineup INTEGER NOT NULL,
    first INTEGER NOT NULL,
    PRIMARY KEY (last, lineup)
) WITHOUT ROWID;
