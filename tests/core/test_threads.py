import subprocess
import sys


def test_a_library_that_is_imported_after_the_first_use_is_limited_too():
    script = """
from threadpoolctl import threadpool_info, threadpool_limits
from hearank.core.threads import one_thread
with one_thread():
    assert not threadpool_info()
import numpy
with threadpool_limits(2), one_thread():
    assert {pool["num_threads"] for pool in threadpool_info()} == {1}
"""
    subprocess.run([sys.executable, "-c", script], check=True)
