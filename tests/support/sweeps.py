"""Searches that are short in `make test` and thorough in `make test-long`."""

import pytest


def few_or_many(quick, long):
    """Run a test with each number as its `examples`."""
    return pytest.mark.parametrize("examples", [quick, pytest.param(long, marks=pytest.mark.long)])
