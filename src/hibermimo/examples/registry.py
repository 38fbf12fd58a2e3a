"""The bundled tables, which a study asks for by a path that ends in data/<example>/<file>."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from hibermimo.files import compute_file_digest, read_digests, write_json, write_text
from hibermimo.sources import compute_code_digest
from hibermimo.study.schema import Study


@dataclass(frozen=True)
class Example:
    """`module` has `build_<example>_tables`, which returns a frame for each file."""

    module: str
    files: tuple[str, ...]
    simulated: bool


EXAMPLES = {
    "prenatal": Example("examples.surveys", ("births.csv", "communities.csv"), False),
    "aggression": Example("examples.surveys", ("answers.csv",), False),
    "immunisation": Example("examples.surveys", ("children.csv",), False),
    "trajectories": Example("examples.surveys", ("years.csv",), False),
    "survey": Example("examples.surveys", ("voters.csv",), False),
    "bidikmisi": Example("examples.scholarship.tables", ("applicants.csv", "districts.csv"), True),
    "province": Example("examples.scholarship.tables", ("applicants.csv", "districts.csv"), True),
    "karras": Example("examples.karras.tables", ("visits.csv",), True),
}


def find_example_directory(study: Study) -> Path | None:
    """Return the directory of the study's bundled tables, or None if its tables are the user's."""
    rows = study.data.rows
    example = EXAMPLES.get(rows.parent.name)
    if example is None or rows.parent.parent.name != "data" or rows.name not in example.files:
        return None
    is_bundled = _get_marker_directory(rows.parent).is_dir() or not any(rows.parent.glob("*.csv"))
    return rows.parent if is_bundled else None


def get_marker_path(directory: Path) -> Path:
    """Return the file of the tables' checksums. Its name is the digest of the generating code."""
    return (
        _get_marker_directory(directory) / compute_code_digest(EXAMPLES[directory.name].module)[:16]
    )


def needs_tables(directory: Path) -> bool:
    """Return whether the tables are missing or were made by other code, and none was edited."""
    names = EXAMPLES[directory.name].files
    existing_files = [directory / name for name in names if (directory / name).exists()]
    if len(existing_files) == len(names) and get_marker_path(directory).exists():
        return False
    markers = list(filter(None, map(read_digests, _get_marker_directory(directory).glob("[!.]*"))))
    checksums = {checksum for marker in markers for checksum in marker.values()}
    return not markers or all(compute_file_digest(file) in checksums for file in existing_files)


def write_example_tables(directory: Path) -> None:
    """Generate the tables of the example that `directory` is named after, and their marker."""
    module = import_module(f"hibermimo.{EXAMPLES[directory.name].module}")
    tables = getattr(module, f"build_{directory.name}_tables")()
    marker_directory = _get_marker_directory(directory)
    for outdated_marker in marker_directory.glob("*"):
        outdated_marker.unlink()
    marker_directory.mkdir(parents=True, exist_ok=True)
    for name, frame in tables.items():
        write_text(directory / name, frame.to_csv(index=False, lineterminator="\n"))
    write_json(
        get_marker_path(directory), {name: compute_file_digest(directory / name) for name in tables}
    )


def _get_marker_directory(directory: Path) -> Path:
    """Return the directory of the marker files that record which tables were generated."""
    return directory / ".made"
