"""Read any sampler's draws as one (chain, draw, parameter) array, with the parameters' names."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.diagnostics.draws_csv import DrawRows, read_csv_draws
from hibermimo.diagnostics.ranks import MIN_CHAIN_LENGTH
from hibermimo.errors import InputError, format_values

if TYPE_CHECKING:
    import xarray as xr

_NETCDF_SIGNATURES = (b"\x89HDF", b"CDF\x01", b"CDF\x02", b"CDF\x05")


@dataclass(frozen=True)
class _Chain:
    location: str  # the file and chain, for error messages
    values: Floats  # (draw, parameter)


def read_draws(paths: Sequence[Path]) -> tuple[Floats, list[str]]:
    """Read CmdStan CSVs, netCDF files in ArviZ's layout, or CSVs with `chain` and `draw` columns.

    Chains follow the order of the files, except that the rows of CSVs with a `chain` column are
    pooled and sorted by chain and draw. Parameters follow the first file.
    """
    _check_paths(paths)
    chains: list[_Chain] = []
    tables: dict[Path, DrawRows] = {}
    names: list[str] = []
    for path in paths:
        if _is_netcdf(path):
            draws, file_names = _read_netcdf(path)
            names = names or file_names
            draws = _reorder_parameters(draws, file_names, path, names, paths[0])
            chains += [_Chain(f"{path}, chain {n}", chain) for n, chain in enumerate(draws, 1)]
            continue
        rows = read_csv_draws(path)
        names = names or rows.names
        values = _reorder_parameters(rows.values, rows.names, path, names, paths[0])
        if rows.index is None:
            chains.append(_Chain(str(path), values))
        else:
            tables[path] = DrawRows(names, values, rows.row_numbers, rows.index)
    if tables and len(tables) < len(paths):
        other = next(path for path in paths if path not in tables)
        raise InputError(
            f"{next(iter(tables))} numbers its chains in a column and {other} does not. "
            "Give files of one kind."
        )
    return _stack_chains(_sort_into_chains(tables) if tables else chains), names


def flatten_dataset(dataset: xr.Dataset) -> tuple[Floats, list[str]]:
    """Return the variables as (chain, draw, parameter), each in C order, and their names.

    Names read `beta[label,label]`, or `sigma` for a scalar. A dimension without coordinates is
    labelled by position, from 0 as in ArviZ.
    """
    if not dataset.data_vars:
        raise InputError("There are no variables. Save the draws of at least one parameter.")
    columns, names = [], []
    for name, variable in dataset.data_vars.items():
        if not {"chain", "draw"} <= set(variable.dims):
            raise InputError(
                f"Variable {name!r} lacks the dimension 'chain' or 'draw'. "
                "Rename its dimensions or remove it."
            )
        if variable.dtype.kind not in "biuf":
            raise InputError(f"Variable {name!r} does not hold real numbers. Remove it.")
        ordered = variable.transpose("chain", "draw", ...)
        size = math.prod(ordered.shape[2:])
        columns.append(ordered.to_numpy().reshape(*ordered.shape[:2], size))
        labels = [ordered[dimension].to_numpy().astype(str) for dimension in ordered.dims[2:]]
        names += [f"{name}[{','.join(cell)}]" if cell else str(name) for cell in product(*labels)]
    return np.concatenate(columns, axis=2, dtype=np.float64), names


def _check_paths(paths: Sequence[Path]) -> None:
    """Raise `InputError` unless `paths` are one or more distinct regular files."""
    if not paths:
        raise InputError("No file was given. Name at least one file of draws.")
    seen = set()
    for path in paths:
        if path.is_dir():
            raise InputError(f"{path} is a directory. Name the CSV or netCDF files in it.")
        if not path.is_file():
            raise InputError(f"{path} does not exist or is not a regular file. Check the path.")
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice, which would understate R-hat. Name it once.")
        seen.add(path.resolve())


def _is_netcdf(path: Path) -> bool:
    """Return whether the file starts with a netCDF signature."""
    try:
        with path.open("rb") as file:
            return file.read(4) in _NETCDF_SIGNATURES
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error}). Check its permissions.") from None


def _read_netcdf(path: Path) -> tuple[Floats, list[str]]:
    """Return the draws and parameter names of a netCDF file's `posterior` group."""
    import xarray as xr  # slow to import, and of no use for CSVs

    try:
        with xr.open_datatree(path, engine="h5netcdf", phony_dims="access") as tree:
            if "posterior" not in tree.children:
                raise InputError("There is no group 'posterior'. Save the draws with ArviZ.")
            draws, names = flatten_dataset(tree["posterior"].to_dataset())
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except (OSError, ValueError) as error:
        raise InputError(
            f"{path} is truncated, corrupt or not netCDF-4 ({error}). "
            "Copy it again, or save it again with ArviZ."
        ) from None
    if len(set(names)) < len(names):
        repeated = next(name for name, count in Counter(names).items() if count > 1)
        raise InputError(f"{path}: {repeated!r} occurs twice. Make the coordinates distinct.")
    if 0 in draws.shape:
        raise InputError(f"{path}: the group 'posterior' holds no draws. Save it again.")
    # Joining chains of different lengths pads the shorter with NaN.
    padding = np.argwhere(np.isnan(draws).all(axis=2)) + 1
    if len(padding):
        raise InputError(
            f"{path}, chain {padding[0, 0]}, draw {padding[0, 1]} (counting from 1): every value "
            "is missing. Truncate the chains to one length."
        )
    return draws, names


