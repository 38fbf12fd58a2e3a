"""`hibermimo bundle`: one archive from which a reviewer rebuilds the paper."""

import json
import os
import shlex
import tempfile
import zipfile
from argparse import Namespace
from collections.abc import Mapping
from pathlib import Path

from hibermimo.errors import InputError
from hibermimo.files import replace_atomically
from hibermimo.pipeline.exit_status import EXIT_SUCCESS
from hibermimo.pipeline.extensions import load_extensions
from hibermimo.pipeline.manifest import OutputManifest
from hibermimo.pipeline.provenance import build_provenance
from hibermimo.pipeline.run import StudyRun
from hibermimo.results_layout import ResultsLayout
from hibermimo.study.formula import list_predictor_columns
from hibermimo.study.load import load_study
from hibermimo.study.schema import Study

# The archive's two directories.
_SOURCES, _RESULTS = "study", "published"


def run_command(options: Namespace) -> int:
    """Write the archive, after checking that the results are those of the study as it is now."""
    study_file = options.study.resolve()
    layout = ResultsLayout(options.results or Path("results", study_file.stem))
    study = StudyRun(study_file, layout.root).read_study()
    if options.out.exists():
        raise InputError(f"--out: {options.out} exists already. Remove it, or name another file.")
    if options.no_data and study.data.name_groups:
        raise InputError("the paper names small groups. Remove data.name_groups, and run again.")
    provenance = _read_current_provenance(study, study_file, layout)

    text_files = [study_file, *study.text.list_files(study_file.parent).values()]
    tables = _list_tables(study)
    markers = [
        file for extension in load_extensions() for file in extension.list_marker_files(study)
    ]
    root = Path(os.path.commonpath([file.parent for file in (*text_files, *tables, *markers)]))
    _check_relocatable(study_file, root)

    def get_archive_name(source: Path) -> str:
        return f"{_SOURCES}/{source.relative_to(root).as_posix()}"

    sources = text_files if options.no_data else [*text_files, *tables, *markers]
    results = _list_shareable_results(layout)
    withheld = _select_small_group_results(study, layout, results) if options.no_data else []
    files = {get_archive_name(source): source for source in sources}
    files |= {f"{_RESULTS}/{name}": layout.root / name for name in results if name not in withheld}
    omitted_tables = [get_archive_name(table) for table in tables] if options.no_data else []
    readme = _format_readme(
        study, get_archive_name(study_file), provenance, omitted_tables, bool(withheld)
    )
    _write_archive(options.out, readme, files)
    print(options.out)
    return EXIT_SUCCESS


def _write_archive(path: Path, readme: str, files: Mapping[str, Path]) -> None:
    """Write README.md and `files`, by their names in the archive, with a constant timestamp."""
    with (
        replace_atomically(path) as temporary_path,
        zipfile.ZipFile(temporary_path, "w") as archive,
    ):
        archive.writestr(zipfile.ZipInfo("README.md"), readme, zipfile.ZIP_DEFLATED)
        for name, file in files.items():
            archive.writestr(zipfile.ZipInfo(name), file.read_bytes(), zipfile.ZIP_DEFLATED)


def _list_tables(study: Study) -> list[Path]:
    """Return the distinct data files that the study and its questions name."""
    question_tables = (question.data for question in study.questions.values())
    return list(dict.fromkeys(filter(None, (study.data.rows, study.data.groups, *question_tables))))


def _read_current_provenance(
    study: Study, study_file: Path, layout: ResultsLayout
) -> dict[str, object]:
    """Return provenance.json. Raises InputError unless the paper was made from these files."""
    remedy = f"Run `hibermimo run {study_file.name}` first, or name its directory with --results."
    if not all(path.exists() for path in (layout.provenance, *layout.papers)):
        raise InputError(f"{layout.root} holds no paper. {remedy}")
    stored: dict[str, object] = json.loads(layout.provenance.read_bytes())
    current = build_provenance(study, study_file, quick=False)
    if any(stored[key] != current[key] for key in ("study", "data", "text")):
        raise InputError(f"the study has changed since {layout.root} was made. {remedy}")
    return stored


