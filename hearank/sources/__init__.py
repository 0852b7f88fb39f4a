"""Outside forms in, records out."""
