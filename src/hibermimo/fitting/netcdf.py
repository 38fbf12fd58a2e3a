"""posterior.nc: convert parameters to arrays in ArviZ's layout, and read them back."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hibermimo.arrays import Floats
from hibermimo.engines.ml.linearisation import DIMENSIONS, Linearisation
from hibermimo.model.parameters import Parameters, compute_mean_coefficients, from_standardised
from hibermimo.model.structure import Model

if TYPE_CHECKING:
    import xarray as xr

LINEARISATION_GROUP = "linearisation"


def build_datatree(
    model: Model,
    groups: Mapping[str, Parameters],
    chain_count: int,
    sample_stats: Mapping[str, Floats],
    linearisation: Linearisation | None = None,
) -> "xr.DataTree":
    """Return a dataset for each of `groups`, and one for each other argument that is given."""
    import xarray as xr

    datasets = {name: build_dataset(model, group, chain_count) for name, group in groups.items()}
    if sample_stats:
        coordinates = {name: datasets["posterior"][name] for name in ("chain", "draw")}
        variables = {
            name: (tuple(coordinates), values > 0 if name == "diverging" else values)
            for name, values in sample_stats.items()
        }
        datasets["sample_stats"] = xr.Dataset(variables, coordinates)
    if linearisation:
        arrays = {
            name: (DIMENSIONS[name], values)
            for name, values in vars(linearisation).items()
            if values is not None
        }
        datasets[LINEARISATION_GROUP] = xr.Dataset(arrays)
    return xr.DataTree.from_dict(datasets)


def build_dataset(model: Model, parameters: Parameters, chain_count: int) -> "xr.Dataset":
    """Return the model's arrays by (chain, draw, ...), with the user's labels as coordinates."""
    import xarray as xr

    coordinates = {
        "chain": np.arange(chain_count),
        "draw": np.arange(len(parameters) // chain_count),
    }
    variables = {}
    labels: dict[str, list[str]] = {}
    for name, array in model.layout.arrays.items():
        if array.mask.any() or array.kind == "membership":
            values = model.layout.get_values(parameters, array)
            variables[name] = (
                (*coordinates, *array.labels),
                values.reshape(chain_count, -1, *values.shape[1:]),
            )
            labels |= array.labels
    dataset = xr.Dataset(variables, coordinates).assign_coords(labels)
    # ArviZ's summary mislabels an array whose dimensions are in another order than the dataset's.
    return dataset.transpose(*dataset.dims)


def read_groups(model: Model, path: Path) -> dict[str, dict[str, Floats]]:
    """Return the arrays of a posterior.nc by group and name. Draws are by (chain, draw, ...).

    It avoids xarray, which takes longer to import and to label the arrays than to read them.
    """
    import h5netcdf

    dimensions = {name: list(array.labels) for name, array in model.layout.arrays.items()}

    def read_variable(name: str, variable: h5netcdf.Variable) -> Floats:
        """Return the values of `variable`, with its dimensions in the model's order."""
        names = DIMENSIONS.get(name) or ("chain", "draw", *dimensions.get(name, ()))
        order = map(variable.dimensions.index, names)
        return np.asarray(variable[...], dtype=float).transpose(*order)

    with h5netcdf.File(path) as file:
        return {
            group_name: {
                name: read_variable(name, variable)
                for name, variable in group.variables.items()
                if name not in group.dimensions
            }
            for group_name, group in file.groups.items()
        }


def restore_parameters(model: Model, stored: Mapping[str, Floats]) -> Parameters:
    """Invert `build_dataset`, and add the arrays that it omits because the others imply them."""
    draw_count = int(np.prod(next(iter(stored.values())).shape[:2]))
    by_kind: dict[str, list[Floats]] = {}
    for name, array in model.layout.arrays.items():
        shape = (draw_count, *array.mask.shape)
        values = stored[name].reshape(shape) if name in stored else np.zeros(shape)
        by_kind.setdefault(array.kind, []).append(np.ascontiguousarray(values))
    level_coefficients = by_kind.pop("group_beta", [])
    fields: dict[str, Any] = {
        kind: np.concatenate(parts, axis=-1) for kind, parts in by_kind.items()
    }
    if "weight" not in stored:
        fields["weight"] += 1
    if "alpha" not in stored:
        weight = fields["weight"].clip(1e-300)
        fields["alpha"] = np.log(weight / weight[:, :1])[..., None]
    fields.setdefault("gamma", fields["beta"][:, :, model.layout.gamma_terms, None])
    zeros = from_standardised(model, np.zeros((*fields["beta"].shape, len(model.group_terms))))
    parameters = replace(zeros, **fields)
    effects = (
        coefficients - compute_mean_coefficients(model, parameters, term_index)
        for term_index, coefficients in enumerate(level_coefficients)
    )
    return replace(parameters, effects=tuple(effects))
