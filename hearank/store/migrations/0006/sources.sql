-- The sources that give events and see no single host. Earlier formats told them by their names.
CREATE TABLE log_sources (server TEXT PRIMARY KEY) WITHOUT ROWID;
INSERT INTO log_sources
SELECT server FROM (SELECT server FROM read_spans UNION SELECT server FROM heard_spans)
WHERE substr(server, 1, instr(server, ' ') - 1) IN ('loki', 'syslog', 'sacctmgr', 'sacct');

-- The sources whose last pull failed. This is no evidence: nothing about a host is derived from it.
CREATE TABLE sources_down (
    server TEXT PRIMARY KEY,
    since INTEGER NOT NULL,
    tried INTEGER NOT NULL, -- to the hour
    reason TEXT NOT NULL
) WITHOUT ROWID;
