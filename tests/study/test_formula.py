import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hibermimo.errors import InputError
from hibermimo.study.formula import parse_factor, parse_formula


@pytest.mark.parametrize(
    ("text", "intercept", "terms"),
    [
        ("1", True, []),
        ("0 + a", False, ["`a`"]),
        ("a * b - 1", False, ["`a`", "`b`", "`a`:`b`"]),
        ("(a + b)^2", True, ["`a`", "`b`", "`a`:`b`"]),
        ("`net ~ pay^2` + log(`a b`)", True, ["`net ~ pay^2`", "log(`a b`)"]),
        ("I(a^2 + 1)", True, ["I(a ** 2 + 1)"]),
        ("Sepal.Length + class", True, ["`Sepal.Length`", "`class`"]),
    ],
)
def test_formula_expands_to_terms(text, intercept, terms):
    formula = parse_formula(text)
    assert (formula.intercept, [":".join(term) for term in formula.terms]) == (intercept, terms)


def test_options_by_position_or_name():
    assert parse_factor("bs(log(x), 5, degree=2)").options == {"df": 5, "degree": 2}


@pytest.mark.parametrize(
    "call",
    [
        "open({!r}, 'w')",
        "I(open({!r}, 'w'))",
        "{{open({!r}, 'w')}}",
        "log(x.to_csv({!r}))",
        "poly(x, degree=open({!r}, 'w'))",
        "C(x, open({!r}, 'w'))",
        "I([open({!r}, 'w') for _ in x])",
    ],
)
def test_python_code_is_never_executed(tmp_path, call):
    with pytest.raises(InputError, match="formula"):
        parse_formula(call.format(str(tmp_path / "made")))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y ~ x", "only the right side"),
        ("x + (1 | g)", "out of place"),
        ("net income", "backticks"),
        ("exp(x)", "not allowed"),
        ("poly(x, 99)", "between 1 and 50"),
        ("*".join("abcdefghijklmnopqrstuvwxyz"), "too large"),
        ("(" + "*".join("abcdefghijklmnopqrstuvwxyz") + ")", "too large"),
        ("(a + b + c + d + e + f + g)**8", "too large"),
        ("(a + b)**999999999", "too large"),
        (":".join("abcdefghijklmnop"), "too large"),
    ],
)
def test_invalid_formula_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_formula(text)


def test_long_sum_is_accepted():
    assert len(parse_formula(" + ".join(f"x{i}" for i in range(200))).terms) == 200


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from([*"ab012+-*:/^()`{}[]., '%", "log(", "C(", "%in%"]), max_size=8))
def test_any_text_is_a_formula_or_an_input_error(pieces):
    try:
        formula = parse_formula("".join(pieces))
    except InputError as error:
        assert "formula" in str(error)
    else:
        assert all(formula.terms)
