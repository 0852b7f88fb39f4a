"""The threads of numerical libraries."""

import sys
from contextlib import AbstractContextManager
from functools import lru_cache

from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[object]:
    """Keep BLAS and OpenMP to one thread meanwhile."""
    limit: AbstractContextManager[object] = _pools(len(sys.modules)).limit(limits=1)
    return limit


@lru_cache(maxsize=1)
def _pools(_modules: int) -> ThreadpoolController:
    """Finding them takes longer than scoring a few hosts, and only an import brings a new one."""
    return ThreadpoolController()
