"""The simulation step of Monte Carlo EM (Karras et al. 2022, Algorithm 1).

A group's state is its component c and a number t, and its effect is centre[c] + scale[c] * t.
Each sweep moves t by Metropolis-Hastings, then draws c from its exact distribution given t.

- The `prior` proposal is the paper's: t is the effect itself, proposed from Normal(0, sigma[c]).
- The `adapted` one centres and scales t at the effect's mode in each component, so that a change
  of component carries the effect along. It proposes t from Student's t with 2 degrees of freedom,
  whose tails are heavier than any target's.
"""

import math
from typing import NamedTuple

import numpy as np

from hibermimo.arrays import Floats, Ints
from hibermimo.likelihood.jit import compile_inline_kernel, compile_kernel
from hibermimo.likelihood.outer_quadrature import build_unit_table, fill_linear_predictors
from hibermimo.likelihood.quadrature import (
    RowTotals,
    compute_shifted_likelihood,
    find_effect_mode,
    prepare_row_table,
)
from hibermimo.likelihood.units import Units

# The columns of a group's constants, which have a row for each component.
_CENTRE, _SCALE, _SD, _LOG_WEIGHT = range(4)


class EffectSample(NamedTuple):
    """The drawn effects of each (group, component), run-length encoded along the last axis."""

    lengths: Ints  # the number of runs
    effects: Floats  # each run's value
    frequencies: Floats  # each run's number of sweeps


@compile_inline_kernel
def _compute_target_density(
    link: int, rows: Floats, totals: RowTotals, constants: Floats, t: float
) -> float:
    """Return the density of `t` in one component, up to a factor that all components share."""
    effect = constants[_CENTRE] + constants[_SCALE] * t
    log_numerator, denominator = compute_shifted_likelihood((link, 1.0, 1.0), rows, totals, effect)
    exponent = log_numerator + constants[_LOG_WEIGHT] - 0.5 * (effect / constants[_SD]) ** 2
    return float(math.exp(exponent) * constants[_SCALE] / (constants[_SD] * denominator))


@compile_inline_kernel
def _compute_proposal_ratio(is_adapted: bool, old: float, new: float) -> float:
    """Return the standard proposal's density at `new`, divided by that at `old`."""
    if is_adapted:
        ratio = (2 + old * old) / (2 + new * new)
        return ratio * math.sqrt(ratio)
    return math.exp(0.5 * (old * old - new * new))


@compile_inline_kernel
def _draw_component(densities: Floats, uniform: float, current: int) -> int:
    """Draw a component in proportion to `densities`, or return `current` if all underflowed."""
    remaining = 0.0
    for density in densities:
        remaining += density * uniform
    for component in range(len(densities)):
        remaining -= densities[component]
        if remaining < 0:
            return component
    return current


@compile_inline_kernel
def _compute_log_weight(units: Units, unit: int, component: int, expanded: Floats) -> float:
    """Return a unit's unnormalised log weight, plus its log-likelihood minus its pattern's.

    It is -inf if the unit's label is another component.
    """
    label, column_count, log_weight = units.label[units.pattern[unit]], units.x.shape[1], 0.0
    for j in range(column_count):
        log_weight += units.statistic_difference[unit, j] * expanded[j]
    for j in range(units.m.shape[1]):
        log_weight += units.m[unit, j] * expanded[column_count + 1 + j]
    return log_weight if label < 0 or label == component else -np.inf


