"""What a person changes: imports, corrections, pins and answers."""
