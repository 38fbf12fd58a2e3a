"""Save a `FitResult` to a model's directory, and load it."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import pandas as pd

from hibermimo.engines.ml.linearisation import Linearisation
from hibermimo.errors import InputError
from hibermimo.files import replace_atomically, write_text
from hibermimo.fitting.draws import ParameterDraws
from hibermimo.fitting.netcdf import LINEARISATION_GROUP, read_groups, restore_parameters
from hibermimo.fitting.record import read_model_json, read_record
from hibermimo.fitting.result import FitResult
from hibermimo.fitting.search_table import build_search_table
from hibermimo.model.parameter_layout import KEY_COLUMNS
from hibermimo.model.structure import Model
from hibermimo.spreadsheets import read_csv, write_csv

# fit.json is removed first and written last, so a directory that has it is complete.
_RESULT_FILES = (
    *("fit.json", "estimates.csv", "membership.csv", "path.csv", "posterior.nc"),
    "diagnostics.csv",
)
# Left in place, these would attach the previous fit's scores and answers to the new one.
_DEPENDENT_FILES = ("scores.csv", "answers/origin.json")


def save_result(
    result: FitResult,
    directory: Path,
    diagnostics: bool = True,
    extra_files: Mapping[str, pd.DataFrame | str | None] | None = None,
) -> None:
    """Write `result` to `directory`, replacing an earlier fit and nothing else.

    `extra_files` maps relative paths to tables or text that belong to the fit, such as its
    answers. A path that maps to None is only removed.
    """
    extra_files = extra_files or {}
    _remove_previous_fit(directory, [*_RESULT_FILES, *_DEPENDENT_FILES, *extra_files])
    write_text(directory / "model.json", result.model.model_dump_json(indent=2, exclude_none=True))
    contents = {
        **extra_files,
        "estimates.csv": result.estimates,
        "membership.csv": result.membership,
        "path.csv": result.path,
        "diagnostics.csv": result.diagnostics if diagnostics else None,
    }
    for name, content in contents.items():
        if isinstance(content, str):
            write_text(directory / name, content)
        elif content is not None:
            write_csv(directory / name, content)
    with replace_atomically(directory / "posterior.nc") as temporary_path:
        # Serialised in memory, since HDF5 crashes if it meets a full disk itself.
        temporary_path.write_bytes(result.posterior.to_netcdf(engine="h5netcdf"))
    write_text(directory / "fit.json", result.record.model_dump_json(indent=2) + "\n")


def load_result(directory: Path) -> FitResult:
    """Read the fit in `directory`, and migrate it if its format is an earlier one."""
    record = read_record(directory)
    try:
        model = Model.model_validate_json(read_model_json(directory, record))
        stored = read_groups(model, directory / "posterior.nc")
        sample_stats = stored.pop("sample_stats", {})
        arrays = stored.pop(LINEARISATION_GROUP, None)
        linearisation = Linearisation(**arrays) if arrays else None
        groups = {name: restore_parameters(model, arrays) for name, arrays in stored.items()}
        draws = ParameterDraws.from_netcdf_groups(
            model, groups, record.identified, record.design_df
        )
        path = None
        if record.iterations is not None:
            path = read_csv(directory / "path.csv", [key for key in KEY_COLUMNS if key != "group"])
        estimates = _read_estimates(directory, model)
        membership = read_csv(directory / "membership.csv", ["group", "component"])
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"{directory}: the fit is damaged ({error}). Run it again.") from None
    return FitResult(model, record, draws, estimates, membership, sample_stats, path, linearisation)


def load_diagnostics(directory: Path) -> pd.DataFrame:
    """Compute diagnostics.csv for the fit in `directory`, from fit.json alone if possible."""
    record = read_record(directory)
    if record.has_chain_statistics or record.iterations is not None:
        return load_result(directory).diagnostics
    return build_search_table(record)


def _read_estimates(directory: Path, model: Model) -> pd.DataFrame:
    """Read estimates.csv, with its index and its `factor` column taken from `model`."""
    estimates = read_csv(directory / "estimates.csv", [*KEY_COLUMNS, "note"])
    keys = model.layout.build_table()
    estimates = estimates.drop(columns="factor", errors="ignore").set_axis(keys.index)
    estimates.insert(len(KEY_COLUMNS), "factor", keys["factor"])
    return estimates


def _remove_previous_fit(directory: Path, file_names: Iterable[str]) -> None:
    """Remove `file_names` from `directory`. Raise InputError if one exists outside a saved fit."""
    if file := next(filter(Path.is_file, (directory, *directory.parents)), None):
        raise InputError(f"{file} is a file. Name a directory for the fit.")
    model_path = directory / "model.json"
    paths = [directory / name for name in file_names]
    existing_paths = [path for path in (model_path, *paths) if path.exists()]
    is_saved_fit = model_path.is_file() and b'"x_scaling"' in model_path.read_bytes()
    if existing_paths and not is_saved_fit:
        raise InputError(
            f"Cannot save to {directory}: {existing_paths[0]} exists and is not part of a saved "
            "fit. Name another directory."
        )
    for path in paths:
        path.unlink(missing_ok=True)
