"""When each host was observed, and by which source."""
