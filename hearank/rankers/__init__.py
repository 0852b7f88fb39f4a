"""One protocol, and one file a ranker."""
