"""The unconstrained coordinates in which a likelihood is maximised, and their map to parameters.

A point has two forms. Expanded, it is a (component, slot) array of standardised values: the
coefficients, then the random effects' sigmas and angle, then the log odds of membership. In
unconstrained coordinates no value is absent or repeated, and a step of length 1 moves the linear
predictor by 1 in root mean square, however the predictors are correlated. Sigma's sign has no
meaning, and a correlation is the cosine of an angle, so a sigma of 0 and a correlation of 1 are
interior points and not boundaries.
"""

from dataclasses import replace

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.likelihood.pointwise import compute_log_binomial_coefficients
from hibermimo.likelihood.quadrature import COARSE_GRID, FINE_GRID
from hibermimo.likelihood.units import aggregate_units
from hibermimo.model.linear_predictor import build_fixed_design
from hibermimo.model.nesting import Nesting
from hibermimo.model.parameters import Parameters, from_standardised, standardise_coefficients
from hibermimo.model.scaling import downweight_outlying_rows
from hibermimo.model.structure import Model
from hibermimo.study.models import MAX_SIGMA, Start

# The roles of slots and of unconstrained coordinates.
COEFFICIENT, SIGMA, ANGLE, MEMBERSHIP = ROLES = range(4)
_ZERO_SIGMA_TOLERANCE = 1e-6  # Newton's method ends below this if a sigma's maximum is at zero


