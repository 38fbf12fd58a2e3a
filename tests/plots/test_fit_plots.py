"""`Fit.plot` draws the fit's tables. The data are simulated."""

import matplotlib as mpl
import numpy as np
import pytest
from simulation import simulate_mixture_table

import hibermimo


@pytest.fixture(scope="module")
def fit():
    keys = {"outcome": "y", "group": "g", "predictors": "x + job", "varying": "intercept"}
    return hibermimo.fit(simulate_mixture_table(400, 8), method="ml", **keys)


def test_effects_are_drawn_where_the_table_has_them(fit, tmp_path):
    fit.save(tmp_path / "fit")
    settings = dict(mpl.rcParams)
    labels = {"job": {"label": "work", "levels": {"a": "none", "b": "paid"}}}
    (axes,) = hibermimo.load(tmp_path / "fit").plot(labels=labels).axes
    np.testing.assert_allclose(axes.lines[0].get_xdata(), fit.effects.estimate, equal_nan=False)
    assert axes.get_yticklabels()[1].get_text() == "Work: paid vs none"
    assert dict(mpl.rcParams) == settings


def test_probabilities_and_checks(fit):
    (axes,) = fit.plot("probabilities", "x").axes
    curve = fit.curves.query("predictor == 'x' and scope == 'overall'")
    assert len(curve) > 2
    np.testing.assert_allclose(
        axes.lines[0].get_xydata(), curve[["value", "estimate"]], equal_nan=False
    )
    figure = fit.plot("checks")
    np.testing.assert_allclose(
        figure.axes[0].lines[1].get_ydata(), fit.calibration.observed, equal_nan=False
    )
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_chain_plots_show_the_draws():
    sampled = hibermimo.fit(
        simulate_mixture_table(200, 4), outcome="y", predictors="x", sampler={"chains": 2}
    )
    trace = sampled.plot("chains").axes[0]
    column = list(sampled.estimates.index).index(trace.get_title("left"))
    assert trace.lines[1].get_ydata()[0] == sampled.draws[1, 0, column]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"kind": "efects"}, "Did you mean 'effects'"),
        ({"predictors": "w"}, "'w' is not a predictor"),
        ({"kind": "checks", "predictors": "x"}, "not by predictor"),
        ({"kind": "chains"}, "no chains"),
        ({"kind": "trajectories"}, "no trajectories"),
        ({"label": {}}, "Did you mean 'labels'"),
    ],
)
def test_bad_arguments(fit, arguments, message):
    with pytest.raises(hibermimo.InputError, match=message):
        fit.plot(**arguments)
