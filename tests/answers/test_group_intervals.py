"""Intervals that must span what is unknown about a group."""

import numpy as np
import pandas as pd
import pytest
from terms import CLASSES, simulate_panel

import hibermimo


@pytest.mark.parametrize("terms", ["(1 | g)", "(1 | g/sub)"])
def test_given_its_fitted_rows_a_group_has_its_fitted_interval(terms):
    frame = simulate_panel(40, size=8)
    fit = hibermimo.fit(frame, outcome="y", predictors=f"x + {terms}", method="ml")
    fitted, given = fit.predict(frame.head(6)), fit.predict(frame.head(6), given=frame)
    widths = [np.ptp(np.log(table / (1 - table)).to_numpy(), axis=1) for table in (fitted, given)]
    # From 400 draws or more, a 95% interval's width has a relative error under 5%.
    np.testing.assert_allclose(*widths, rtol=5 * np.hypot(0.05, 0.03))


def test_a_subgroups_average_spans_its_groups_classes():
    frame = simulate_panel(300, size=4, sd=(2.0, 0.0, 0.0))
    fit = hibermimo.fit(frame, outcome="y", group="g", predictors="1", method="ml", **CLASSES)
    membership = fit.membership.query("component == '1'").set_index("group").probability
    uncertain_groups = membership.index[membership.between(0.2, 0.8)]
    actual = fit.average(by="g").set_index("g").loc[uncertain_groups]
    low, high = np.sort(1 / (1 + np.exp(-fit.result.maximum.beta.ravel())))
    assert len(actual) and (actual.lower < low).all() and (actual.upper > high).all()


def test_by_and_one_value_of_at_cannot_name_the_same_column():
    fit = hibermimo.fit(simulate_panel(20), outcome="y", predictors="x", method="ml")
    with pytest.raises(hibermimo.InputError, match="by and at both name 'x'"):
        fit.average(by="x", at={"x": 1})


def test_simulated_rows_honour_their_counts():
    table = pd.DataFrame({"x": [0, 0, 1, 1], "y": [0, 1, 0, 1], "Freq": [300, 200, 0, 500]})
    fit = hibermimo.fit(table, outcome="y", counts="Freq", predictors="1", method="ml")
    events = fit.simulate(table, draws=50)
    assert events.iloc[2].eq(0).all() and events.sum().mean() == pytest.approx(
        700, abs=5 * 21 / 50**0.5
    )


def test_an_overall_average_spans_the_groups_unknown_classes():
    """Given the people's true classes, only the outcomes' binomial variation remains."""
    rng, person = np.random.default_rng(1), np.repeat(np.arange(1500), 4)
    probability = rng.choice([0.2, 0.75], 1500)[person]
    frame = pd.DataFrame({"id": person, "y": 1 * (rng.random(len(person)) < probability)})
    keys = {"components": 2, "membership": {"per": "group"}, "method": "ml", "cores": 1}
    fit = hibermimo.fit(frame, outcome="y", group="id", predictors="1", **keys)
    expected = np.sqrt((probability * (1 - probability)).mean() / len(frame))
    # Five standard errors of an sd from 1,000 draws.
    assert fit.average().sd.item() == pytest.approx(expected, rel=5 * 0.023)
