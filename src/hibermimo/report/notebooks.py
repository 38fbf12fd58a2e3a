"""Execute the report's jupytext notebooks with papermill."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from hibermimo.errors import InputError
from hibermimo.files import ASSETS_DIRECTORY, write_text
from hibermimo.report.outputs import convert_to_markdown, read_notebook
from hibermimo.report.section import MODEL_SECTION
from hibermimo.results_layout import ResultsLayout
from hibermimo.study.schema import Study


def run_notebook(
    section: str, study: Study, layout: ResultsLayout, quick: bool, destination: Path
) -> None:
    """Execute a section's notebook, bundled or the author's copy.

    It writes section.json, tables/, figures/ and notebook.ipynb into `destination`.
    """
    import jupytext

    # A section is not rebuilt when these keys change, so it must not depend on them.
    redacted = study.model_copy(update={"title": "-", "authors": (), "text": study.text.wording})
    kind = "model" if section.startswith(MODEL_SECTION) else section
    parameters = {
        "study": redacted.model_dump(mode="json", exclude_unset=True),
        "results": str(layout.root.resolve()),
        "destination": str(destination.resolve()),
        "quick": quick,
    } | ({"model": section.removeprefix(MODEL_SECTION)} if kind == "model" else {})
    if template_path := study.text.templates.given.get(kind):
        executed = _execute_author_notebook(template_path, parameters)
        if not (destination / "section.json").exists():
            raise InputError(
                f"{template_path}: this notebook saved no pages. End it with their save()."
            )
    else:
        stem = study.reproduction if kind == "reproduction" else kind
        executed = execute_notebook(
            jupytext.read(ASSETS_DIRECTORY / "reports" / f"{stem}.py"), parameters
        )

    # Remove papermill's metadata, whose paths and timestamps are not reproducible.
    executed.metadata.pop("papermill")
    executed.cells = [
        cell for cell in executed.cells if "injected-parameters" not in cell.metadata.tags
    ]
    for index, cell in enumerate(executed.cells):
        cell.id, cell.metadata = f"cell-{index}", {"tags": cell.metadata.tags}
    write_text(destination / "notebook.ipynb", jupytext.writes(executed, "ipynb"))


def render_author_notebook(
    path: Path, parameters: dict[str, str], image_directory: Path, images: dict[str, Path]
) -> str:
    """Execute an author's notebook and return it as Markdown, adding its figures to `images`."""
    return convert_to_markdown(_execute_author_notebook(path, parameters), images, image_directory)


def _execute_author_notebook(path: Path, parameters: Mapping[str, object]) -> Any:
    """Execute an author's notebook in its directory, and raise `InputError` if a cell fails."""
    from papermill.exceptions import PapermillExecutionError

    notebook = read_notebook(path)
    for cell in notebook.cells:
        cell.metadata.setdefault("tags", [])
    try:
        return execute_notebook(notebook, parameters, path.parent)
    except PapermillExecutionError as error:
        cause = f"{error.ename}: {error.evalue}"
        raise InputError(f"{path}: a cell of the notebook raised {cause}. Fix that cell.") from None


def execute_notebook(
    notebook: Any, parameters: Mapping[str, object], working_directory: Path | None = None
) -> Any:
    """Execute `notebook` with `parameters` in a new kernel, and return the executed copy."""
    import papermill
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import AsyncKernelManager
    from jupyter_core.utils import run_sync

    with tempfile.TemporaryDirectory() as socket_directory:
        # Use this interpreter whatever kernels are installed, and IPC so that jobs do not race for
        # a port.
        kernel = AsyncKernelManager(
            kernel_spec_manager=KernelSpecManager(kernel_dirs=[]),
            transport="ipc",
            ip=str(Path(socket_directory) / "kernel"),
        )
        try:
            return papermill.execute_notebook(
                notebook,
                None,
                parameters=dict(parameters),
                cwd=working_directory,
                kernel_name="python3",
                language="python",
                progress_bar=False,
                start_timeout=600,
                km=kernel,
            )
        finally:
            if kernel.has_kernel:
                run_sync(kernel.shutdown_kernel)(now=True)
