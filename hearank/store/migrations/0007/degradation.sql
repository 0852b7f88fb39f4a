-- `domain.degradation.READINGS`. It grows with the time for which cards and links are degraded, not with the fleet.
CREATE TABLE degradation (
    time INTEGER NOT NULL,
    host TEXT NOT NULL,
    slot TEXT NOT NULL,
    gpu TEXT NOT NULL,
    link TEXT NOT NULL,
    cause TEXT,
    since INTEGER NOT NULL,
    speed REAL,
    peers TEXT,
    detail TEXT,
    clock REAL,
    peer_clock REAL,
    temperature REAL,
    peer_temperature REAL,
    power REAL,
    peer_power REAL,
    entry INTEGER, -- of the log, if a poll wrote it
    PRIMARY KEY (host, gpu, link, time)
) WITHOUT ROWID;
CREATE INDEX polled_degradation ON degradation (entry) WHERE entry NOT NULL;
