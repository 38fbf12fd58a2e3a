"""Class probabilities along a predictor of membership. The data are simulated."""

import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_agree
from scipy.special import expit

import hibermimo

ITEMS = list("ABCD")
SETTINGS = {"outcome": ITEMS, "components": 2, "method": "ml", "missing": "drop"}


@pytest.fixture(scope="module")
def people():
    """People with a low `score` skip the last two items, so rows and people differ."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"years": rng.integers(8, 21, 600), "score": rng.integers(-2, 3, 600)})
    is_high = rng.random(600) < expit(0.5 * (frame.years - 15) + 1.5 * frame.score)
    frame[ITEMS] = 1.0 * (rng.random((600, 4)) < np.where(is_high, 0.9, 0.1)[:, None])
    frame.loc[frame.score < 0, ["C", "D"]] = None
    return frame.assign(weight=1 + 3 * (frame.score > 1), cluster=frame.index % 40)


@pytest.mark.parametrize("design", [{}, {"weights": "weight", "clusters": "cluster"}])
def test_curve_is_the_weighted_mean_over_people(people, design):
    fit = hibermimo.fit(people, membership={"predictors": "years + score"}, **SETTINGS, **design)
    alpha = fit.estimates.query("parameter == 'alpha'").set_index("term").estimate
    curves = fit.membership_curves.query("predictor == 'years'")
    first, second = (curves[curves.component == name] for name in "12")
    log_odds = alpha.Intercept + alpha.years * second.value.to_numpy()[:, None]
    probabilities = expit(log_odds + alpha.score * people.score.to_numpy())
    expected = np.average(probabilities, axis=1, weights=people.weight if design else None)
    np.testing.assert_allclose(second.estimate, expected, atol=1e-6)
    np.testing.assert_allclose(first.lower, 1 - second.upper.to_numpy(), atol=1e-3)
    assert (second.lower < second.estimate).all() and (second.estimate < second.upper).all()


def test_interval_is_that_of_the_log_odds(people):
    frame = people.assign(graduate=np.where(people.years > 14, "yes", "no"))
    fit = hibermimo.fit(frame, membership={"predictors": "graduate"}, **SETTINGS)
    intercept = fit.estimates.query("parameter == 'alpha' and term == 'Intercept'").iloc[0]
    row = fit.membership_curves.query("level == 'no' and component == '2'").iloc[0]
    limits = row[["lower", "upper"]].astype(float)
    # The standard error of a 2.5% quantile of 400 normal draws is 0.134 sd.
    assert_agree(
        np.log(limits / (1 - limits)),
        intercept[["lower", "upper"]].astype(float),
        0.134 * intercept.sd,
    )


def test_plot_of_a_loaded_fit_shows_membership(people, tmp_path):
    settings = SETTINGS | {"predictors": "item + score"}
    hibermimo.fit(people, membership={"predictors": "years + score"}, **settings).save(tmp_path)
    fit = hibermimo.load(tmp_path)
    (axes,) = fit.plot("probabilities", "years").axes
    curve = fit.membership_curves.query("predictor == 'years' and component == '1'")
    np.testing.assert_allclose(axes.lines[0].get_xydata(), curve[["value", "estimate"]])
    assert np.ptp(curve.estimate) > 0.6
    titles = [axes.get_title() for axes in fit.plot("probabilities", "score").axes]
    assert titles == ["score", "score: class membership"]

    (tmp_path / "answers" / "membership_curves.csv").unlink()  # as in an older fit
    (axes,) = hibermimo.load(tmp_path).plot("probabilities", "years").axes
    assert np.ptp(axes.lines[0].get_ydata()) > 0.4