class UnconstrainedParameterization:
    """The map between unconstrained points, their expanded form and a model's parameters.

    `basis` is (component and slot, coordinate), and `roles` has each coordinate's role.
    `pooled_basis` and `pooled_roles` are the same for one regression that all the components share.
    """

    def __init__(self, model: Model, design: Design) -> None:
        self.model, self.nesting = model, Nesting.from_checked_model(model)
        self.units = units = aggregate_units(self.nesting, design)
        log_binomial_constant = float(compute_log_binomial_coefficients(design).sum())
        self.log_likelihood_constant = log_binomial_constant + float(units.weight @ units.constant)
        # Fewer nodes for a double integral, where a search or a slice needs no more.
        self.coarse_grid = FINE_GRID if self.nesting.outer is None else COARSE_GRID
        self.unit_membership_design = design.m[
            units.first_row
        ]  # each unit's predictors of membership
        self.has_latent_labels = model.spec.components > 1 and bool((design.label < 0).any())
        self.column_count = column_count = units.x.shape[1]
        self.covariance_slots = slice(column_count, column_count + units.outer.shape[1] + 1)
        covariance_roles = (
            [SIGMA, ANGLE, SIGMA]
            if self.nesting.is_correlated
            else [SIGMA] * (1 + units.outer.shape[1])
        )
        self._slot_roles = np.array(
            [COEFFICIENT] * column_count + covariance_roles + [MEMBERSHIP] * units.m.shape[1]
        )
        self.shape = (model.spec.components, len(self._slot_roles))

        self._metric = np.eye(self.shape[1])
        regression = downweight_outlying_rows(build_fixed_design(model, design))
        membership = downweight_outlying_rows(model.m_scaling.standardise_columns(design.m))
        blocks = slice(column_count), slice(self.covariance_slots.stop, None)
        for block, columns in zip(blocks, (regression, membership), strict=True):
            self._metric[block, block] = columns.T * design.trials @ columns / design.trials.sum()
        # (component, slot): an index that shared values have in common; -1 for a constant zero.
        self.parameter_indices = model.layout.build_marginal_indices(self.nesting).indices
        self.basis, self.roles = self._build_whitened_basis(self.parameter_indices)
        # One regression for all the components, around which random starts are drawn.
        in_regression = (self.parameter_indices >= 0) & (self._slot_roles != MEMBERSHIP)
        pooled = np.where(in_regression, np.arange(self.shape[1]), -1)
        self.pooled_basis, self.pooled_roles = self._build_whitened_basis(pooled)

    def _build_whitened_basis(self, indices: Ints) -> tuple[Floats, Ints]:
        """Return the basis for the parameter `indices`, and each coordinate's role."""
        metric, blocks = np.kron(np.eye(len(indices)), self._metric), []
        for role in ROLES:
            role_indices = np.where(self._slot_roles == role, indices, -1).ravel()
            distinct = np.unique(role_indices[role_indices >= 0])
            block = (role_indices[:, None] == distinct).astype(float)
            if role in (COEFFICIENT, MEMBERSHIP):
                eigenvalues, eigenvectors = np.linalg.eigh(block.T @ metric @ block)
                # The rows of a fold may leave a column constant. Its coefficient stays at zero.
                is_spanned = eigenvalues > 1e-12 * eigenvalues.max(initial=0)
                block = block @ eigenvectors[:, is_spanned] / np.sqrt(eigenvalues[is_spanned])
            blocks.append(block)
        return np.hstack(blocks), np.repeat(ROLES, [block.shape[1] for block in blocks])

    def build_default_point(self, basis: Floats, roles: Ints) -> Floats:
        """Return a start: sigmas of 1, no correlation, and coefficients that cancel the offset."""
        expanded = np.zeros(self.shape)
        expanded[:, : len(self.model.terms)] -= self.model.mean_offset or 0
        point = np.linalg.lstsq(basis, expanded.ravel())[0]
        return np.asarray(point + (roles == SIGMA) + np.pi / 2 * (roles == ANGLE))

    def normalise_signs(self, point: Floats) -> tuple[Floats, Floats]:
        """Return the equivalent point with positive sigmas and angles in [0, pi].

        The second result is each coordinate's derivative in the original one: 1, or -1 if it was
        reflected.
        """
        sign = np.where((self.roles == SIGMA) & (point < 0), -1.0, 1.0)
        expanded, point = self.expand_points(point[None])[0], sign * point
        for coordinate in np.flatnonzero(self.roles == ANGLE):
            component = np.flatnonzero(self.basis[:, coordinate])[0] // self.shape[1]
            outer_sigma, _, inner_sigma = expanded[component, self.covariance_slots]
            is_reversed = np.signbit(outer_sigma) != np.signbit(inner_sigma)
            angle = point[coordinate] + np.pi * is_reversed
            point[coordinate] = np.arccos(np.cos(angle))
            sign[coordinate] = np.copysign(1, np.sin(angle))
        return point, sign

    @staticmethod
    def get_bounds(roles: Ints) -> Floats:
        """Return the upper bound on the absolute value of each coordinate with these `roles`."""
        return np.where(roles == SIGMA, MAX_SIGMA, np.inf)

    def expand_points(self, points: Floats) -> Floats:
        """Map (point, coordinate) to the expanded form, (point, component, slot)."""
        return (points @ self.basis.T).reshape(len(points), *self.shape)

    def to_unconstrained(self, expanded: Floats) -> Floats:
        """Map (point, component, slot) to unconstrained points, by least squares."""
        flattened = expanded.reshape(len(expanded), -1)
        return np.asarray(np.linalg.lstsq(self.basis, flattened.T)[0].T)

    def to_parameters(self, expanded: Floats) -> Parameters:
        """Convert expanded points to parameters in the data's units, without group effects."""
        sigma, correlation = self.nesting.from_polar(expanded[..., self.covariance_slots])
        return from_standardised(
            self.model,
            self.model.layout.from_design_columns(expanded[..., : self.column_count]),
            np.where(sigma < _ZERO_SIGMA_TOLERANCE, 0, sigma.clip(max=MAX_SIGMA)),
            log_odds=expanded[..., self.covariance_slots.stop :],
            m=self.unit_membership_design,
            correlation=correlation,
            unit_weight=self.units.weight,
        )

    def expand_parameters(self, parameters: Parameters) -> Floats:
        """Return the expanded form of each draw: the inverse of `to_parameters`."""
        model = self.model
        coefficients = model.layout.to_design_columns(standardise_coefficients(model, parameters))
        log_odds = parameters.alpha @ model.m_scaling.to_standard
        return np.dstack([coefficients, self.nesting.to_polar(parameters), log_odds])

    def expand_start(self, start: Start) -> Floats:
        """Return the expanded form of a user's `start`, with defaults for what it omits."""
        model, component_count = self.model, self.model.spec.components
        defaults = self.to_parameters(
            self.expand_points(self.build_default_point(self.basis, self.roles)[None])
        )
        beta = [[given.get(term, 0.0) for term in model.terms] for given in start.beta]
        weight = np.array(start.weight or np.ones(component_count))
        alpha = defaults.alpha.copy()
        alpha[..., 0] = np.log(weight / weight[0])
        given = replace(defaults, beta=np.array([beta]) if beta else defaults.beta, alpha=alpha)
        if start.sigma:
            given = replace(given, sigma=(defaults.sigma > 0) * np.array(start.sigma)[:, None])
        return self.expand_parameters(given)
