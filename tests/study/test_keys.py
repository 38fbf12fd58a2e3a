"""Defaults and invalid combinations of a study's keys, without reading any table."""

import numpy as np
import pytest

from hibermimo.errors import InputError
from hibermimo.study.latent_classes import find_bootstrap_pairs
from hibermimo.study.load import translate_validation_errors
from hibermimo.study.priors import Priors
from hibermimo.study.questions import Question
from hibermimo.study.schema import CompareSpec, Study

CLASSES = {"predictors": "x", "components": [1, 2, 3], "membership": {"per": "row"}, "method": "ml"}


def parse_study(data=(), model=(), **keys) -> Study:
    """Validate a study with the model `m`, after updating its data, model and top-level keys."""
    sections = {
        "data": {"rows": "rows.csv", "outcome": "y", **dict(data)},
        "models": {"m": {"predictors": "x", **dict(model)}},
    }
    with translate_validation_errors(Study):
        return Study.model_validate({"title": "Test"} | sections | keys)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"data": {"trials": "n", "event": "yes"}}, "remove event"),
        ({"data": {"counts": "n", "weights": "n"}}, "must be different columns"),
        ({"data": {"clusters": "c", "strata": "c"}}, "clusters and strata must be different"),
        ({"data": {"outcome": ["a", "a"]}}, "two or more columns"),
        ({"data": {"outcome": ["a", "b"], "trials": "n"}}, "Remove trials"),
        ({"data": {"encoding": "utf-9"}}, "'utf-9' is not an encoding"),
        ({"data": {"groups": "groups.csv"}}, "needs `group`"),
        ({"compare": {"folds": 1}}, "one fold"),
        ({"compare": {"baselines": "random_forest"}}, "Add `folds: 5`"),
        ({"compare": {"unit": "group"}}, r"needs data\.group"),
        ({"compare": {"bootstrap": 18}, "model": CLASSES}, "fewer than 19 replicates"),
        ({"compare": {"bootstrap": 19}}, "no such pair"),
        ({"compare": {"bootstrap": 19}, "model": CLASSES, "data": {"weights": "w"}}, "independent"),
        ({"model": {"method": "ml", "priors": {"sigma": "half_normal(1)"}}}, "does not use priors"),
        ({"model": {"method": "ml", "sampler": {"chains": 2}}}, "does not use sampler"),
        ({"model": {"optimiser": {"starts": 2}}}, "does not use optimiser.*use ml or mcem"),
        ({"model": {"method": "ml", "link": "glogit"}}, "needs priors"),
        ({"questions": {"q": {"model": "other"}}}, "'other', which is not a model"),
        ({"profiles": {"m": "age"}}, "no mixture"),
        ({"text": {"focus": {"model": "other"}}}, "'other' is not a model"),
    ],
)
def test_invalid_combination_is_rejected(keys, message):
    with pytest.raises(InputError, match=message):
        parse_study(**keys)


@pytest.mark.parametrize("method", ["nuts", "hmc", "ml", "mcem"])
def test_dumped_study_validates_again(method):
    study = parse_study(model={"predictors": "x + (1 | g)", "method": method})
    assert study.data.group == "g"
    assert Study.model_validate(study.model_dump()).model_dump() == study.model_dump()


def test_membership_per_group_makes_the_group_the_unit_of_comparison():
    keys = {"data": {"group": "g"}, "model": {"components": 2, "membership": {"per": "group"}}}
    assert parse_study(**keys).compare.unit == "group"
    with pytest.raises(InputError, match="needs `unit: group`"):
        parse_study(compare={"unit": "row"}, **keys)


@pytest.mark.parametrize(
    ("method", "expected"), [("ml", {"m-2": "m-1", "m-3": "m-2"}), ("nuts", {}), ("mcem", {})]
)
def test_bootstrap_pairs_differ_by_one_component(method, expected):
    model = CLASSES | {"predictors": "x + (1 | g)", "membership": {"per": "group"}}
    assert find_bootstrap_pairs(parse_study(model=model | {"method": method}).models) == expected


def test_models_with_other_predictors_are_no_bootstrap_pair():
    models = {"one": {"predictors": "z", "method": "ml"}, "two": CLASSES | {"components": 2}}
    assert find_bootstrap_pairs(parse_study(models=models).models) == {}


def test_bootstrap_batches_cover_each_replicate_once():
    assert CompareSpec(bootstrap=60).batches == {1: range(25), 2: range(25, 50), 3: range(50, 60)}


def test_slope_sigma_inherits_a_given_sigma():
    assert str(Priors().resolve_prior("slope_sigma")) == "learned(0.25)"
    assert str(Priors().resolve_unit_prior("slope_sigma")) == "half_normal(1)"
    assert (
        str(Priors(sigma="half_student_t(3, 2)").resolve_prior("slope_sigma"))
        == "half_student_t(3, 2)"
    )


def test_question_converts_python_values_to_text():
    question = Question(predictor="x", values=np.array([0, 2]), at={"flag": True, "z": [1.5, 2]})
    assert (question.values, question.at) == (("0", "2"), {"flag": ("True",), "z": ("1.5", "2")})
