"""Monte Carlo EM (Karras et al. 2022, Algorithm 2): one run, iteration by iteration.

With a fixed number of iterations it is the paper's. Under the stopping rule each M-step is also
parameter-expanded (Liu, Rubin and Wu 1998): the drawn effects get a separate mean and coefficient,
which are then absorbed into beta and sigma. EM then reaches the same maximum faster.
"""

from collections.abc import Callable, Iterable

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.engines.mcem.gibbs import EffectSample, draw_sweep_noise, run_gibbs_sweeps
from hibermimo.engines.mcem.m_step import (
    MIN_SIGMA,
    apply_newton_step,
    compute_sample_derivatives,
    project_information,
    update_sigmas,
)
from hibermimo.likelihood.parameterization import (
    COEFFICIENT,
    MEMBERSHIP,
    UnconstrainedParameterization,
)
from hibermimo.study.models import MAX_SIGMA, Optimiser

DEFAULT_SAMPLE_SIZES = (20, 400)
_MIN_MEMBERSHIP_PROBABILITY = 1e-6  # so that a component that no draw chose can recover
_FIRST_BURN_IN = 20
_MAX_NEWTON_STEPS = 20
_NEWTON_STEP_TOLERANCE = 0.05  # convergence is quadratic, so this leaves an error near 0.001


def build_sample_schedule(settings: Optimiser) -> Ints:
    """Return each iteration's Monte Carlo sample size, which grows geometrically."""
    sizes = np.geomspace(*(settings.samples or DEFAULT_SAMPLE_SIZES), settings.iterations or 0)
    return np.rint(sizes).astype(np.int64)


