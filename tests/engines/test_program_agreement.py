"""The fast programs change the sampler's speed, and not the posterior of stan/family.stan."""

from functools import cache

import numpy as np
import pytest
from arviz_stats.base import array_stats
from grouped import build_group_mixture_keys, build_grouped_model
from monte_carlo import assert_agree
from simulation import build_test_model, simulate_mixture_table

from hibermimo.engines.stan.base_program import StanProgram
from hibermimo.engines.stan.family_program import FamilyProgram
from hibermimo.engines.stan.group_program import GroupProgram
from hibermimo.engines.stan.row_program import RowProgram
from hibermimo.engines.stan.sampler import SamplingJob, run_nuts_chains, run_sampler
from hibermimo.study.models import Sampler

CHAIN_COUNT = 2
PRIORS = {"intercept": "normal(0, 1.5)", "coefficient": "normal(0, 0.7)"}


@cache
def build_problem(name):
    if name == "groups":
        return build_grouped_model(build_group_mixture_keys("some", "w"), 40, priors=PRIORS)
    # Five groups and five group predictors, so that the prior alone fixes part of gamma.
    frame = simulate_mixture_table(250, 5)
    for power in range(2, 6):
        frame[f"w{power}"] = np.cos(power * frame["w"])
    fixed_scales = {"interaction": "normal(0, 0.4)", "sigma": "half_normal(1)"}
    return build_test_model(
        frame,
        predictors="x",
        components=2,
        membership={"per": "row", "known": "some"},
        varying="all",
        group_predictors="w + w2 + w3 + w4 + w5",
        priors=PRIORS | (fixed_scales if name == "rows" else {}),
    )


@cache
def sample_moments(name, program_class, seed_shift, *options):
    """Return the posterior means and the sds, each with its Monte Carlo error."""
    model, design = build_problem(name)
    rng = np.random.default_rng(1)
    settings = Sampler(chains=CHAIN_COUNT, draws=2000, adapt_delta=0.9)
    program: StanProgram = program_class(model, design, rng, *options)
    job = SamplingJob(
        program.source,
        program.build_data(),
        program.outputs,
        run_nuts_chains,
        settings,
        1 + seed_shift,
        1,
    )
    draws = model.layout.flatten_parameters(program.extract_parameters(run_sampler(job).draws, rng))
    by_chain = draws.T.reshape(draws.shape[1], CHAIN_COUNT, -1)
    mean_error, sd_error = (array_stats.mcse(by_chain, method=method) for method in ("mean", "sd"))
    # Chains that do not mix would widen the tolerance until any posterior passed.
    assert (np.maximum(mean_error, sd_error) <= 0.15 * draws.std(axis=0)).all()
    return [(draws.mean(axis=0), mean_error), (draws.std(axis=0), sd_error)]


@pytest.mark.parametrize(
    ("name", "program_class", "options"),
    [
        pytest.param("rows", RowProgram, [True], id="gamma integrated out"),
        pytest.param("rows", RowProgram, [False], id="deviations sampled"),
        pytest.param("learned scales", RowProgram, [], id="learned scales"),
        pytest.param("groups", GroupProgram, [], id="groups"),
    ],
)
def test_posterior_equals_that_of_the_family_program(name, program_class, options, seed_shift):
    fast = sample_moments(name, program_class, seed_shift, *options)
    general = sample_moments(name, FamilyProgram, seed_shift)
    for (actual, actual_error), (expected, expected_error) in zip(fast, general, strict=True):
        assert_agree(actual, expected, np.hypot(actual_error, expected_error))
