"""Effects and curves, against explicit sums and against the simulation's truth."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from monte_carlo import assert_agree, compute_answer_error
from scipy.special import expit
from simulation import GAMMA

import hibermimo
from hibermimo.answers import effects
from hibermimo.answers.components import compute_latent_variance
from hibermimo.answers.input_columns import compute_quartiles
from hibermimo.links import LINKS

TERMS = ["Intercept", "x", "job[b]"]
INTERVAL = ["estimate", "lower", "upper"]


@pytest.fixture(scope="module")
def exact_curves(mixture):
    """Curves from every draw and row, so that they can be compared exactly."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("hibermimo.answers.curves._POINT_COST", 10**9)
        patch.setattr("hibermimo.answers.curves.MAX_CURVE_POINTS", 2)
        return mixture[1].answer_source.get_table("curves")


def predict_from_posterior(fit, frame, x=None, job=None, w=None):
    """Return P(event) by (draw, component, row), from the arrays of posterior.nc."""
    posterior = fit.posterior["posterior"].to_dataset().stack(s=("chain", "draw"))
    beta = posterior.group_beta.sel(varying_term=TERMS, group=frame.g.to_numpy())
    if w is not None:
        shift = beta["group"].copy(data=w - frame.w.to_numpy())
        beta = beta + shift * posterior.gamma.sel(group_term="w", drop=True)
    rows = np.ones((len(frame), 3))
    rows[:, 1], rows[:, 2] = frame.x if x is None else x, frame.job == "b" if job is None else job
    return expit((beta.transpose("s", "component", "group", ...).to_numpy() * rows).sum(axis=3))


def summarise_draws(values):
    """Return the mean and the limits of the 95% interval."""
    return [values.mean(), *np.quantile(values, [0.025, 0.975])]


def select_interval(table, **keys):
    """Return the estimate and limits in the rows of `table` that match `keys`."""
    chosen = table[np.all([table[key] == value for key, value in keys.items()], axis=0)]
    assert len(chosen) == 1
    return chosen[INTERVAL].to_numpy().squeeze()


def set_effect_costs(monkeypatch, thinning_cost, sampling_cost):
    """Make effects thin their draws and sample their rows above these costs for each value."""
    monkeypatch.setattr(effects, "_TOTAL_COST", 0)
    monkeypatch.setattr(effects, "_MIN_COST_PER_VALUE", thinning_cost)
    monkeypatch.setattr(effects, "_SAMPLING_COST", sampling_cost)


def test_effects_and_their_differences_equal_brute_force(mixture):
    frame, fit = mixture
    values = {name: np.quantile(frame[name], [0.25, 0.75], method="inverted_cdf") for name in "xw"}
    for name, (low, high) in (values | {"job": (0, 1)}).items():
        change = predict_from_posterior(fit, frame, **{name: high}) - predict_from_posterior(
            fit, frame, **{name: low}
        )
        whole = 100 * (change.mean(axis=2) * fit.result.draws.sample.weight).sum(axis=1)
        first = 100 * change[:, 0, frame.kind == "first"].mean(axis=1)
        second = 100 * change[:, 1, frame.kind == "second"].mean(axis=1)
        for component, draws in {"": whole, "first": first, "second": second}.items():
            actual = select_interval(fit.effects, predictor=name, component=component)
            np.testing.assert_allclose(actual, summarise_draws(draws), atol=1e-6)
        actual = select_interval(fit.differences, quantity="effect", term=name, component="second")
        np.testing.assert_allclose(actual, summarise_draws(second - first), atol=1e-6)
    stated = fit.effects.query("predictor == 'x'").iloc[0][["reference", "level"]]
    np.testing.assert_allclose(stated.astype(float), values["x"])


def test_given_labels_make_the_whole_effect_a_mean_of_the_components(mixture):
    frame, fit = mixture
    context = replace(fit.answer_source, rows=replace(fit.answer_source.rows, labels="given"))
    given = replace(fit, answer_source=context)
    whole, first, second = given.effects.query("predictor == 'job'").estimate
    share = (frame.kind == "first").mean()
    assert whole == pytest.approx(share * first + (1 - share) * second)
    high, low = (fit.predict(frame.assign(job=job)).probability.mean() for job in "ba")
    assert whole == pytest.approx(100 * (high - low))
    assert given.accuracy.accuracy[0] == fit.accuracy.accuracy_given[0] > fit.accuracy.accuracy[0]
    assert given.calibration.predicted.std() > 1.5 * fit.calibration.predicted.std()


