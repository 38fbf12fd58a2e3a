"""An estimated quantity, with the draws from which its interval and its test come."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.fitting.draws import ParameterDraws
from hibermimo.fitting.inference import Inference
from hibermimo.intervals import compute_widening
from hibermimo.model.parameters import Parameters

type _Index = int | slice | list[int] | Ints


@dataclass(frozen=True)
class Estimate:
    """An array of quantities. Indexing and subtraction apply to the value and to every draw."""

    value: Floats  # the posterior mean, or the value at the maximum of the likelihood
    draws: Floats  # the axes of `value`, and then the draw
    inference: Inference
    # Under a sampling design, Student's t widens `draws`. These are the draws without it.
    unscaled_draws: Floats
    degrees_of_freedom: Floats  # of each quantity; infinite without a sampling design

    @classmethod
    def from_draws(cls, value: Floats, draws: Floats, inference: Inference) -> Self:
        """Return quantities that vary through the parameters alone."""
        degrees, unscaled_draws = inference.degrees_of_freedom, draws
        if np.isfinite(degrees):
            unscaled_draws = value[..., None] + (draws - value[..., None]) / compute_widening(
                degrees
            )
        return cls(value, draws, inference, unscaled_draws, np.full(value.shape, degrees))

    @classmethod
    def from_function(cls, draws: ParameterDraws, function: Callable[[Parameters], Floats]) -> Self:
        """Estimate a function of the parameters, whose result has the draw as its last axis."""
        point_values, draw_values = draws.evaluate_quantity(function)
        return cls.from_draws(draws.point.compute_mean(point_values), draw_values, draws.inference)

    def __getitem__(self, index: _Index | tuple[_Index, ...]) -> Self:
        return type(self)(
            np.asarray(self.value[index]),
            self.draws[index],
            self.inference,
            self.unscaled_draws[index],
            np.asarray(self.degrees_of_freedom[index]),
        )

    def __sub__(self, other: Self) -> Self:
        return type(self)(
            self.value - other.value,
            self.draws - other.draws,
            self.inference,
            self.unscaled_draws - other.unscaled_draws,
            np.minimum(self.degrees_of_freedom, other.degrees_of_freedom),
        )

    def reshape_quantities(self, *shape: int) -> Self:
        """Return the quantities in `shape`, in C order."""
        draw_shape = (*shape, self.draws.shape[-1])
        return type(self)(
            self.value.reshape(shape),
            self.draws.reshape(draw_shape),
            self.inference,
            self.unscaled_draws.reshape(draw_shape),
            self.degrees_of_freedom.reshape(shape),
        )

    def flatten_quantities(self) -> Self:
        """Return the quantities along one axis, in C order."""
        return self.reshape_quantities(self.value.size)

    @property
    def reported_draws(self) -> Floats:
        """The draws, or NaN if the likelihood is flat and they do not measure uncertainty."""
        return self.inference.mask_draws(self.draws)

    @property
    def sd(self) -> Floats:
        """The posterior sd or the standard error, or NaN if the likelihood is flat."""
        return np.asarray(self.inference.mask_draws(self.unscaled_draws).std(axis=-1, ddof=1))

    def summarise_interval(self) -> dict[str, Floats]:
        """Return the columns `estimate`, `lower` and `upper`, with a row for each quantity."""
        flat = self.flatten_quantities()
        lower, upper = self.inference.compute_interval(flat.value, flat.draws)
        return {"estimate": flat.value, "lower": lower, "upper": upper}

    def test_against_zero(self) -> dict[str, Floats]:
        """Return the column `p_value` or `probability_positive`, with a row for each quantity."""
        flat = self.flatten_quantities()
        return self.inference.test_against_zero(flat.value, flat.draws, flat.degrees_of_freedom)
