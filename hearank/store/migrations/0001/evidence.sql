-- A row is kept once however many imports gave it, and lives until the last of them is undone.

CREATE TABLE imports (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    origin TEXT NOT NULL,
    imported INTEGER NOT NULL,
    digest TEXT NOT NULL UNIQUE,
    events INTEGER NOT NULL,
    spells INTEGER NOT NULL
);

CREATE TABLE events (
    id BLOB PRIMARY KEY, -- a digest of the other columns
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
    detail TEXT
) WITHOUT ROWID;

CREATE TABLE spells (
    id BLOB PRIMARY KEY,
    host TEXT NOT NULL,
    in_service_from INTEGER,
    in_service_until INTEGER,
    gpus INTEGER,
    metadata TEXT NOT NULL -- a JSON object
) WITHOUT ROWID;

CREATE TABLE imported_rows (
    row BLOB NOT NULL,
    import INTEGER NOT NULL REFERENCES imports ON DELETE CASCADE,
    PRIMARY KEY (row, import)
) WITHOUT ROWID;
