-- What a user said that an import covers: null times if nothing was said, and a null host for every host.
ALTER TABLE imports ADD COLUMN covers_host TEXT;
ALTER TABLE imports ADD COLUMN covers_since INTEGER;
ALTER TABLE imports ADD COLUMN covers_until INTEGER;
ALTER TABLE imports ADD COLUMN simulated INTEGER NOT NULL DEFAULT 0;

-- Format 1 knew the simulator's files only by this text, which stands in every one of their rows.
UPDATE imports SET simulated = 1 WHERE id IN (
    SELECT import FROM imported_rows JOIN events ON row = events.id GROUP BY import HAVING min(detail IS 'simulated')
);

-- The server that saw a lineup, or null if that is unknown.
ALTER TABLE lineups ADD COLUMN source TEXT;

-- Format 1 did not say. It is plain if only one server was ever read,
UPDATE lineups SET source = (SELECT iif(min(server) = max(server), min(server), NULL) FROM read_spans);

-- or if a lineup was last seen in the hour in which one server, and no other, was last read.
UPDATE lineups SET source = known.server FROM (
    SELECT lineup, min(server) AS server
    FROM (SELECT lineup, max(last) AS seen FROM sightings GROUP BY lineup)
    JOIN (SELECT server, max("end") AS watermark FROM read_spans GROUP BY server)
    ON watermark - seen BETWEEN 0 AND 3599999999
    GROUP BY lineup HAVING count(*) = 1
) AS known WHERE id = known.lineup;
