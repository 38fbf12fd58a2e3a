"""Settings and tables that a method cannot use are rejected with a specific message."""

import pytest
from grouped import build_group_mixture_keys, simulate_grouped_table
from simulation import build_test_model

from hibermimo.errors import InputError
from hibermimo.study.models import ModelSpec

PER_ROW = {"components": 2, "membership": {"per": "row"}}
ML, MCEM = {"method": "ml"}, {"method": "mcem", "varying": "intercept"}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (ML | {"link": "glogit"}, "needs priors"),
        (PER_ROW | MCEM, "membership per group"),
        (PER_ROW | {"method": "mcem"}, "Use `method: ml`"),
        (ML | {"sampler": {"chains": 4}}, "does not use sampler"),
        (MCEM | {"priors": {"sigma": "half_normal(1)"}}, "does not use priors"),
        ({"optimiser": {"starts": 5}}, "does not use optimiser"),
        (ML | {"optimiser": {"iterations": 5}}, "`method: mcem` alone"),
        (MCEM | {"optimiser": {"samples": [5, 9]}}, "Add iterations"),
        (MCEM | {"optimiser": {"start": {"sigma": [1, 2]}}}, "2 entries for 1"),
        (ML | {"optimiser": {"start": {"sigma": [1]}}}, "needs `varying: intercept`"),
        (ML | {"optimiser": {"start": {}, "starts": 2}}, "the only one"),
        (PER_ROW | ML | {"optimiser": {"start": {"weight": [0.5, 0.9]}}}, "add up to 1.4"),
    ],
)
def test_invalid_settings_are_rejected(keys, message):
    with pytest.raises(ValueError, match=message):
        ModelSpec(predictors="x", **keys)


@pytest.mark.parametrize("keys", [{}, ML, MCEM | {"optimiser": {"iterations": 5, "start": {}}}])
def test_settings_round_trip_through_json(keys):
    spec = ModelSpec(predictors="x", **keys)
    assert ModelSpec.model_validate_json(spec.model_dump_json()) == spec


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (build_group_mixture_keys("job"), r"row \d+.*'job'.*differs from the group's first row"),
        (
            build_group_mixture_keys(predictors="x"),
            r"row \d+.*'x'.*differs from the group's first row",
        ),
        (
            build_group_mixture_keys(varying="all") | {"predictors": "x + job"},
            "at most two effects",
        ),
        (
            build_group_mixture_keys(varying="none") | {"predictors": "x + (1 | job)"},
            "at most two effects",
        ),
        (
            build_group_mixture_keys(varying="none") | {"predictors": "(1 | g/job)"},
            "Use `method: ml`",
        ),
        (ML | {"predictors": "x + (1 + x + w | g)"}, "3 random effects. Use `method: nuts`"),
        (ML | {"predictors": "x + (1 | g) + (1 | job)"}, "crossed factors. Use `method: nuts`"),
        (MCEM | {"varying": "x"}, "one random intercept alone. Use `method: ml`"),
        ({"predictors": "(1 | g)", "varying": "intercept"}, "in `varying` and in the formula"),
        ({"predictors": "(x | g) + (1 | g)"}, "'Intercept' varies by 'g' in two terms"),
        ({"predictors": "(1 | g/kind)"}, "group the rows in the same way"),
        ({"predictors": "x * (1 | g)"}, "out of place"),
        ({"weights": "n"}, "cannot use data.weights. Use `method: ml`.*as predictors"),
        (ML | {"varying": "intercept", "clusters": "job"}, "more than one of data.clusters"),
        (ML | {"clusters": "g", "strata": "w"}, "a single sampling unit"),
        (ML | {"counts": "w"}, "is negative"),
        (ML | {"predictors": "x + job + twice"}, "'x', 'twice' are collinear"),
        (MCEM | {"predictors": "x + w", "group_predictors": "w"}, "'w'.*no single maximum"),
        (build_group_mixture_keys(predictors="w + I(2 * w)") | ML, "collinear"),
        (
            build_group_mixture_keys("kind") | ML | {"predictors": "x + copy"},
            "'copy' is constant among one",
        ),
        (PER_ROW | {"shared": "x", "varying": "x"}, "'x' cannot be both shared and varying"),
        (PER_ROW | {"shared": "x", "predictors": ["x", "w"]}, "not in two components' formulas"),
        (PER_ROW | {"shared": "sigma"}, "sigma is shared, but no term varies"),
        (PER_ROW | {"predictors": "job"}, "2 patterns and 5 free parameters"),
        ({"priors": {"sigma": "half_normal(1)"}}, "priors.sigma applies to no parameter"),
        (ML | {"optimiser": {"start": {"beta": [{"intercept": 1}]}}}, "Did you mean 'Intercept'"),
        (
            build_group_mixture_keys()
            | ML
            | {"shared": "sigma", "optimiser": {"start": {"sigma": [1, 2]}}},
            "'sigma' is shared",
        ),
    ],
)
def test_model_that_does_not_suit_the_table_is_rejected(keys, message):
    frame = simulate_grouped_table(20).assign(
        twice=lambda d: 2 * d.x, copy=lambda d: 1 * (d.kind == "first")
    )
    with pytest.raises(InputError, match=message):
        build_test_model(frame, **{"predictors": "x"} | keys)
