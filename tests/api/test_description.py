"""The description of a model that `print(fit)`, `hibermimo check` and the paper share."""

import pytest

from hibermimo.study.description import (
    describe_membership,
    describe_model_kind,
    describe_random_terms,
)
from hibermimo.study.models import ModelSpec

KNOWN = {"components": 2, "membership": {"per": "row", "known": "kind"}}
LATENT = {"components": 3, "membership": {"per": "group"}}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, ("logistic regression", "", "none")),
        (
            {"predictors": "x + (1 + x | g)", "link": "cloglog"},
            ("multilevel complementary log-log regression", "", "1 + x by g"),
        ),
        (KNOWN, ("mixture of 2 logistic regressions", "per row, from kind", "none")),
        (
            LATENT | {"varying": "intercept", "link": "probit"},
            ("mixture of 3 multilevel probit regressions", "per group, latent", "intercept"),
        ),
    ],
)
def test_fit_reports_its_kind_membership_and_random_terms(keys, expected):
    spec = ModelSpec(**{"predictors": "x"} | keys)
    describers = (describe_model_kind, describe_membership, describe_random_terms)
    assert tuple(describe(spec) for describe in describers) == expected
