"""One name for each host, and signs that sources disagree."""
