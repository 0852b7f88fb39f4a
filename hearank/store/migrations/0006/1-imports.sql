-- Earlier imports stay in their tables, which only `old_rules` reads.
ALTER TABLE imports ADD COLUMN by_old_rules INTEGER NOT NULL DEFAULT 0;
UPDATE imports SET by_old_rules = 1;
DROP TABLE standing_claims;

-- When it was true, if that was not when it was imported, and how its conflicts were settled.
ALTER TABLE imports ADD COLUMN taken INTEGER;
ALTER TABLE imports ADD COLUMN on_conflict TEXT;

-- The rows of one kind that an import gave: whole, or as they differ from those of the import `base`.
CREATE TABLE given (
    kind TEXT NOT NULL,
    import INTEGER NOT NULL REFERENCES imports ON DELETE CASCADE,
    base INTEGER,
    parquet BLOB NOT NULL,
    UNIQUE (import, kind)
);

-- Two caches. What a kind's imports added up to after each of its last ones, and what readers see of the newest.
CREATE TABLE resolved (kind TEXT NOT NULL, import INTEGER NOT NULL, parquet BLOB NOT NULL, UNIQUE (kind, import));
CREATE TABLE standing (kind TEXT PRIMARY KEY, parquet BLOB NOT NULL);

CREATE TABLE pulled_attempts (
    start INTEGER NOT NULL,
    job TEXT NOT NULL,
    hosts TEXT NOT NULL, -- a hostlist
    server TEXT NOT NULL,
    cluster TEXT,
    "end" INTEGER NOT NULL,
    state TEXT NOT NULL,
    failed_host TEXT,
    gpus INTEGER,
    PRIMARY KEY (start, job, hosts, server, "end", state)
) WITHOUT ROWID;
INSERT OR IGNORE INTO pulled_attempts SELECT start, job, hosts, server, cluster, "end", state, failed_host, gpus
FROM attempts WHERE server NOT NULL ORDER BY failed_host DESC, gpus DESC, cluster DESC;
DELETE FROM attempts WHERE id NOT IN (SELECT row FROM imported_rows);
DROP INDEX attempts_by_start;
DROP INDEX killed_attempts;
-- Every history reads these few, among millions.
CREATE INDEX killed_attempts ON pulled_attempts (start) WHERE state = 'NODE_FAIL' OR failed_host NOT NULL;
