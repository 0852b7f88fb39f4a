"""Pages that need no network: each is one HTML file, with its charts, styles, script and data inside."""
