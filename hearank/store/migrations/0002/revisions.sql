ALTER TABLE events ADD COLUMN ticket TEXT;

-- What was imported (hosts, failures, slurm and so on), and the name of where it came from, by default the same word.
ALTER TABLE imports ADD COLUMN kind TEXT NOT NULL DEFAULT '';
ALTER TABLE imports ADD COLUMN source TEXT NOT NULL DEFAULT '';
UPDATE imports SET kind = substr(origin, 1, instr(origin || ' ', ' ') - 1);
UPDATE imports SET source = kind;

-- The span in which an import is the whole truth for its kind and source. Null if it only adds.
ALTER TABLE imports ADD COLUMN replaces_since INTEGER;
ALTER TABLE imports ADD COLUMN replaces_until INTEGER;

-- Of a hosts table: whether an empty in_service_until means "still in service", and whether its dates correct earlier ones.
ALTER TABLE imports ADD COLUMN has_ends INTEGER NOT NULL DEFAULT 1;
ALTER TABLE imports ADD COLUMN redates INTEGER NOT NULL DEFAULT 0;

-- Kept here and not in files, so that an import of scores, and its undoing, is one transaction.
ALTER TABLE imports ADD COLUMN scores INTEGER NOT NULL DEFAULT 0;
CREATE TABLE imported_scores (
    import INTEGER PRIMARY KEY REFERENCES imports ON DELETE CASCADE,
    parquet BLOB NOT NULL
);
