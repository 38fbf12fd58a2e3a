"""Dispatch on a file's suffix to its reader. Each reader's library is imported lazily."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pandas as pd

from hibermimo.errors import InputError
from hibermimo.readers.delimited import read_delimited
from hibermimo.readers.sheet import MAX_ROW_COUNT, ReadRequest, Sheet, check_row_count, find_columns

_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")


def read_sheet(path: Path, request: ReadRequest, excluded_source: str | None = None) -> Sheet:
    """Read the requested columns of a workbook, Parquet, SPSS, Stata or delimited text file.

    In a workbook, the worksheet whose `source` equals `excluded_source` is skipped.
    """
    if not path.exists():
        raise InputError(f"{path}: there is no such file. Check the path.")
    suffix = path.suffix.lower()
    if suffix in _WORKBOOK_SUFFIXES:
        from python_calamine import CalamineError

        from hibermimo.readers.workbook import read_workbook

        with _translate_read_errors(path, "a workbook", CalamineError):
            return read_workbook(path, request, excluded_source)
    if suffix in (".parquet", ".pq"):
        return _read_parquet(path, request)
    if suffix in (".sav", ".zsav", ".dta"):
        return _read_spss_or_stata(path, request)
    with _translate_read_errors(path, "text"):
        return read_delimited(path, request)


def read_frame(frame: pd.DataFrame, request: ReadRequest, source: str = "the data frame") -> Sheet:
    """Return the requested columns of a data frame, with all of its rows numbered from 1."""
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{source} is a {type(frame).__name__}. Give a pandas DataFrame.")
    check_row_count(len(frame), source)
    header = list(map(str, frame.columns))
    column_indices = find_columns(header, request, source)
    return _build_sheet_from_frame(
        frame.iloc[:, list(column_indices.values())], list(column_indices), header, request, source
    )


def _build_sheet_from_frame(
    frame: pd.DataFrame,
    names: list[str],
    header: Sequence[str],
    request: ReadRequest,
    source: object,
) -> Sheet:
    """Wrap `frame`, from a format that stores types, with columns renamed to `names`."""
    cells = frame.set_axis(pd.RangeIndex(1, len(frame) + 1)).set_axis(names, axis="columns")
    return Sheet(cells, str(source), header=header, has_types=True, decimal=request.decimal)


@contextmanager
def _translate_read_errors(
    path: Path, format_name: str, *error_types: type[Exception]
) -> Iterator[None]:
    """Convert `OSError`, `UnicodeError` and `error_types` to an `InputError` naming `path`."""
    caught_types: tuple[type[Exception], ...] = (OSError, UnicodeError, *error_types)
    try:
        yield
    except caught_types as error:
        raise InputError(
            f"{path}: this cannot be read as {format_name} ({error}). It may be truncated, "
            "protected by a password, or in another format or encoding. Save it again."
        ) from None


def _read_parquet(path: Path, request: ReadRequest) -> Sheet:
    """Read the requested columns of a Parquet file, keeping pandas' categorical types."""
    import pyarrow
    from pyarrow import parquet

    with (
        _translate_read_errors(path, "Parquet", pyarrow.ArrowException),
        parquet.ParquetFile(path) as file,
    ):
        check_row_count(file.metadata.num_rows, path)
        header = file.schema_arrow.names
        stored_names = {
            name: header[index] for name, index in find_columns(header, request, path).items()
        }
        # Without pandas' metadata an index is a column like any other, and integers stay exact.
        frame = file.read(list(stored_names.values())).to_pandas(
            ignore_metadata=True, integer_object_nulls=True
        )
        column_metadata = (file.schema_arrow.pandas_metadata or {}).get("columns", [])
    # Parquet's own schema preserves a categorical type only for strings.
    categorical = {
        entry.get("field_name")
        for entry in column_metadata
        if entry["pandas_type"] == "categorical"
    }
    frame = frame.astype(dict.fromkeys(categorical.intersection(frame), "category"))
    return _build_sheet_from_frame(frame, list(stored_names), header, request, path)


def _read_spss_or_stata(path: Path, request: ReadRequest) -> Sheet:
    """Read an SPSS or Stata file with its value labels. Declared missing codes become NaN."""
    import pyreadstat

    is_stata = path.suffix.lower() == ".dta"
    read = pyreadstat.read_dta if is_stata else pyreadstat.read_sav
    error_types = (pyreadstat.ReadstatError, pyreadstat.PyreadstatError)
    with _translate_read_errors(path, "a Stata file" if is_stata else "an SPSS file", *error_types):
        header = read(str(path), metadataonly=True, encoding=request.encoding)[1].column_names
        stored_names = {
            name: header[index] for name, index in find_columns(header, request, path).items()
        }
        used_names = list(stored_names.values())
        frame, metadata = read(
            str(path),
            usecols=used_names or header[:1],
            row_limit=MAX_ROW_COUNT + 1,
            encoding=request.encoding,
        )
    check_row_count(len(frame), path)
    categorical = [
        name for name in used_names if metadata.variable_measure[name] in ("nominal", "ordinal")
    ]
    frame, labels = (
        frame[used_names].astype(dict.fromkeys(categorical, "category")),
        metadata.variable_value_labels,
    )
    return replace(
        _build_sheet_from_frame(frame, list(stored_names), header, request, path),
        value_labels={
            name: labels[stored] for name, stored in stored_names.items() if stored in labels
        },
    )
