"""A fit's point estimate and draws.

Only this module distinguishes a posterior sample from an approximation about a maximum.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.data.design import Design
from hibermimo.fitting.inference import (
    Inference,
    LikelihoodInference,
    PosteriorInference,
    ShortestIntervalInference,
)
from hibermimo.likelihood.group_effects import condition_on_rows, expand_to_nodes, get_node_weights
from hibermimo.likelihood.mixture import compute_log_sum_exp
from hibermimo.model.parameters import Parameters
from hibermimo.model.structure import Model

# Equal to the minimum ESS of a converged fit: a mean's Monte Carlo error is then 5% of its sd.
MIN_DRAW_COUNT = 400


def select_even_indices(length: int, max_count: int) -> Ints:
    """Return the midpoints of at most `max_count` equal parts of `range(length)`."""
    count = min(length, max_count)
    return (2 * np.arange(count) + 1) * length // (2 * count)


@dataclass(frozen=True, eq=False)
class PointEstimate:
    """Parameter values over which a quantity's weighted mean is its point estimate.

    For a posterior these are the draws. For a likelihood fit they are the maximum, with a copy for
    each quadrature node of the group effects' distribution given the rows.
    """

    parameters: Parameters
    weights: Floats

    @classmethod
    def from_sample(cls, sample: Parameters) -> Self:
        """Return the estimate that gives every draw the same weight."""
        return cls(sample, np.full(len(sample), 1 / len(sample)))

    @classmethod
    def from_nodes(cls, model: Model, nodes: Parameters) -> Self:
        """Return the estimate for a maximum, or for its copies at the quadrature nodes."""
        return cls(nodes, get_node_weights(model).ravel() if len(nodes) > 1 else np.ones(1))

    def __len__(self) -> int:
        return len(self.weights)

    def compute_mean(self, values: Floats) -> Floats:
        """Return the weighted mean over the last axis, which follows `parameters`."""
        return np.asarray(values @ self.weights)

    def compute_log_mean(self, log_values: Floats) -> Floats:
        """Return the logarithm of the weighted mean of exp(`log_values`) over the last axis."""
        return compute_log_sum_exp(log_values + np.log(self.weights), axis=-1)


class _Lazy[T]:
    """A value that is computed on first use. It can be pickled if `compute` can."""

    def __init__(self, compute: Callable[[], T]) -> None:
        self._compute = compute

    @cached_property
    def value(self) -> T:
        return self._compute()


def _get_value[T](source: T | _Lazy[T]) -> T:
    """Return `source`, or its value if it is lazy."""
    return source.value if isinstance(source, _Lazy) else source


@dataclass(frozen=True, eq=False, repr=False)
class ParameterDraws:
    """The parameter values at which a quantity is evaluated.

    Its estimate is an average over `point`. Its interval and tests come from its values at
    `sample`, through `inference`.
    """

    model: Model
    inference: Inference
    identified: bool
    draw_count: int  # the length of `sample`, which is known without drawing it
    maximum: Parameters | None  # of the likelihood, as one draw with the effects' conditional means
    _sample: Parameters | _Lazy[Parameters]
    _point: PointEstimate | _Lazy[PointEstimate] | None  # None for the mean over `sample`

    @classmethod
    def from_posterior(cls, model: Model, sample: Parameters, identified: bool = True) -> Self:
        """Return draws whose point estimate is the mean over `sample`."""
        return cls(model, PosteriorInference(), identified, len(sample), None, sample, None)

    @classmethod
    def from_maximum(
        cls,
        model: Model,
        sample: Parameters,
        maximum: Parameters,
        nodes: Parameters | None = None,
        inference: LikelihoodInference | None = None,
    ) -> Self:
        """Return draws about `maximum`, whose copies at the quadrature nodes are `nodes`."""
        point = PointEstimate.from_nodes(model, maximum if nodes is None else nodes)
        inference = inference or LikelihoodInference()
        return cls(model, inference, inference.identified, len(sample), maximum, sample, point)

    @classmethod
    def from_population_sample(
        cls,
        model: Model,
        population_sample: Parameters,
        maximum: Parameters,
        design: Design,
        seed: int,
        inference: LikelihoodInference,
        shrinkage_sample: Parameters | None = None,
    ) -> Self:
        """Return draws about `maximum` whose group effects are drawn on first use.

        Drawing the effects of every level costs more than the fit itself. They are drawn given
        `shrinkage_sample`, which differs from `population_sample` in its sigmas, if there is one.
        """
        return replace(
            cls.from_maximum(model, population_sample, maximum, inference=inference),
            _sample=_Lazy(
                partial(
                    _draw_group_effects, model, population_sample, shrinkage_sample, design, seed
                )
            ),
            _point=_Lazy(partial(_build_node_estimate, model, maximum, design)),
        )

    @classmethod
    def from_netcdf_groups(
        cls, model: Model, groups: Mapping[str, Parameters], identified: bool, design_df: int | None
    ) -> Self:
        """Invert `netcdf_groups`."""
        if "posterior" in groups:
            return cls.from_posterior(model, groups["posterior"], identified)
        sample, maximum = groups["normal_approximation"], groups["maximum"]
        inference = LikelihoodInference(identified, design_df)
        return cls.from_maximum(model, sample, maximum, groups.get("nodes"), inference)

    @property
    def netcdf_groups(self) -> dict[str, Parameters]:
        """The parameters of each group of posterior.nc. The first is `sample`."""
        if self.maximum is None:
            return {"posterior": self.sample}
        nodes = {"nodes": self.point.parameters} if len(self.point) > 1 else {}
        return {"normal_approximation": self.sample, "maximum": self.maximum, **nodes}

    @property
    def sample(self) -> Parameters:
        """The draws: from the posterior, or about the maximum."""
        return _get_value(self._sample)

    @cached_property
    def point(self) -> PointEstimate:
        """What a quantity's point estimate is averaged over."""
        if self._point is None:
            return PointEstimate.from_sample(self.sample)
        return _get_value(self._point)

    @property
    def group_nodes(self) -> Parameters | None:
        """The parameters at each quadrature node of the fitted groups' effects and classes.

        None if the model has no groups, or if `point` averages over `sample` instead.
        """
        has_nodes = self.model.spec.is_grouped and self.maximum is not None
        return self.point.parameters if has_nodes else None

    @property
    def evaluation_count(self) -> int:
        """The number of parameter values at which `evaluate_quantity` calls its function."""
        return self.draw_count + (0 if self._point is None else len(self.point))

    @property
    def components(self) -> list[str]:
        """An empty name for the whole model, then the components that may be interpreted."""
        is_interpretable = self.identified and self.model.spec.components > 1
        return ["", *self.model.components * is_interpretable]

    def thin_sample(self, max_count: int) -> Self:
        """Keep at most `max_count` evenly spaced draws. A maximum is unchanged."""
        if max_count >= self.draw_count:
            return self
        indices = select_even_indices(self.draw_count, max_count)
        sample = _Lazy(partial(_select_draws, self._sample, indices))
        return replace(self, draw_count=len(indices), _sample=sample)

    def repeat_maximum(self, count: int) -> Parameters:
        """Return `count` copies of the maximum, which every fit with a sampling design has."""
        assert self.maximum is not None, "only likelihood methods take a sampling design"
        return self.maximum.take_draws(np.zeros(count, dtype=np.int64))

    def drop_group_nodes(self) -> Self:
        """Keep one copy of a maximum, since the copies differ only in fitted groups' effects."""
        if self._point is None:
            return self
        first_node = self.point.parameters.take_draws(slice(1))
        return replace(self, _point=PointEstimate.from_sample(first_node))

    def use_shortest_intervals(self, at_maximum: bool) -> Self:
        """Return draws with shortest intervals about their mean.

        With `at_maximum`, the estimate is the value at the maximum instead, if there is one.
        """
        point = None
        if at_maximum and self.maximum is not None:
            point = PointEstimate.from_sample(self.maximum)
        return replace(self, inference=ShortestIntervalInference(), _point=point)

    def evaluate_quantity(self, function: Callable[[Parameters], Floats]) -> tuple[Floats, Floats]:
        """Return the values of `function` at `point` and at `sample`, with the draws last.

        For a posterior, `function` is called once and both are the same array.
        """
        if self._point is None:
            draw_values = function(self.sample)
            return draw_values, draw_values
        return function(self.point.parameters), function(self.sample)

    def summarise_quantity(self, function: Callable[[Parameters], Floats]) -> dict[str, Floats]:
        """Return the flattened `estimate`, `lower` and `upper` of the values of `function`."""
        point_values, draw_values = self.evaluate_quantity(function)
        estimate = self.point.compute_mean(point_values)
        lower, upper = self.inference.compute_interval(estimate, draw_values)
        return {"estimate": estimate.ravel(), "lower": lower.ravel(), "upper": upper.ravel()}


def _draw_group_effects(
    model: Model, sample: Parameters, shrinkage_sample: Parameters | None, design: Design, seed: int
) -> Parameters:
    """Return `sample` with the groups' effects and membership, drawn given the rows of `design`."""
    given = sample if shrinkage_sample is None else shrinkage_sample
    conditioned = condition_on_rows(model, given, design, np.random.default_rng(seed))
    return replace(conditioned, sigma=sample.sigma, correlation=sample.correlation)


def _build_node_estimate(model: Model, maximum: Parameters, design: Design) -> PointEstimate:
    """Return the point estimate that integrates over the groups' effects given the rows."""
    nodes = expand_to_nodes(model, maximum, design) if model.spec.is_multilevel else maximum
    return PointEstimate.from_nodes(model, nodes)


def _select_draws(sample: Parameters | _Lazy[Parameters], indices: Ints) -> Parameters:
    """Return the draws of `sample` at `indices`."""
    return _get_value(sample).take_draws(indices)
