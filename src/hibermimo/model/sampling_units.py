"""The variance of a total between sampling units. Every design-based error comes from here."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.model.nesting import Nesting
from hibermimo.model.structure import Model
from hibermimo.study.latent_classes import PERSON


@dataclass(frozen=True)
class SamplingUnits:
    """Units that were sampled with replacement within strata.

    Only the units that have rows are indexed. The others, outside the domain of the rows, have
    totals of zero and count in `stratum_sizes`.
    """

    row_units: Ints  # each row's unit, from 0
    strata: Ints  # each unit's stratum, from 0
    stratum_sizes: Ints  # the number of units that were sampled in each stratum

    @classmethod
    def from_codes(
        cls, unit_codes: Ints, stratum_codes: Ints, stratum_sizes: Sequence[int] = ()
    ) -> Self:
        """Index the distinct codes of the rows. A unit's rows must share their stratum.

        `stratum_codes` index `stratum_sizes`, and are all -1 without strata. If no sizes are given,
        every sampled unit has rows.
        """
        _, first_rows, row_units = np.unique(unit_codes, return_index=True, return_inverse=True)
        present, strata = np.unique(stratum_codes[first_rows], return_inverse=True)
        sizes = np.bincount(strata)
        if len(stratum_sizes):
            sizes = np.maximum(sizes, np.array(stratum_sizes)[present])
        return cls(row_units, strata, sizes)

    @classmethod
    def from_design(cls, model: Model, design: Design) -> Self:
        """Return the clusters, else the top factor's levels, else wide data's people, else rows."""
        encoder = model.encoder
        if "clusters" in encoder.survey:
            codes = design.cluster
        elif encoder.is_wide and not model.spec.is_grouped:
            # People who share a counted row differ only in their group.
            codes = design.group if encoder.group_column == PERSON else design.row
        else:
            codes = Nesting.from_checked_model(model).get_unit_codes(design)
        return cls.from_codes(codes, design.stratum, encoder.stratum_sizes)

    def __len__(self) -> int:
        return len(self.strata)

    def take_rows(self, rows: Ints) -> Self:
        """Return the same units with the row indices `rows`, which may repeat."""
        return replace(self, row_units=self.row_units[rows])

    @property
    def degrees_of_freedom(self) -> int:
        """The units that have rows minus their strata, and at least 1."""
        return int(
            _count_degrees_of_freedom(np.array(len(self)), np.array(len(self.stratum_sizes)))
        )

    def count_domain_degrees_of_freedom(self, domains: Ints, units: Ints, count: int) -> Ints:
        """Return the degrees of freedom of `count` domains, from their distinct (domain, unit).

        A domain within one unit has no variance of its own, and gets those of the whole design.
        """
        unit_counts = np.bincount(domains, minlength=count)
        stratum_count = len(self.stratum_sizes)
        domain_strata = np.unique(domains * stratum_count + self.strata[units]) // stratum_count
        degrees = _count_degrees_of_freedom(unit_counts, np.bincount(domain_strata, None, count))
        return np.where(unit_counts > 1, degrees, self.degrees_of_freedom)

    def sum_rows(self, values: Floats) -> Floats:
        """Return the totals by (unit, column) of `values` by (row, column)."""
        return np.asarray(_build_indicator(self.row_units, len(self)).T @ values)

    def compute_deviations(self, totals: Floats) -> Floats:
        """Centre and scale `totals` by (unit, column), so that their cross product is the variance.

        That is the covariance of the columns' sums over the sample.
        """
        scaled = self._scales @ totals
        return np.asarray(scaled - self._stratum_indicator @ (self._centring @ scaled))

    def project_deviations(
        self, weights: Floats | sparse.csr_array, totals: sparse.csr_array
    ) -> Floats:
        """Return `weights @ compute_deviations(totals)` for sparse `totals`, which stay sparse."""
        scaled = self._scales @ totals
        product = weights @ scaled - (weights @ self._stratum_indicator) @ (self._centring @ scaled)
        return np.asarray(product.toarray() if sparse.issparse(product) else product)

    def compute_covariance(self, influence: Floats) -> Floats:
        """Return the covariance of the column sums of `influence`, which is by (row, column)."""
        deviations = self.compute_deviations(self.sum_rows(influence))
        return deviations.T @ deviations

    @cached_property
    def _stratum_indicator(self) -> sparse.csr_array:
        return _build_indicator(self.strata, len(self.stratum_sizes))

    @cached_property
    def _scales(self) -> sparse.dia_array:
        """The square root of n / (n - 1) for each unit of a stratum of n."""
        sizes = self.stratum_sizes[self.strata]
        return sparse.diags_array(np.sqrt(sizes / (sizes - 1).clip(1)))

    @cached_property
    def _centring(self) -> sparse.csr_array:
        """By (stratum, unit): the share of each total that is subtracted from its stratum's.

        Subtracting 1 - sqrt(1 - m / n) of the mean of the m units that have rows gives the same
        sum of squares as centring all n.
        """
        counts = np.bincount(self.strata)
        shares = (1 - np.sqrt(1 - counts / self.stratum_sizes)) / counts
        return sparse.csr_array(sparse.diags_array(shares) @ self._stratum_indicator.T)


def list_sampling_unit_columns(model: Model) -> list[str]:
    """Return the columns that identify the units of `SamplingUnits.from_design`; none for rows."""
    encoder = model.encoder
    if "clusters" in encoder.survey:
        return [encoder.survey["clusters"]]
    if not model.spec.is_grouped:
        return [PERSON] if encoder.is_wide else []
    return Nesting.from_checked_model(model).unit_columns


def _count_degrees_of_freedom(unit_counts: Ints, stratum_counts: Ints) -> Ints:
    """Return the units minus the strata, as R's survey package does, and at least 1.

    If no two units share a stratum, each varies against empty ones, and the count is units - 1.
    """
    return np.where(
        unit_counts > stratum_counts, unit_counts - stratum_counts, unit_counts - 1
    ).clip(1)


def _build_indicator(codes: Ints, count: int) -> sparse.csr_array:
    """Return the matrix by (index, code) that is 1 at each of `codes`."""
    entries = (np.ones(len(codes)), codes, np.arange(len(codes) + 1))
    return sparse.csr_array(entries, shape=(len(codes), count))
