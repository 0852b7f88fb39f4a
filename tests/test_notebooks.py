import nbformat
import pytest
from nbclient import NotebookClient

from tests.support.needs import ROOT

FOLDER = ROOT / "notebooks"
# Something that each prints only if it did its work.
EXPECTED = {"tour": "failures in the top 5%", "studies": "of the way down the list", "impact": "lost a month"}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.ipynb")), ids=lambda path: path.stem)
def test_a_notebook_is_stored_clean_and_runs(path):
    notebook = nbformat.read(path, as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in code), "Clear its outputs before committing."
    NotebookClient(notebook, timeout=600, startup_timeout=300, resources={"metadata": {"path": FOLDER}}).execute()
    assert EXPECTED[path.stem] in "".join(output.get("text", "") for cell in code for output in cell.outputs)
