"""Random terms in lme4's notation, and the notes on ids that repeat across groups."""

import pytest
from terms import simulate_panel

import hibermimo
from hibermimo.errors import InputError
from hibermimo.study.terms import split_formula


@pytest.mark.parametrize(
    ("text", "fixed", "offsets", "random"),
    [
        ("(a + b)**2", "(a + b)**2", (), []),
        ("(1|g)", "1", (), [("1", "g", ("g",), True)]),
        ("x + (x || `a/b`) - 1", "x - 1", (), [("x", "a/b", ("a/b",), False)]),
        ("(1 | a:b) + x", "x", (), [("1", "a:b", ("a", "b"), True)]),
        (
            "offset(log(t - 1)) + (1 + log(x) | school.id/b)",
            "1",
            ("log(t - 1)",),
            [
                ("1 + log(x)", "school.id", ("school.id",), True),
                ("1 + log(x)", "b", ("school.id", "b"), True),
            ],
        ),
    ],
)
def test_formula_splits_into_fixed_offset_and_random_parts(text, fixed, offsets, random):
    parts = split_formula(text)
    assert (parts.fixed, parts.offsets) == (fixed, offsets)
    assert [tuple(vars(term).values()) for term in parts.random] == random


@pytest.mark.parametrize("text", ["(1 | )", "(| g)", "(1 | a + b)", "(1 | a | b)", "(1 | a/a)"])
def test_malformed_random_term_is_rejected(text):
    with pytest.raises(InputError, match="random term"):
        split_formula(text)


def fit_panel(frame, formula):
    return hibermimo.fit(frame, outcome="y", predictors=formula, method="ml")


def test_nested_ids_that_repeat_between_groups_are_reported(caplog):
    fit_panel(simulate_panel(10), "(1 | g/sub)")
    assert "3 of its ids occur in more than one 'g', and are taken for a different" in caplog.text


def test_separate_terms_with_repeated_ids_are_reported_as_crossed(caplog):
    with pytest.raises(InputError, match="crossed"):
        fit_panel(simulate_panel(10), "(1 | g) + (1 | sub)")
    assert "fitted as crossed" in caplog.text


@pytest.mark.parametrize("formula", ["(1 | g/sub)", "(1 | g) + (1 | sub)"])
def test_unique_nested_ids_are_not_reported(formula, caplog):
    frame = simulate_panel(10)
    fit_panel(frame.assign(sub=10 * frame.g + frame["sub"]), formula)
    assert "ids" not in caplog.text
