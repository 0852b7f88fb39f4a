-- Pins and exemptions.
CREATE TABLE overrides (
    host TEXT PRIMARY KEY,
    tier TEXT, -- null for an exemption
    reason TEXT NOT NULL,
    author TEXT NOT NULL,
    expires INTEGER NOT NULL
);

-- Written before the cluster is touched, so that a killed sync leaves a record too.
CREATE TABLE audit (
    id INTEGER PRIMARY KEY,
    time INTEGER NOT NULL,
    author TEXT NOT NULL,
    action TEXT NOT NULL,
    cluster TEXT,
    outcome TEXT NOT NULL,
    detail TEXT NOT NULL
);
CREATE INDEX audit_by_time ON audit (time);

CREATE TABLE audit_nodes (
    entry INTEGER NOT NULL REFERENCES audit,
    node TEXT NOT NULL,
    old_tier TEXT,
    new_tier TEXT,
    change TEXT NOT NULL,
    PRIMARY KEY (entry, node)
) WITHOUT ROWID;

-- A feature names its owner and a weight does not, so the site's own weights are remembered here.
CREATE TABLE slurm_weights (
    cluster TEXT NOT NULL,
    node TEXT NOT NULL,
    site INTEGER NOT NULL,
    old INTEGER NOT NULL,
    new INTEGER NOT NULL,
    PRIMARY KEY (cluster, node)
) WITHOUT ROWID;