def test_difference_of_slopes_covers_the_truth(mixture):
    frame, fit = mixture
    slopes = GAMMA[:, 1] @ [1, frame.w.mean()]
    _, lower, upper = select_interval(fit.differences, quantity="coefficient", term="x")
    assert lower < slopes[1] - slopes[0] < upper < 0


def test_curves_are_means_of_the_predictions(mixture, exact_curves):
    frame, fit = mixture
    rows = frame.drop(columns="kind")
    for name in "xw":
        at = {"predictor": name, "value": frame[name].max()}
        within = predict_from_posterior(fit, frame, **{name: at["value"]})
        mixed = (within * fit.result.draws.sample.weight[..., None]).sum(axis=1)
        actual = select_interval(exact_curves, **at, scope="overall", component="")
        np.testing.assert_allclose(actual, summarise_draws(mixed.mean(axis=1)))
        actual = select_interval(exact_curves, **at, scope="overall", component="second")
        np.testing.assert_allclose(
            actual, summarise_draws(within[:, 1, frame.kind == "second"].mean(1))
        )
        actual = select_interval(exact_curves, **at, group="g003")
        np.testing.assert_allclose(
            actual, summarise_draws(mixed[:, frame.g == "g003"].mean(axis=1))
        )
    new = fit.predict(rows.assign(g=None, job="b")).probability.mean()
    assert select_interval(exact_curves, level="b", scope="new", component="")[0] == pytest.approx(
        new
    )


def test_a_new_group_has_its_varying_slopes_integrated_out(mixture):
    frame, fit = mixture
    mean = fit.result.draws.sample.gamma[:, 0] @ [1, 0.5] @ [1, 2, 1]
    from_centre = [1, 2 - frame.x.mean(), 1 - (frame.job == "b").mean()]
    sd = np.linalg.norm(fit.result.draws.sample.sigma[:, 0] * from_centre, axis=1)
    nodes, weights = np.polynomial.hermite_e.hermegauss(100)
    expected = expit(mean[:, None] + sd[:, None] * nodes) @ weights / weights.sum()
    row = pd.DataFrame({"x": [2], "job": "b", "w": 0.5, "g": None, "kind": "first"})
    np.testing.assert_allclose(fit.predict(row).iloc[0], summarise_draws(expected), atol=1e-5)


def test_fewer_draws_and_rows_move_the_curves_by_monte_carlo_error(mixture, exact_curves):
    keys = ["predictor", "level", "scope", "group", "component", "value"]
    default_curves = exact_curves[keys].merge(mixture[1].curves)
    assert len(default_curves) == len(exact_curves)
    assert (default_curves.estimate != exact_curves.estimate).any()
    assert_agree(
        default_curves.estimate, exact_curves.estimate, compute_answer_error(exact_curves, 400)
    )


def test_bins_of_a_component_count_its_members(mixture):
    frame, fit = mixture
    actual = fit.bins.query("predictor == 'job' and component == 'second'")
    members = frame[frame.kind == "second"].groupby("job").y
    np.testing.assert_allclose(actual.observed, members.mean())
    np.testing.assert_allclose(actual.trials, members.size())
    deciles = frame.groupby(pd.qcut(frame.x, 10), observed=True)[["x", "y"]].mean()
    actual = fit.bins.query("predictor == 'x' and component == ''")
    np.testing.assert_allclose(actual[["value", "observed"]], deciles)


def test_intraclass_correlation_counts_the_varying_slopes(mixture):
    frame, fit = mixture
    variance = fit.result.draws.sample.sigma[:, 1] ** 2 @ [
        1,
        np.var(frame.x),
        np.var(frame.job == "b"),
    ]
    expected = summarise_draws(variance / (variance + np.pi**2 / 3))
    np.testing.assert_allclose(select_interval(fit.icc, component="second"), expected)


def test_glogit_at_the_logit_has_the_logistic_variance(mixture):
    shapes = replace(
        mixture[1].result.draws.sample, shape=np.array([[1.0, 1.0], [3.0, 1.0], [1.0, 2.0]])
    )
    # With lambda or alpha at 1, the variance is trigamma(the other) + trigamma(1).
    expected = np.pi**2 / 3 - np.array([0, 1 + 1 / 4, 1])
    np.testing.assert_allclose(
        compute_latent_variance(LINKS["glogit"], shapes), expected, rtol=1e-6
    )


