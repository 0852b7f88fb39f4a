-- Kept here and not in files, so that an import of a topology, and its undoing, is one transaction.
ALTER TABLE imports ADD COLUMN placed_hosts INTEGER NOT NULL DEFAULT 0;
CREATE TABLE imported_topologies (
    import INTEGER PRIMARY KEY REFERENCES imports ON DELETE CASCADE,
    scheduler TEXT NOT NULL, -- whose names the hosts have
    parquet BLOB NOT NULL -- `host`, and a column for each level, narrowest first
);
