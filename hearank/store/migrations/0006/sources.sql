-- The sources that give events and see no single host. Earlier formats told them by their names.
CREATE TABLE log_sources (server TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT INTO log_sources
SELECT server FROM (SELECT server FROM read_spans UNION SELECT server FROM heard_spans)
WHERE substr(server, 1, instr(server, ' ') - 1) IN ('loki', 'syslog', 'sacctmgr', 'sacct');

-- The sources whose last poll or ingest failed. This is no evidence: nothing about a host is derived from it.
CREATE TABLE sources_down (
    server TEXT NOT NULL,
    is_poll INTEGER NOT NULL,
    since INTEGER NOT NULL,
    tried INTEGER NOT NULL, -- to the hour
    reason TEXT NOT NULL,
    PRIMARY KEY (server, is_poll)
) WITHOUT ROWID;

-- Each stretch in which a host kept its pace in a log: a `domain.pace.Run`, in hours since 1970.
CREATE TABLE log_runs (
    server TEXT NOT NULL,
    host TEXT NOT NULL,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    pause REAL NOT NULL,
    hours INTEGER NOT NULL,
    paced INTEGER,
    due INTEGER, -- of a host's newest run: when it is overdue
    PRIMARY KEY (server, host, first)
) WITHOUT ROWID;

-- The hours in which polls heard a host, until an ingest takes them into its runs.
CREATE TABLE polled_hours (
    server TEXT NOT NULL,
    host TEXT NOT NULL,
    first INTEGER NOT NULL,
    last INTEGER NOT NULL,
    PRIMARY KEY (host, server, first, last)
) WITHOUT ROWID;

-- When any host had a line that counts towards those runs.
CREATE TABLE counted_spans (
    server TEXT NOT NULL,
    start INTEGER NOT NULL,
    "end" INTEGER NOT NULL,
    PRIMARY KEY (server, start)
) WITHOUT ROWID;