class MonteCarloEmRun:
    """One run of Monte Carlo EM.

    `path` holds the start, then each iteration's estimate, in expanded form. `sample_sizes` holds
    the number of Gibbs sweeps that each of them used.
    """

    def __init__(
        self,
        parameterization: UnconstrainedParameterization,
        start: Floats,
        rng: np.random.Generator,
    ) -> None:
        self._units = units = parameterization.units
        self._spec = parameterization.model.spec
        self._sigma_slot = sigma_slot = parameterization.column_count  # it follows the coefficients
        # Random numbers are a fifth of the work, and this is NumPy's fastest generator.
        self._rng = np.random.Generator(np.random.SFC64(rng.integers(2**63)))
        self.path, self.sample_sizes = [start.copy()], [0]
        self.path[0][:, sigma_slot] = np.abs(start[:, sigma_slot]).clip(MIN_SIGMA, MAX_SIGMA)
        # The state of each group's Gibbs chain.
        self._group_component = units.label[units.pattern[units.distinct]].clip(0)
        self._group_effect = np.zeros(len(units.distinct))

        self._membership_design = units.m[units.distinct]
        self._group_level_design = _build_group_level_design(parameterization)
        self._uses_expansion = not self._spec.optimiser.iterations
        roles = parameterization.roles
        basis = parameterization.basis.reshape(*parameterization.shape, -1)
        in_regression = roles != MEMBERSHIP if self._uses_expansion else roles == COEFFICIENT
        in_membership = roles == MEMBERSHIP
        self._regression_basis = np.ascontiguousarray(basis[:, : sigma_slot + 1, in_regression])
        self._membership_basis = np.ascontiguousarray(basis[:, sigma_slot + 1 :, in_membership])

    def run_iterations(self, sample_sizes: Iterable[int]) -> None:
        """Run one EM iteration for each of `sample_sizes`, and append its estimate to `path`."""
        for sample_size in sample_sizes:
            expanded = self.path[-1].copy()
            self._run_m_step(expanded, *self._run_e_step(expanded, sample_size))
            self.path.append(expanded)
            self.sample_sizes.append(int(sample_size))

    def _run_e_step(self, expanded: Floats, sample_size: int) -> tuple[EffectSample, Floats]:
        """Draw `sample_size` Gibbs sweeps. Return them, and the sums of the effects' powers."""
        shape = (len(self._group_effect), len(expanded))
        sample = EffectSample(np.empty(shape, np.int64), *np.empty((2, *shape, sample_size)))
        is_adapted = self._spec.optimiser.proposal != "prior"
        # The chains continue from the last iteration, whose parameters were nearly the same.
        burn_in = 2 + sample_size // 20 if len(self.path) > 1 else _FIRST_BURN_IN
        noise = draw_sweep_noise(shape[0], burn_in + sample_size, is_adapted, self._rng)
        state = self._group_component, self._group_effect
        return sample, run_gibbs_sweeps(self._units, expanded, is_adapted, *state, noise, sample)

    def _run_m_step(self, expanded: Floats, sample: EffectSample, power_sums: Floats) -> None:
        """Update `expanded` in place: weights and sigmas by Eq. 16, and coefficients by Newton."""
        counts, effect_sums, slot = power_sums[0], power_sums[1], self._sigma_slot
        beta, sigma, log_odds = expanded[:, :slot], expanded[:, slot], expanded[:, slot + 1 :]
        probabilities = counts / sample.effects.shape[2] + _MIN_MEMBERSHIP_PROBABILITY
        self._update_weights(log_odds, probabilities)
        effect_coefficient = self._update_coefficients(beta, sample)
        draw_counts, _, sums_of_squares = np.einsum("pgc->pc", power_sums)
        if self._uses_expansion:
            # Regress the effects on the group-level columns, and move the fitted part into beta.
            design = self._group_level_design
            cross_products = design.mT @ effect_sums.T[..., None]
            gram = (design.mT * counts.T[:, None]) @ design + 1e-6 * np.eye(slot)
            shift = np.linalg.solve(gram, cross_products)
            sums_of_squares = (sums_of_squares - (shift * cross_products).sum(axis=(1, 2))).clip(0)
            beta += effect_coefficient[:, None] * shift[..., 0]
            component = self._group_component
            fitted = (design @ shift)[component, np.arange(len(counts)), 0]
            self._group_effect = effect_coefficient[component] * (self._group_effect - fitted)
        is_shared = "sigma" in self._spec.shared
        update_sigmas(sigma, effect_coefficient, draw_counts, sums_of_squares, is_shared)

    def _update_coefficients(self, beta: Floats, sample: EffectSample) -> Floats:
        """Update `beta` in place. Return the effects' coefficient, which is 1 without expansion."""
        coefficients = np.ones((len(beta), self._sigma_slot + 1))
        coefficients[:, :-1] = beta

        def compute_derivatives() -> tuple[Floats, Floats]:
            score, information = compute_sample_derivatives(self._units, coefficients, sample)
            return score, project_information(self._regression_basis, information)

        _run_newton_raphson(coefficients, self._regression_basis, compute_derivatives)
        beta[:] = coefficients[:, :-1]
        return coefficients[:, -1]

    def _update_weights(self, log_odds: Floats, probabilities: Floats) -> None:
        """Fit `log_odds` in place to the sampled membership `probabilities`, (group, component)."""
        if log_odds.shape[1] == 1:
            sizes = probabilities.sum(axis=0)
            log_odds[:, 0] = np.log(sizes / sizes[0])
            return
        design = self._membership_design
        by_group = design @ self._membership_basis  # (component, group, coordinate)

        def compute_derivatives() -> tuple[Floats, Floats]:
            """Return the gradient and information of the multinomial logit, at `log_odds`."""
            linear = log_odds @ design.T
            weight = np.exp(linear - linear.max(axis=0))
            weight /= weight.sum(axis=0)
            centred = by_group - (weight[..., None] * by_group).sum(axis=0)
            information = ((weight[..., None] * centred).mT @ centred).sum(axis=0)
            return (probabilities.T - weight * probabilities.sum(axis=1)) @ design, information

        _run_newton_raphson(log_odds, self._membership_basis, compute_derivatives)


def _build_group_level_design(parameterization: UnconstrainedParameterization) -> Floats:
    """Return (component, group, column): the columns that can absorb the effects' mean.

    A column is zeroed unless it is constant within every group and its coefficient is unshared.
    """
    units = parameterization.units
    starts = units.row_starts[:-1]
    is_constant = np.maximum.reduceat(units.x, starts) == np.minimum.reduceat(units.x, starts)
    indices = parameterization.parameter_indices[:, : parameterization.column_count]
    is_unshared = (indices >= 0) & ((indices[:, None] == indices).sum(axis=1) == 1)
    by_group = units.x[starts][units.pattern[units.distinct]]
    return np.asarray(by_group * (is_unshared & is_constant.all(axis=0))[:, None])


def _run_newton_raphson(
    values: Floats, basis: Floats, compute_derivatives: Callable[[], tuple[Floats, Floats]]
) -> None:
    """Maximise over `values` in place, within the span of `basis`.

    `compute_derivatives` returns the score of `values`, and the information along the basis.
    """
    for _ in range(_MAX_NEWTON_STEPS if basis.shape[2] else 0):
        if apply_newton_step(values, basis, *compute_derivatives()) < _NEWTON_STEP_TOLERANCE:
            break
