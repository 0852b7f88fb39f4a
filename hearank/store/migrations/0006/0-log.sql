-- One entry for each write of evidence, in the transaction that made it.
CREATE TABLE evidence_log (
    number INTEGER PRIMARY KEY,
    token INTEGER NOT NULL, -- random, since a restored backup gives its numbers out a second time
    kind TEXT NOT NULL,
    recorded INTEGER NOT NULL
);
INSERT INTO evidence_log VALUES (1, random(), 'migration', 1000000 * CAST(strftime('%s') AS INTEGER));
DELETE FROM facts WHERE name GLOB 'stamp *';

-- The entry of the poll that last wrote a row. Null if none has.
ALTER TABLE changes ADD COLUMN entry INTEGER;
CREATE INDEX polled_changes ON changes (entry) WHERE entry NOT NULL;
ALTER TABLE pulled_events ADD COLUMN entry INTEGER;
CREATE INDEX polled_events ON pulled_events (entry) WHERE entry NOT NULL;
