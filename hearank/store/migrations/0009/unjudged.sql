-- The hosts with cards that have a clock but no utilisation, as under MIG, from the first time that was so to the last.
CREATE TABLE unjudged_hosts (host TEXT PRIMARY KEY, start INTEGER NOT NULL, "end" INTEGER NOT NULL) WITHOUT ROWID;
