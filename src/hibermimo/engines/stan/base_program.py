"""The Python side of a Stan program: its data, and the conversion of its draws to parameters."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.engines.ml.search import Maximum
from hibermimo.engines.stan.posterior_mode import find_posterior_mode
from hibermimo.likelihood.group_effects import condition_on_rows
from hibermimo.model.parameters import Parameters, from_standardised
from hibermimo.model.prior_stan_data import StanValues
from hibermimo.model.structure import Model

# Each Stan variable's draws by (draw, element), with the elements in column-major order.
type StanDraws = Mapping[str, Floats]


class StanProgram(ABC):
    """One of the programs in stan/, bound to a model and its rows."""

    source: ClassVar[Path]
    outputs: ClassVar[tuple[str, ...]]  # the Stan variables that `extract_parameters` reads

    def __init__(self, model: Model, design: Design, rng: np.random.Generator) -> None:
        """With membership per group, `rng` draws the starts of a search for the highest mode."""
        self.model, self.design = model, design
        self._mode = find_posterior_mode(model, design, rng) if model.spec.per_group else None

    @staticmethod
    @abstractmethod
    def supports_model(model: Model) -> bool:
        """Return whether this program can fit `model`."""

    @property
    @abstractmethod
    def dimension(self) -> int:
        """The approximate number of sampled parameters, for the choice of the sampler's metric."""

    @property
    def mode(self) -> Maximum | None:
        """The mode near which the chains start, if there was a search for one."""
        return self._mode.maximum if self._mode else None

    def build_data(self) -> StanValues:
        """Return the values of the program's data block."""
        model = self.model
        return {
            "component_count": model.spec.components,
            "membership_count": len(model.membership_terms) - 1,
            "link": model.link.code,
            **model.priors.stan_data.common,
            **self._build_specific_data(),
        }

    def extract_parameters(self, draws: StanDraws, rng: np.random.Generator) -> Parameters:
        """Convert `draws` to the data's units, and draw what the program integrated out."""
        parameters = self._convert_draws(draws, rng)
        if self.model.spec.per_group:
            return condition_on_rows(self.model, parameters, self.design, rng)
        return parameters

    @abstractmethod
    def _build_specific_data(self) -> StanValues:
        """Return the data that not all programs declare."""

    @abstractmethod
    def _convert_draws(self, draws: StanDraws, rng: np.random.Generator) -> Parameters:
        """Return the parameters, without the groups' effects if membership is per group."""

    def _build_label_indicator(self, labels: Ints) -> Floats:
        """Return (unit, component): 1 for a unit's known component, and else 0."""
        return np.asarray(1.0 * (labels[:, None] == np.arange(self.model.spec.components)))

    def _build_selection_matrices(self) -> Floats:
        """Return (component, design column, distinct coefficient): 1 where they correspond."""
        coefficients = self.model.layout.coefficient_indices
        return np.asarray(1.0 * (coefficients.indices[..., None] == np.arange(coefficients.count)))

    def _reshape_by_component(self, values: Floats) -> Floats:
        """Reshape a Stan variable of shape (component, element) to (draw, component, element)."""
        return values.reshape(len(values), -1, self.model.spec.components).swapaxes(1, 2)

    def _get_sigmas(self, draws: StanDraws) -> Floats:
        """Return (draw, component, effect), from the distinct sigmas followed by a zero."""
        return draws["sigma"][:, self.model.layout.sigma_indices.padded_indices]

    def _build_parameters(
        self,
        draws: StanDraws,
        coefficients: Floats,
        effects: Sequence[Floats] | None,
        correlation: Floats | None = None,
    ) -> Parameters:
        """Complete these standardised values with the sigmas, weights and scales in `draws`."""
        return from_standardised(
            self.model,
            coefficients,
            self._get_sigmas(draws),
            effects,
            self._reshape_by_component(draws["log_odds"]),
            self._mode.parameterization.unit_membership_design if self._mode else self.design.m,
            np.exp(draws["log_shape"]),
            draws["prior_scale"],
            correlation,
        )
