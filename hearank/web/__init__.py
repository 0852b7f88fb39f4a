"""The server: the API, the page, the scheduler extenders, and health and metrics."""