def test_interactions_and_powers_follow_the_raw_column(quadratic_frame):
    fit = hibermimo.fit(
        quadratic_frame, outcome="y", predictors="x * job + I(x**2) + log(age) + flag", method="ml"
    )
    b = fit.estimates.set_index("term").estimate

    def compute_mean_probability(rows):
        eta = b["Intercept"] + b["x"] * rows.x + b.filter(like="I(").item() * rows.x**2
        for job in "bc":
            eta += (rows.job == job) * (b[f"job[{job}]"] + b[f"x:job[{job}]"] * rows.x)
        return expit(eta + b["log(age)"] * np.log(rows.age) + b["flag"] * rows.flag).mean()

    assert len(fit.effects) == 5
    for effect in fit.effects.itertuples():
        kind = quadratic_frame[effect.predictor].dtype.type
        high, low = (
            quadratic_frame.assign(**{effect.predictor: kind(v)})
            for v in (effect.level, effect.reference)
        )
        assert effect.estimate == pytest.approx(
            100 * (compute_mean_probability(high) - compute_mean_probability(low))
        )
    older = 100 * (
        compute_mean_probability(quadratic_frame.eval("age = age + 10"))
        - compute_mean_probability(quadratic_frame)
    )
    assert fit.effect("age", step=10).estimate.item() == pytest.approx(older)
    swapped = 100 * (
        compute_mean_probability(quadratic_frame.assign(job="b"))
        - compute_mean_probability(quadratic_frame.assign(job="c"))
    )
    assert fit.effect("job", values=("c", "b")).estimate.item() == pytest.approx(swapped)
    for keys, message in (
        ({"predictor": "ages"}, "Did you mean 'age'"),
        ({"predictor": "job", "step": 1}, "has no step"),
        ({"predictor": "job", "values": ("a", "z")}, "'z' is not a level"),
        ({"predictor": "age", "values": (1, 2, 3)}, "values must be two"),
        ({"predictor": "age", "values": (-1, 2)}, "undefined"),
    ):
        with pytest.raises(hibermimo.InputError, match=message):
            fit.effect(**keys)


def test_tied_quartiles_are_replaced_by_the_nearest_other_value():
    values = np.array([0.0, 1, 4, 9])
    assert compute_quartiles(values, np.array([90.0, 5, 3, 2])) == (0, 1)
    assert compute_quartiles(values, np.array([2.0, 3, 90, 5])) == (1, 4)
    assert compute_quartiles(values, np.array([30.0, 20, 30, 20])) == (0, 4)


def test_spline_is_followed_to_the_ends_of_its_range(quadratic_frame):
    fit = hibermimo.fit(quadratic_frame, outcome="y", predictors="bs(x, df=5)", method="ml")
    curve = fit.curves
    assert curve.value.iloc[[0, -1]].tolist() == [quadratic_frame.x.min(), quadratic_frame.x.max()]
    predicted = fit.predict(pd.DataFrame({"x": curve.value})).probability
    np.testing.assert_allclose(curve.estimate, predicted, atol=0.005)
    assert curve.estimate[12] < 0.35 and curve.estimate[[0, 24]].min() > 0.8
    assert len(fit.effects) == 1


def test_interpolated_curve_equals_the_exact_averages(quadratic_frame):
    rows = quadratic_frame.assign(
        age=quadratic_frame.age.round(), y=quadratic_frame.y * (quadratic_frame.age > 40)
    )
    fit = hibermimo.fit(rows, outcome="y", predictors="age * job", method="ml")
    curve = fit.curves.query("predictor == 'age'")
    exact = fit.average(at={"age": curve.value})
    assert len(curve) == 25
    np.testing.assert_allclose(curve.estimate, exact.estimate)
    np.testing.assert_allclose(curve[["lower", "upper"]], exact[["lower", "upper"]], atol=1e-4)


def test_binomial_counts_give_the_answers_of_their_single_trials(quadratic_frame):
    counts = quadratic_frame.groupby(["job", "flag"]).y.agg(y="sum", n="size").reset_index()
    keys = {"outcome": "y", "predictors": "job + flag", "method": "ml"}
    single, merged = (
        hibermimo.fit(quadratic_frame, **keys),
        hibermimo.fit(counts, trials="n", **keys),
    )
    for name, column in (("effects", "estimate"), ("curves", "estimate"), ("bins", "observed")):
        expected, actual = getattr(single, name)[column], getattr(merged, name)[column]
        assert len(expected) >= 3
        np.testing.assert_allclose(actual, expected, atol=1e-4, equal_nan=False)


