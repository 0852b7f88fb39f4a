import inspect
import subprocess
import sys

from hearank import impact


def test_the_public_names_are_the_declared_ones():
    public = {name for name, value in vars(impact).items() if name[0] != "_" and not inspect.ismodule(value)}
    assert public == set(impact.__all__)


def test_importing_it_loads_nothing_heavier_than_numpy():
    check = "import sys, hearank.impact; print({'polars', 'torch', 'scipy.sparse', 'scipy.special'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", check], text=True).strip() == "set()"
