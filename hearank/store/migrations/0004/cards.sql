-- Kept here and not in files, so that an import of cards, and its undoing, is one transaction.
ALTER TABLE imports ADD COLUMN cards INTEGER NOT NULL DEFAULT 0;
CREATE TABLE imported_claims (
    import INTEGER PRIMARY KEY REFERENCES imports ON DELETE CASCADE,
    parquet BLOB NOT NULL
);

-- What stands of them all, in one row. Each import works it out anew, so that a year of daily ones slows no reader.
CREATE TABLE standing_claims (parquet BLOB NOT NULL);

-- The addresses and serials in exporters' labels. An empty text is a label that was not there.
CREATE TABLE labelled_cards (
    host TEXT NOT NULL,
    uuid TEXT NOT NULL,
    "index" TEXT NOT NULL,
    address TEXT NOT NULL,
    serial TEXT NOT NULL,
    since INTEGER NOT NULL,
    PRIMARY KEY (host, uuid, "index", address, serial)
) WITHOUT ROWID;
