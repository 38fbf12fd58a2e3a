"""The pilot regression for stan/family.stan: any random terms, solved by conjugate gradients.

The effects are solved for together, so that crossed factors need no dense matrix.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import cg

from hibermimo.arrays import Floats, Ints
from hibermimo.engines.stan.normal_approximation import (
    CoefficientPrior,
    GaussianFactors,
    divide_or_zero,
    solve_normal_posterior,
)
from hibermimo.engines.stan.pilot import PilotRegression, PilotStep, WeightedOutcomes
from hibermimo.engines.stan.scale_posterior import ScaleLikelihood

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(5)


@dataclass(frozen=True)
class SparsePilotStep(PilotStep):
    """One component's approximate likelihood, in the form that stan/family.stan reads."""

    effects: GaussianFactors  # of each effect's values, with the coefficients at zero
    coupling: Floats  # (value, coefficient): minus the derivative of their scores
    # The coefficients' score at zero and information matrix, with the effects integrated out.
    coefficient_score: Floats
    coefficient_information: Floats


class SparsePilotRegression(PilotRegression[SparsePilotStep]):
    """One component's rows, with a sparse `effect_design` of shape (row, value).

    The values of effect e are the columns from `values_before[e]` up to `values_before[e + 1]`.
    """

    def __init__(
        self,
        design: Floats,
        outcomes: WeightedOutcomes,
        prior: CoefficientPrior,
        offset: Floats,
        effect_design: sparse.csr_array,
        values_before: Ints,
    ) -> None:
        super().__init__(design, outcomes, prior)
        self._offset, self._values_before = offset, values_before
        # SciPy may sort a matrix's entries in place, and Stan needs the caller's in their order.
        self._effect_design = effect_design.copy()
        self._eta_variance = np.zeros(len(design))
        # The standardised effects' means are the last column minus the others times beta.
        self._response = np.zeros((effect_design.shape[1], design.shape[1] + 1))

    def run_newton_step(self, sigma: Floats, interaction_scale: float) -> SparsePilotStep:
        design, prior, response = self._design, self._prior, self._response
        row_score, row_information = self._compute_expected_derivatives()
        weighted = self._build_weighted_design(row_score, row_information, self._eta - self._offset)
        effect_sd = np.repeat(sigma, np.diff(self._values_before))
        scaled_design = self._effect_design @ sparse.diags_array(effect_sd)
        precision = scaled_design.T @ sparse.diags_array(row_information) @ scaled_design
        precision = precision + sparse.eye_array(len(effect_sd))
        cross_products = scaled_design.T @ weighted
        self._update_response(precision, cross_products)

        reduced = design.T @ weighted - cross_products[:, :-1].T @ response
        score, information = reduced[:, -1], (reduced[:, :-1] + reduced[:, :-1].T) / 2
        prior_sd = np.sqrt(prior.compute_variance(interaction_scale))
        shift, covariance = solve_normal_posterior(prior.mean, prior_sd, score, information)
        coefficients = prior.mean + shift
        standardised = response[:, -1] - response[:, :-1] @ coefficients
        proposed_eta = self._offset + design @ coefficients + scaled_design @ standardised

        # One step of elimination approximates each precision with the other values integrated out.
        diagonal = precision.diagonal()
        marginal_precision = (2 * diagonal - precision.power(2) @ (1 / diagonal)).clip(1)
        self._eta_variance = scaled_design.power(2) @ (1 / diagonal)
        inverse_sd = divide_or_zero(np.ones_like(effect_sd), effect_sd)
        effect_score = standardised * marginal_precision * inverse_sd
        effect_information = (marginal_precision - 1) * inverse_sd**2
        by_effect = [
            (GaussianFactors(effect_score[a:b], effect_information[a:b]), np.zeros(b - a))
            for a, b in pairwise(self._values_before)
        ]
        by_coefficient = GaussianFactors.from_posterior(shift, np.diag(covariance), prior_sd**2)
        score_at_zero = response[:, -1] * marginal_precision * inverse_sd
        return SparsePilotStep(
            scale_likelihood=ScaleLikelihood.from_factors(
                by_effect, by_coefficient, prior.fixed_variance, prior.learned_variance
            ),
            max_change=self._update_eta(proposed_eta),
            effects=GaussianFactors(score_at_zero, effect_information),
            coupling=response[:, :-1] * (marginal_precision * inverse_sd)[:, None],
            coefficient_score=score,
            coefficient_information=information,
        )

    def _compute_expected_derivatives(self) -> tuple[Floats, Floats]:
        """Return the rows' score and information, averaged over their linear predictors' errors.

        At the joint mode alone, small groups would seem to differ far less than they do.
        """
        eta_sd = np.sqrt(self._eta_variance)
        at_nodes = [self._outcomes.compute_derivatives(self._eta + z * eta_sd) for z in _NODES]
        score, information = np.tensordot(_NODE_WEIGHTS / _NODE_WEIGHTS.sum(), at_nodes, 1)
        return score, information

    def _update_response(self, precision: sparse.csr_array, cross_products: Floats) -> None:
        """Solve `precision` @ response = `cross_products` in place, from the last solution."""
        if not len(cross_products):
            return
        preconditioner = sparse.diags_array(1 / precision.diagonal())
        for column, right_side in enumerate(cross_products.T):
            start = self._response[:, column]
            self._response[:, column] = cg(
                precision, right_side, start, rtol=1e-4, M=preconditioner
            )[0]