def _reorder_parameters(
    values: Floats, file_names: list[str], path: Path, names: list[str], first_path: Path
) -> Floats:
    """Reorder the last axis of `values` from `file_names` to `names`, the first file's order."""
    if not file_names:
        raise InputError(f"{path} has no parameters. Add a column for each.")
    if file_names == names:
        return values
    column_indices = {name: index for index, name in enumerate(file_names)}
    if unmatched_names := sorted(column_indices.keys() ^ set(names)):
        raise InputError(
            f"{path} and {first_path} have different columns: only one has "
            f"{format_values(unmatched_names)}. Give chains of the same model."
        )
    return values[..., [column_indices[name] for name in names]]


def _sort_into_chains(tables: dict[Path, DrawRows]) -> list[_Chain]:
    """Pool the rows of all `tables`, and split them into chains ordered by chain and draw."""
    index = np.concatenate([rows.index for rows in tables.values() if rows.index is not None])
    locations = [(path, number) for path, rows in tables.items() for number in rows.row_numbers]
    order = np.lexsort((index[:, 1], index[:, 0]))
    steps = np.diff(index[order], axis=0)
    if (repeats := np.flatnonzero(~steps.any(axis=1))).size:
        first, second = order[repeats[0] : repeats[0] + 2]
        (first_path, first_row), (path, row) = locations[first], locations[second]
        raise InputError(
            f"{path}, row {row}: chain {index[first, 0]:.15g}, draw {index[first, 1]:.15g} is "
            f"already in {first_path}, row {first_row}. "
            "Give each row a distinct pair in the columns 'chain' and 'draw'."
        )
    values = np.concatenate([rows.values for rows in tables.values()])
    return [
        _Chain(f"{locations[rows[0]][0]}, chain {index[rows[0], 0]:.15g}", values[rows])
        for rows in np.split(order, np.flatnonzero(steps[:, 0]) + 1)
    ]


def _stack_chains(chains: list[_Chain]) -> Floats:
    """Return `chains` as (chain, draw, parameter). Raise if their lengths are unequal or short."""
    shortest = min(chains, key=lambda chain: len(chain.values))
    longest = max(chains, key=lambda chain: len(chain.values))
    if len(shortest.values) < len(longest.values):
        raise InputError(
            f"{shortest.location} has {len(shortest.values)} draws, but {longest.location} has "
            f"{len(longest.values)}. Truncate the chains to one length, or omit the short one."
        )
    if len(shortest.values) < MIN_CHAIN_LENGTH:
        raise InputError(
            f"{shortest.location} has {len(shortest.values)} draws, and the diagnostics need at "
            f"least {MIN_CHAIN_LENGTH} in each chain. Run the sampler for longer."
        )
    return np.stack([chain.values for chain in chains])
