from tests.support.nights import site

__all__ = ["site"]
