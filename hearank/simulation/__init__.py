"""A seeded fleet whose true risks are known, and the files that such a fleet would leave."""
