"""Host features as of any time, in Polars: one module a group."""
