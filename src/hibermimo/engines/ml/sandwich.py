"""The variance of the scores between sampling units, for design-based errors (Binder 1983)."""

from dataclasses import dataclass
from typing import Self

from hibermimo.arrays import Floats
from hibermimo.data.design import Design
from hibermimo.intervals import compute_critical_value
from hibermimo.likelihood.density import LogDensity
from hibermimo.model.sampling_units import SamplingUnits


@dataclass(frozen=True)
class ScoreVariance:
    """The middle factor of the sandwich estimator."""

    deviations: Floats  # the centred scores, by (sampling unit, free coordinate)
    degrees_of_freedom: int

    @classmethod
    def from_design(cls, density: LogDensity, design: Design, point: Floats) -> Self:
        """Estimate it at `point`, with units sampled with replacement within each stratum."""
        units = SamplingUnits.from_design(density.parameterization.model, design)
        deviations = units.compute_deviations(sum_scores(density, units, point))
        return cls(deviations, units.degrees_of_freedom)

    @property
    def matrix(self) -> Floats:
        """The covariance of the total score, in free coordinates."""
        return self.deviations.T @ self.deviations

    @property
    def sampling_unit_count(self) -> int:
        return len(self.deviations)

    @property
    def critical_value(self) -> float:
        """The half-width of a confidence interval in standard errors, from Student's t."""
        return float(compute_critical_value(self.degrees_of_freedom))


def sum_scores(density: LogDensity, units: SamplingUnits, point: Floats) -> Floats:
    """Return the sampling units' total scores at `point`, by (unit, free coordinate)."""
    units = units.take_rows(density.parameterization.units.first_row)
    return units.sum_rows(density.compute_unit_scores(point))
