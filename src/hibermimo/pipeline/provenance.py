"""The digests and versions of everything that a study's results were made from."""

import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

from hibermimo.errors import InputError
from hibermimo.files import (
    ASSETS_DIRECTORY,
    PACKAGE_DIRECTORY,
    compute_file_digest,
    compute_tree_digest,
)
from hibermimo.study.schema import Study
from hibermimo.toolchain import get_package_version

NUMERICAL_PACKAGES = (
    *("cmdstan", "arviz-stats", "cmdstanpy", "formulaic", "imbalanced-learn", "numba", "numpy"),
    *("pandas", "scikit-learn", "scipy"),
)
REPORT_PACKAGES = ("quarto", "pandoc", "typst", "jupytext", "matplotlib", "papermill")
_EXTERNAL_TOOLS = ("cmdstan", "quarto", "pandoc", "typst")


@cache
def get_versions(packages: tuple[str, ...]) -> dict[str, str]:
    """Return the version of each Python package or external tool, without importing it."""
    return {
        name: (get_package_version if name in _EXTERNAL_TOOLS else version)(name)
        for name in packages
    }


def describe_data_files(study: Study) -> dict[str, dict[str, str]]:
    """Return the name and SHA-256 of each table that the study reads, by the key that names it."""
    questions = [(f"question {name}", question.data) for name, question in study.questions.items()]
    return {
        key: _describe_file(value)
        for key, value in (*study.data, *questions)
        if isinstance(value, Path)
    }


def serialize_data_settings(study: Study) -> str:
    """Return the keys under `data`, without paths, as text, which keeps the glossary's order."""
    return study.data.model_dump_json(exclude={"rows", "groups"})


def build_provenance(study: Study, study_file: Path, quick: bool) -> dict[str, object]:
    """Return provenance.json. It has no time and no directory, so equal runs write equal files."""
    python_sources = [path for path in sorted(PACKAGE_DIRECTORY.iterdir()) if path.name != "assets"]
    text_files = study.text.list_files(study_file.parent)
    return {
        "study": _describe_file(study_file),
        "data": describe_data_files(study),
        "text": {key: _describe_file(path) for key, path in text_files.items()},
        "code": {
            "python": compute_tree_digest(python_sources),
            **{
                name: compute_tree_digest([ASSETS_DIRECTORY / name])
                for name in ("stan", "workflow", "reports")
            },
        },
        "seed": study.seed,
        "quick": quick,
        "versions": {
            "python": platform.python_version(),
            **get_versions(("hibermimo", "snakemake", *NUMERICAL_PACKAGES, *REPORT_PACKAGES)),
        },
    }


def _describe_file(path: Path) -> dict[str, str]:
    """Return the file's name and SHA-256. Raises InputError if it cannot be read."""
    try:
        return {"file": path.name, "sha256": compute_file_digest(path)}
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None
