-- When a server had the series by which slow cards are found. Outside these, finding none says nothing.
CREATE TABLE judged_spans (
    server TEXT NOT NULL,
    start INTEGER NOT NULL,
    "end" INTEGER NOT NULL,
    PRIMARY KEY (server, start)
) WITHOUT ROWID;
