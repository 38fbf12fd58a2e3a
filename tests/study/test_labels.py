"""The display names that the paper uses."""

import pytest

from hibermimo.study.label_formatter import LabelFormatter, capitalise_first
from hibermimo.study.text import Wording

WORDING = Wording.model_validate(
    {
        "nouns": {"row": ["child", "children"], "group": "county"},
        "labels": {
            "age": {"label": "gestational age", "unit": "weeks"},
            "job": {"levels": {"1": "farmer"}},
        },
    }
)
GLOSSARY = {"inc": "net income", "note": "a description that is too long for a label " * 2}
FORMATTER = LabelFormatter(WORDING, GLOSSARY, frozenset({"age", "inc"}), "job", "g")


def test_nouns_agree_with_their_counts():
    assert FORMATTER.format_count("row", 1) == "1 child"
    assert FORMATTER.format_count("row", 1200) == "1,200 children"
    assert (FORMATTER.get_plural_noun("group"), FORMATTER.get_plural_noun("component")) == (
        "counties",
        "classes",
    )
    assert FORMATTER.get_factor_noun("g:rater", 2) == "county–rater pairs"


def test_only_the_authors_wording_is_capitalised():
    assert FORMATTER.format_column_with_unit("age") == "Gestational age (weeks)"
    assert (
        FORMATTER.format_column_with_unit("inc"),
        FORMATTER.format_column_with_unit("note"),
    ) == ("Net income", "note")
    assert capitalise_first("pH value") == "pH value"


@pytest.mark.parametrize(
    ("column", "level", "reference", "expected"),
    [
        ("age", "1.0", "-2.5", "Gestational age: 1 week vs −2.5 weeks"),
        ("inc", "12345.678", "12345.123", "Net income: 12,345.678 vs 12,345.123"),
        ("inc", "250.4", "100", "Net income: 250 vs 100"),
        ("job", "1", "2", "job: farmer vs 2"),
    ],
)
def test_effect_name_has_labels_units_and_enough_digits(column, level, reference, expected):
    assert FORMATTER.format_effect_name(column, level, reference) == expected


def test_component_names():
    names = [FORMATTER.format_component(name) for name in ("", "1", "2", "urban")]
    assert names == ["all", "farmer", "class 2", "urban"]
