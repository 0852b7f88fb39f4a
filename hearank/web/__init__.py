"""The read-only server: the API, the scheduler extenders, and health and metrics."""
