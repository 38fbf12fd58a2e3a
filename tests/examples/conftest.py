import runpy

import pytest

from hibermimo.files import ASSETS_DIRECTORY


@pytest.fixture(scope="session")
def run_notebook(tmp_path_factory):
    """Run a reproduction's notebook as a script, and return its section."""

    def run_notebook(study, layout):
        directory = tmp_path_factory.mktemp("section")
        parameters = {"study": dict(study), "results": layout.root, "destination": directory}
        source = (ASSETS_DIRECTORY / "reports" / f"{study.reproduction}.py").read_text()
        script = tmp_path_factory.mktemp("notebook") / "notebook.py"
        script.write_text(
            source.replace("quick = False", "quick = False\nglobals().update(parameters)")
        )
        return runpy.run_path(str(script), {"parameters": parameters})["section"]

    return run_notebook