def _list_shareable_results(layout: ResultsLayout) -> list[str]:
    """Return the results outside .work/ and models/, which name groups and number rows.

    Raises InputError if one of them was modified after the run.
    """
    manifest = OutputManifest(layout)
    job_by_name = {
        name: job
        for job in manifest.list_jobs()
        for name in manifest.read_checksums(job)
        if not name.startswith((".work/", "models/"))
    }
    if not all(map(manifest.has_intact_outputs, set(job_by_name.values()))):
        raise InputError(f"a result in {layout.root} was edited or removed. Run the study again.")
    return sorted(job_by_name)


def _select_small_group_results(study: Study, layout: ResultsLayout, names: list[str]) -> list[str]:
    """Return those of the results `names` that show a small group, even under a pseudonym."""
    from hibermimo.data.prepare import Dataset
    from hibermimo.report.summary.pseudonyms import assign_group_pseudonyms

    specs = study.models.values()
    pseudonyms = assign_group_pseudonyms(Dataset.from_directory(layout.dataset), study.data)
    displayed_columns = {column for spec in specs for column in list_predictor_columns(spec)} | {
        column
        for question in study.questions.values()
        for column in (*question.by, *question.at, question.predictor)
    }
    if pseudonyms and study.data.group in displayed_columns:
        return [name for name in names if name != layout.provenance.name]
    if not pseudonyms and not any(spec.random_terms for spec in specs):
        return []
    figures = {f"figures/{model}-{kind}" for model in study.models for kind in ("groups", "checks")}
    return [name for name in names if name.rpartition(".")[0] in {"supplement", *figures}]


def _check_relocatable(study_file: Path, root: Path) -> None:
    """Raise InputError unless every path in the study file follows a move of `root`."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        new_root = Path(temporary_directory).resolve()
        copy = new_root / study_file.relative_to(root)
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(study_file.read_bytes())
        moved_files = _list_referenced_files(load_study(copy))
    original_files = _list_referenced_files(load_study(study_file))
    for moved, original in zip(moved_files, original_files, strict=True):
        if moved != new_root / original.relative_to(root):
            raise InputError(
                f"{study_file} names {original} by an absolute path or through a symbolic link, "
                "which would not resolve on another machine. Give its path relative to the study "
                "file, and run it again."
            )


def _list_referenced_files(study: Study) -> list[Path]:
    """Return every path that the study file itself contains."""
    text_files = [*study.text.pages.values(), *study.text.templates.given.values()]
    return [*_list_tables(study), *text_files, *filter(None, [study.text.bibliography])]


def _format_readme(
    study: Study,
    study_archive_name: str,
    provenance: Mapping[str, object],
    omitted_tables: list[str],
    has_withheld_results: bool,
) -> str:
    """Return the archive's README.md: the command that rebuilds it, and what was left out."""
    versions = json.dumps(provenance["versions"], indent=2).strip("{}\n").replace('"', "")
    flags = " --quick" if provenance["quick"] else ""
    if study.text.notebooks:
        flags += " --run-notebooks"
    omissions = ""
    if omitted_tables:
        omissions = (
            f"The data are not included. Put them at {', '.join(omitted_tables)}; "
            f"{_RESULTS}/provenance.json has their SHA-256.\n\n"
        )
    if has_withheld_results:
        omissions += "The results that show small groups are left out too.\n\n"
    return (
        f"# {study.title}\n\n"
        f"`{_RESULTS}/` holds the results. `{_SOURCES}/` holds "
        "what they were made from. With hibermimo installed, this makes them again:\n\n"
        f"    hibermimo run {shlex.quote(study_archive_name)} --out rebuilt{flags}\n\n{omissions}"
        "The numbers are the same under these versions, on the same kind of processor:\n\n"
        f"```\n{versions}\n```\n"
    )
