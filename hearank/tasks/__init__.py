"""What runs unattended: ingest, train, rank, refresh, the nightly run and the syncs."""
