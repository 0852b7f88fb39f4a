ALTER TABLE imports ADD COLUMN attempts INTEGER NOT NULL DEFAULT 0;

-- One run of a job. Like an event, it is kept once however many imports gave it, and `imported_rows` names them.
CREATE TABLE attempts (
    id BLOB PRIMARY KEY, -- a digest of the other columns, but for `server`
    cluster TEXT,
    job TEXT NOT NULL,
    hosts TEXT NOT NULL, -- a hostlist
    start INTEGER NOT NULL,
    "end" INTEGER NOT NULL,
    state TEXT NOT NULL,
    failed_host TEXT,
    gpus INTEGER,
    server TEXT -- the source that pulled it, if one did
) WITHOUT ROWID;
CREATE INDEX attempts_by_start ON attempts (start);
-- Every history reads these few, among millions.
CREATE INDEX killed_attempts ON attempts (start) WHERE state = 'NODE_FAIL' OR failed_host NOT NULL;
