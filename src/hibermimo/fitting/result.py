"""The result of fitting one model. It imports no answer, so editing an answer reruns no fit."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from hibermimo.arrays import Bools, Floats, Ints
from hibermimo.data.design import Design
from hibermimo.diagnostics.table import build_diagnostics_table
from hibermimo.engines.ml.linearisation import AdjustedCovariance, Linearisation
from hibermimo.errors import InputError
from hibermimo.fitting.draws import ParameterDraws
from hibermimo.fitting.inference import compute_few_groups_p_value
from hibermimo.fitting.netcdf import build_datatree
from hibermimo.fitting.record import FitRecord, FitStatus
from hibermimo.fitting.search_table import build_search_table
from hibermimo.fitting.warnings import FitWarning
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model

if TYPE_CHECKING:
    import xarray as xr


@dataclass(frozen=True, eq=False, repr=False)
class FitResult:
    """What a model's directory stores, apart from its answers and scores."""

    model: Model  # model.json
    record: FitRecord  # fit.json
    draws: ParameterDraws  # posterior.nc
    estimates: pd.DataFrame  # estimates.csv, indexed by each parameter's name in posterior.nc
    membership: pd.DataFrame  # membership.csv
    sample_stats: dict[str, Floats] = field(default_factory=dict)  # by (chain, draw)
    path: pd.DataFrame | None = None  # path.csv: the iterations of mcem
    linearisation: Linearisation | None = None  # of a likelihood fit, in posterior.nc

    @property
    def status(self) -> FitStatus:
        return self.record.status

    @property
    def warnings(self) -> list[FitWarning]:
        return list(self.record.warnings)

    @property
    def maximum(self) -> Parameters | None:
        """The estimate of a likelihood fit, as a single draw."""
        return self.draws.maximum

    @property
    def draw_array(self) -> Floats:
        """The draws by (chain, draw, parameter), in the order of `estimates`."""
        values = self.model.layout.flatten_parameters(self.draws.sample)
        return values.reshape(self.record.chains, -1, values.shape[1])

    @cached_property
    def diagnostics(self) -> pd.DataFrame:
        """diagnostics.csv: of the chains, or without chains, of the search for the maximum."""
        if not self.sample_stats:
            return build_search_table(self.record, self.estimates)
        return build_diagnostics_table(
            self.draw_array, list(self.estimates.index), convergence=self.estimates
        )

    @cached_property
    def posterior(self) -> "xr.DataTree":
        """The draws in ArviZ's layout, with the user's labels as coordinates.

        A likelihood fit has no posterior. Its groups are `normal_approximation`, `maximum`,
        `linearisation` and, with random effects, `nodes`.
        """
        groups = self.draws.netcdf_groups
        return build_datatree(
            self.model, groups, self.record.chains, self.sample_stats, self.linearisation
        )

    def compute_covariance(self, indices: Ints) -> Floats:
        """Return the covariance of the population's parameters at `indices` of `estimates`."""
        if self.linearisation:
            root = self.linearisation.covariance_root[indices]
            return root @ root.T
        values = self.model.layout.flatten_population(self.draws.sample)[:, indices]
        return np.atleast_2d(np.cov(values.T))

    @property
    def adjusted_covariance(self) -> AdjustedCovariance | None:
        """That of the population's parameters, if a likelihood fit is corrected for few groups."""
        return self.linearisation.adjusted_covariance if self.linearisation else None

    def compute_p_values(self, names: pd.Index) -> Floats:
        """Return the p-values that agree with the intervals of the coefficients `names`, or NaN."""
        indices = self.estimates.index.get_indexer(names)
        estimate, sd = self.estimates[["estimate", "sd"]].to_numpy(dtype=float)[indices].T
        p_values = self.draws.inference.compute_p_value((estimate / sd) ** 2, 1)
        if adjusted := self.adjusted_covariance:
            for row in np.flatnonzero(np.isfinite(p_values)):
                covariance = adjusted.select_parameters(indices[[row]])
                p_values[row] = compute_few_groups_p_value(estimate[[row]], covariance)
        return p_values

    def split_for_prediction(self, design: Design) -> list[tuple[Bools, ParameterDraws]]:
        """Partition the rows of `design`: return each part's mask and the draws that predict it."""
        if not self.record.conventions.predicts_means:
            return [(np.ones(len(design), dtype=bool), self.draws)]
        in_fitted_group = (design.group >= 0) & self.model.spec.is_grouped
        parts = [
            (in_fitted_group, self.draws.use_shortest_intervals(at_maximum=False)),
            (~in_fitted_group, self.draws.use_shortest_intervals(at_maximum=True)),
        ]
        return [(mask, draws) for mask, draws in parts if mask.any()]

    def require_query_support(self) -> None:
        """Raise InputError if the stored fit supports nothing but prediction."""
        if message := self.record.conventions.query_error:
            raise InputError(message)