def test_row_sample_of_a_balanced_panel_has_both_visits(monkeypatch):
    rng, patient, visit = np.random.default_rng(1), np.arange(4000) // 2, np.arange(4000) % 2
    treated = rng.integers(2, size=2000)[patient]
    y = rng.logistic(2 * visit * treated - 1 + rng.normal(size=2000)[patient]) > 0
    frame = pd.DataFrame({"y": y, "g": patient, "visit": visit, "treated": treated})
    keys = {"group": "g", "predictors": "visit * treated", "varying": "intercept", "method": "ml"}
    fit = hibermimo.fit(frame, outcome="y", **keys)
    high, low = (fit.predict(frame.assign(treated=v)).probability.mean() for v in (1, 0))
    exact = fit.effect("treated")
    assert exact.estimate.item() == pytest.approx(100 * (high - low))
    # The draws see about every fourth row, and the estimate still sees all.
    set_effect_costs(monkeypatch, thinning_cost=1, sampling_cost=400 * 1000)
    sampled = fit.effects.query("predictor == 'treated'")
    assert sampled.estimate.item() == pytest.approx(exact.estimate.item())
    unsampled = fit.effect("treated", data=frame)
    assert sampled.lower.item() != pytest.approx(unsampled.lower.item())
    sd = (exact.upper - exact.lower).item() / 4
    # A 2.5% quantile of 400 draws has an error of 0.13 sd.
    assert_agree(sampled[["lower", "upper"]], exact[["lower", "upper"]], 0.13 * sd)


@pytest.mark.parametrize(
    ("thinning_cost", "sampling_cost", "draw_count"),
    [(10**9, 10**9, 2000), (900_000, 10**9, 500), (1, 400 * 500, 400), (1, 20 * 500, 400)],
    ids=["exact", "thinned", "sampled rows", "sampled centring rows"],
)
def test_effects_table_equals_the_question_under_any_budget(
    mixture, monkeypatch, thinning_cost, sampling_cost, draw_count
):
    fit, exact = mixture[1], mixture[1].effects
    set_effect_costs(monkeypatch, thinning_cost, sampling_cost)
    table = replace(fit.answer_source).get_table("effects")
    assert np.allclose(table[INTERVAL], exact[INTERVAL]) == (draw_count == 2000)
    for name in ("x", "job", "w"):
        whole, by_component = fit.effect(name), fit.effect(name, by="component")
        # With x set, only 20 rows are distinct, which costs less.
        assert name == "x" or whole.draws.shape == (1, draw_count)
        asked = pd.concat([whole, by_component])
        rows = table[table.predictor == name]
        np.testing.assert_allclose(rows[INTERVAL], asked[INTERVAL], rtol=1e-10)
        assert (rows[["level", "reference"]].values == asked[["level", "reference"]].values).all()


def test_question_about_subgroups_never_samples_rows(mixture, monkeypatch):
    frame, fit = mixture
    set_effect_costs(monkeypatch, thinning_cost=10**9, sampling_cost=400 * 100)
    change = predict_from_posterior(fit, frame, job=1) - predict_from_posterior(fit, frame, job=0)
    by_row = 100 * (change * fit.result.draws.sample.weight[..., None]).sum(axis=1)
    expected = pd.DataFrame(by_row.T).groupby(frame.g).mean()
    np.testing.assert_allclose(fit.effect("job", by="g").draws, expected, atol=1e-9)


def test_values_that_leave_a_term_undefined_are_left_out(quadratic_frame):
    frame = quadratic_frame.assign(limit=quadratic_frame.age + 1 + quadratic_frame.x**2)
    fit = hibermimo.fit(frame, outcome="y", predictors="log(limit - age) + flag", method="ml")
    assert fit.effects.predictor.tolist() == ["flag"]
    points = fit.curves.query("predictor == 'limit'").value
    assert 0 < len(points) < 25 and points.min() > frame.age.max()
    row_count = (frame.age >= 60).sum()
    with pytest.raises(hibermimo.InputError, match=rf"\(and {row_count - 1} more\).*undefined"):
        fit.effect("limit", values=(60, 80))


def test_effect_through_group_membership_covers_the_truth():
    rng = np.random.default_rng(1)
    group, w = np.repeat(np.arange(300), 10), rng.normal(size=300)
    high = rng.random(300) < expit(w)
    y = rng.binomial(1, np.where(high, 0.8, 0.2)[group])
    fit = hibermimo.fit(
        pd.DataFrame({"g": group, "w": w[group], "y": y}),
        outcome="y",
        group="g",
        predictors="1",
        components=2,
        membership={"per": "group", "predictors": "w"},
        method="ml",
        optimiser={"starts": 5},
    )
    truth = 100 * (0.8 - 0.2) * np.ptp(expit(np.quantile(w, [0.25, 0.75])))
    _, lower, upper = select_interval(fit.effects, scope="new")  # and none within a component
    assert 5 < lower < truth < upper < 30