@compile_kernel
def run_gibbs_sweeps(
    units: Units,
    expanded: Floats,
    is_adapted: bool,
    group_component: Ints,
    group_effect: Floats,
    noise: Floats,
    sample: EffectSample,
) -> Floats:
    """Continue each group's chain from `group_component` and `group_effect`, updating both.

    `noise` is from `draw_sweep_noise`. `sample` is filled from as many of the last sweeps as it
    holds, and the earlier ones are burn-in. Returns the sums of the effects' powers 0, 1 and 2:
    (power, group, component).
    """
    component_count, column_count, link = len(expanded), units.x.shape[1], units.link
    tables = [build_unit_table(units) for _ in expanded]
    burn_in = noise.shape[2] - sample.effects.shape[2]
    constants, log_peak = np.empty((component_count, 4)), np.empty(component_count)
    density, proposal_density = np.empty(component_count), np.empty(component_count)
    power_sums = np.zeros((3, len(group_component), component_count))
    for pattern in range(len(units.label)):
        rows = [
            fill_linear_predictors(units, tables[c], pattern, expanded[c], expanded[c])
            for c in range(component_count)
        ]
        totals = [prepare_row_table(link, component_rows) for component_rows in rows]
        for c in range(component_count):
            sd = expanded[c, column_count]
            z, precision = find_effect_mode((link, 1.0, 1.0), rows[c], totals[c], sd)
            log_numerator, denominator = compute_shifted_likelihood(
                (link, 1.0, 1.0), rows[c], totals[c], sd * z
            )
            log_peak[c], constants[c, _SD] = log_numerator - math.log(denominator) - 0.5 * z * z, sd
            constants[c, _CENTRE] = sd * z if is_adapted else 0.0
            constants[c, _SCALE] = sd / math.sqrt(precision) if is_adapted else 1.0
        start, stop = units.member_starts[pattern], units.member_starts[pattern + 1]
        for group in units.member_unit[start:stop]:
            max_log_density, current = -np.inf, group_component[group]
            for c in range(component_count):
                constants[c, _LOG_WEIGHT] = _compute_log_weight(
                    units, units.distinct[group], c, expanded[c]
                )
                max_log_density = max(max_log_density, constants[c, _LOG_WEIGHT] + log_peak[c])
            t = (group_effect[group] - constants[current, _CENTRE]) / constants[current, _SCALE]
            for c in range(component_count):
                constants[c, _LOG_WEIGHT] -= max_log_density
                density[c] = _compute_target_density(link, rows[c], totals[c], constants[c], t)
                sample.lengths[group, c] = 0
            for sweep in range(noise.shape[2]):
                proposal = noise[0, group, sweep]
                proposal_sd = 1.0 if is_adapted else constants[current, _SD]
                proposal_density[current] = _compute_target_density(
                    link, rows[current], totals[current], constants[current], proposal * proposal_sd
                )
                threshold = noise[1, group, sweep] * _compute_proposal_ratio(
                    is_adapted, t / proposal_sd, proposal
                )
                if threshold * density[current] <= proposal_density[current]:
                    t = proposal * proposal_sd
                    for c in range(component_count):
                        density[c] = (
                            proposal_density[c]
                            if c == current
                            else _compute_target_density(link, rows[c], totals[c], constants[c], t)
                        )
                current = _draw_component(density, noise[2, group, sweep], current)
                effect = constants[current, _CENTRE] + constants[current, _SCALE] * t
                group_effect[group], group_component[group] = effect, current
                if sweep >= burn_in:
                    length = sample.lengths[group, current]
                    if length == 0 or sample.effects[group, current, length - 1] != effect:
                        sample.effects[group, current, length] = effect
                        sample.frequencies[group, current, length] = 0.0
                        sample.lengths[group, current] = length = length + 1
                    sample.frequencies[group, current, length - 1] += 1
                    power_sums[0, group, current] += 1
                    power_sums[1, group, current] += effect
                    power_sums[2, group, current] += effect * effect
    return power_sums


def draw_sweep_noise(
    group_count: int, sweep_count: int, is_adapted: bool, rng: np.random.Generator
) -> Floats:
    """Draw (3, group, sweep): a standard proposal, and uniforms to accept it and to draw c."""
    noise = np.empty((3, group_count, sweep_count))
    rng.random(out=noise[0 if is_adapted else 1 :])
    if is_adapted:
        uniform = noise[0].clip(1e-16)
        noise[0] = (2 * uniform - 1) / np.sqrt(2 * uniform * (1 - uniform))
    else:
        rng.standard_normal(out=noise[0])
    return noise
