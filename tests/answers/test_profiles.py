"""Class profiles of simulated data, against the truth, closed forms and numerical linearisation."""

import json
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from latent_classes import (
    ITEM_PROBABILITIES,
    ITEMS,
    SHARES,
    compute_joint_probability,
    simulate_item_table,
)
from monte_carlo import assert_agree
from scipy import stats
from scipy.special import expit

import hibermimo
from hibermimo.answers.class_regression import ClassRegression
from hibermimo.answers.profiles import ClassifiedUnits, MembershipModel
from hibermimo.model.sampling_units import SamplingUnits

SETTINGS = {"outcome": ITEMS, "components": 2, "method": "ml", "missing": "drop"}


def simulate_items(classes, rng, probabilities=ITEM_PROBABILITIES):
    responses = rng.random((len(classes), len(ITEMS))) < probabilities[classes]
    return pd.DataFrame(responses.astype(float), columns=ITEMS)


def assert_recovers_class_means(fit, frame, classes, complete_columns):
    profile = fit.profile(frame, list(complete_columns))
    expected = complete_columns.groupby(classes).mean().to_numpy().T.ravel()
    assert_agree(profile.estimate, expected, profile.sd)
    return profile, expected


@pytest.fixture(scope="module")
def dropout_fit():
    """People leave after an event more often than after none."""
    rng = np.random.default_rng(1)
    classes = rng.choice(2, 4000, p=SHARES)
    frame = simulate_items(classes, rng)
    for last, item in pairwise(ITEMS):
        leaves = rng.random(len(frame)) < np.where(frame[last] == 1, 0.25, 0.05)
        frame[item] = frame[item].mask(frame[last].isna() | leaves)
    complete = pd.DataFrame(
        {
            "dropped": frame.E.isna().astype(float),
            "skewed": rng.exponential(1 + classes),
            "final": rng.normal(classes),
        }
    )
    frame = frame.join(complete.assign(final=complete.final.mask(frame.E.isna())))
    return hibermimo.fit(frame, **SETTINGS), frame, classes, complete


def test_dropout_on_the_last_outcome_biases_no_profile(dropout_fit):
    profile, expected = assert_recovers_class_means(*dropout_fit)
    assert (abs(profile.naive - expected) > 4 * profile.sd)[2:].any()
    assert set(profile.method) == {"two_step"} and set(profile.adjusted_for) == {"patterns"}


def test_a_loaded_fit_gives_the_same_profile(dropout_fit, tmp_path):
    frame, classes, complete = (values[:600] for values in dropout_fit[1:])
    fit = hibermimo.fit(frame, **SETTINGS)
    fit.save(tmp_path)
    pd.testing.assert_frame_equal(
        hibermimo.load(tmp_path).profile(frame, list(complete)),
        fit.profile(frame, list(complete)),
        rtol=1e-4,
    )
    path = tmp_path / "answers/origin.json"
    fingerprint = json.loads(path.read_text())
    del fingerprint["has_balanced_groups"], fingerprint["group_patterns"]
    path.write_text(json.dumps(fingerprint))
    earlier_fit, columns = hibermimo.load(tmp_path), complete[["skewed", "final"]]
    profile, _ = assert_recovers_class_means(earlier_fit, frame, classes, columns)
    assert set(profile.method) == {"two_step"} and set(profile.adjusted_for) == {""}


def test_people_with_one_uninformative_wave_do_not_distort_dropout_rates():
    rng = np.random.default_rng(2)
    classes, age = rng.choice(2, 4000, p=SHARES), rng.normal(size=4000)
    probabilities = np.array([[0.5, 0.2, 0.2, 0.2, 0.2], [0.5, 0.8, 0.8, 0.8, 0.8]])
    dropped = rng.random(4000) < expit(age)
    complete = pd.DataFrame({"dropped": 1.0 * dropped, "age": age})
    frame = simulate_items(classes, rng, probabilities).join(complete)
    frame.loc[dropped, ITEMS[1:]] = np.nan
    fit = hibermimo.fit(frame, **SETTINGS)
    profile, _ = assert_recovers_class_means(fit, frame, classes, complete)
    assert (profile.sd < 0.05).all()
    among_dropouts = fit.profile(frame.assign(age=frame.age.where(dropped)), "age")
    assert among_dropouts[["estimate", "lower", "p_value"]].isna().all(axis=None)


def test_classes_that_are_not_separated_have_no_regression():
    probability = np.random.default_rng(3).uniform(0.6, 0.9, 100)
    probability = np.column_stack([probability, 1 - probability])
    never_modal, no_covariates = np.tile([1.0, 0.0], (100, 1)), np.empty((100, 0))
    assert not ClassRegression.from_units(probability, never_modal, no_covariates, np.ones(100))


def test_a_column_may_depend_on_the_predictors_of_membership():
    rng = np.random.default_rng(4)
    age = rng.integers(-2, 3, 4000).astype(float)
    classes = 1 * (rng.random(4000) < expit(age - 0.6))
    complete = pd.DataFrame({"age": age, "income": rng.normal(age + classes)})
    frame = simulate_items(classes, rng).join(complete)
    fit = hibermimo.fit(frame, membership={"per": "group", "predictors": "age"}, **SETTINGS)
    profile, _ = assert_recovers_class_means(fit, frame, classes, complete)
    posterior = fit.classify().probability.to_numpy().reshape(-1, 2)
    np.testing.assert_allclose(profile.estimate[:2], age @ posterior / posterior.sum(axis=0))


def test_errors_equal_the_numerical_linearisation_of_both_steps():
    rng = np.random.default_rng(5)
    classes = rng.choice(2, 10_000, p=SHARES)
    frame = simulate_items(classes, rng).assign(
        ill=1.0 * (rng.random(10_000) < 0.05 + 0.9 * classes)
    )
    cells = frame.value_counts().reset_index()
    y, ill, counts = cells[ITEMS].to_numpy(), cells.ill.to_numpy(), cells["count"].to_numpy()

    def estimate_means(weight):
        shares, probabilities = SHARES, ITEM_PROBABILITIES
        for _ in range(150):
            joint = compute_joint_probability(y, shares, probabilities)
            posterior = joint / joint.sum(axis=1, keepdims=True)
            shares = weight @ posterior / weight.sum()
            probabilities = (posterior.T * weight) @ y / (weight @ posterior)[:, None]
        modal = np.eye(2)[posterior.argmax(axis=1)].T * weight
        return np.linalg.solve(modal @ posterior, modal @ ill)

    expected = estimate_means(counts)
    influence = [
        (estimate_means(counts + step) - expected) / 0.01 for step in 0.01 * np.eye(len(y))
    ]
    profile = hibermimo.fit(frame, **SETTINGS).profile(frame, "ill")
    np.testing.assert_allclose(profile.estimate, expected, atol=1e-4)
    # The information and the scores' variance differ by a few times 1 / sqrt(10,000).
    np.testing.assert_allclose(profile.sd, np.sqrt(counts @ np.square(influence)), rtol=0.05)


@pytest.fixture(scope="module")
def labelled_people():
    """Everyone's class is known, so a profile is a plain comparison of subgroups."""
    rng = np.random.default_rng(6)
    cluster, classes = np.arange(360) // 20, rng.choice(3, 360)
    return simulate_items(classes % 2, rng).assign(
        label=np.array(list("abc"))[classes],
        stratum=cluster // 3,
        psu=cluster % 3,
        weight=rng.uniform(1, 3, 360),
        kept=1 * (cluster != 0),
        score=np.where(np.isin(cluster, [4, 15, 16, 17]), np.nan, rng.normal(cluster // 3)),
        rare=1 * (rng.random(360) < 0.05 * classes),
    )


LABELLED = SETTINGS | {"components": 3, "membership": {"per": "group", "known": "label"}}


def test_a_survey_profile_is_a_domain_of_the_stratified_design(labelled_people):
    frame = labelled_people
    design = {"weights": "weight", "strata": "stratum", "clusters": "psu", "keep": {"kept": [1]}}
    fit = hibermimo.fit(frame, **design, **LABELLED)
    weights = pd.get_dummies(frame.label).mul(
        frame.weight * frame.kept * frame.score.notna(), axis=0
    )
    weights, score = (weights / weights.sum()).to_numpy(), frame.score.fillna(0).to_numpy()
    means = score @ weights
    totals = (weights * (score[:, None] - means)).reshape(6, 3, 20, 3).sum(axis=2)
    covariance = sum(3 * np.cov(stratum.T) for stratum in totals)
    df, contrasts = 13 - 5, np.array([[1, -1, 0], [1, 0, -1]])
    wald = (
        contrasts @ means @ np.linalg.solve(contrasts @ covariance @ contrasts.T, contrasts @ means)
    )
    profile = fit.profile(frame, "score")
    np.testing.assert_allclose(profile.estimate, means)
    np.testing.assert_allclose(profile.sd, np.sqrt(np.diag(covariance)))
    np.testing.assert_allclose(profile.upper, means + stats.t.ppf(0.975, df) * profile.sd)
    np.testing.assert_allclose(profile.p_value, stats.f.sf(wald * (df - 1) / (2 * df), 2, df - 1))
    with pytest.raises(hibermimo.InputError, match="'psu': the value is missing"):
        fit.profile(frame.assign(psu=frame.psu.mask(frame.index == 99)), "score")


def test_a_group_counts_by_its_own_weight(labelled_people, tmp_path):
    people = labelled_people.reset_index()[["index", "weight", "rare"]]
    rows = labelled_people.reset_index().melt(["index", "label", "weight"], ITEMS, "question", "y")
    rows["final_weight"] = rows.weight * (1 + rows["index"] % 4)
    keys = {"outcome": "y", "group": "index", "weights": "final_weight", "group_weights": "weight"}
    fit = hibermimo.fit(rows, predictors="question", **LABELLED | keys)
    fit.save(tmp_path)
    expected = [
        np.average(part.rare, weights=part.weight) for _, part in labelled_people.groupby("label")
    ]
    loaded_fit = hibermimo.load(tmp_path)
    for profile in (fit.profile(people, "rare"), loaded_fit.profile(people, "rare")):
        np.testing.assert_allclose(profile.estimate, expected, atol=1e-12)
    with pytest.raises(hibermimo.InputError, match="positive weight"):
        loaded_fit.profile(people.assign(weight=0), "rare")


def test_a_share_of_known_classes_has_wilsons_interval(labelled_people):
    profile = hibermimo.fit(labelled_people, **LABELLED).profile(labelled_people, "rare")
    expected = [
        stats.binomtest(int(rare.sum()), len(rare)).proportion_ci(method="wilson")
        for _, rare in labelled_people.groupby("label").rare
    ]
    assert profile.estimate[0] == pytest.approx(0)
    # Student's t on 359 degrees of freedom and n / (n - 1) each add under 1% to the variance.
    np.testing.assert_allclose(profile[["lower", "upper"]], expected, rtol=0.015, atol=1e-9)


def test_integer_weights_give_the_estimates_of_counts():
    frame = simulate_item_table(300).assign(
        B=lambda rows: rows.B.mask(rows.index % 4 == 0), n=lambda rows: 1 + rows.ill + rows.A
    )
    weighted, counted = (
        hibermimo.fit(frame, **{key: "n"}, **SETTINGS).profile(frame, ["age", "ill"])
        for key in ("weights", "counts")
    )
    columns = ["estimate", "naive"]
    np.testing.assert_allclose(weighted[columns], counted[columns], rtol=1e-4)


def test_a_mixture_of_rows_has_a_profile_also_when_loaded(tmp_path):
    rng = np.random.default_rng(7)
    classes, x, trials = (
        rng.choice(2, 1500, p=SHARES),
        rng.normal(size=1500),
        rng.integers(1, 9, 1500),
    )
    complete = pd.DataFrame({"score": rng.normal(classes), "size": 1.0 * trials})
    frame = complete.assign(x=x, n=trials, y=rng.binomial(trials, expit(x + 3 * classes - 1.5)))
    frame.loc[0, "y"] = np.nan
    fit = hibermimo.fit(
        frame,
        **SETTINGS | {"outcome": "y", "membership": {"per": "row"}},
        trials="n",
        predictors="x",
    )
    profile, _ = assert_recovers_class_means(fit, frame, classes, complete)
    fit.save(tmp_path)
    loaded_profile = hibermimo.load(tmp_path).profile(frame, list(complete))
    pd.testing.assert_frame_equal(loaded_profile, profile, rtol=1e-4)


def test_a_fit_of_format_2_has_a_profile():
    fit = hibermimo.load(Path(__file__).parents[1] / "reference/format-2/ml-mixture")
    frame = pd.DataFrame({"g": [f"g{index}" for index in range(10)], "size": np.arange(10.0)})
    profile = fit.profile(frame, "size")
    # Groups 0 to 5 and 6 to 9 were simulated with opposite slopes, and 120 trials each.
    np.testing.assert_allclose(profile.estimate, [2.5, 7.5], atol=0.01)
    assert (profile.lower < profile.estimate).all()


def test_share_of_a_tiny_class_has_a_lower_limit_beyond_one_sd():
    """Three sure members stayed, and four possible ones left: the patterns fit the column."""
    probability = np.r_[np.ones(3), np.full(4, 0.15), np.zeros(37)]
    dropped = np.r_[np.zeros(3), np.ones(6), np.zeros(35)]
    posterior, codes = np.column_stack([1 - probability, probability]), np.arange(44)
    membership = MembershipModel(
        posterior, np.zeros((1, 2, 44)), np.empty((44, 0)), posterior, np.empty((1, 2, 0))
    )
    sampling_units = SamplingUnits.from_codes(codes, 0 * codes)
    units = ClassifiedUnits("12", membership, np.ones(44), sampling_units, dropped[:, None], False)
    profile = units.profile_columns(pd.DataFrame({"dropped": dropped, "stayed": 1 - dropped}))
    left, stayed = profile.iloc[1], profile.iloc[3]
    assert left.estimate == pytest.approx(0.6 / 3.6)
    assert 0 < left.lower < left.estimate - left.sd
    assert (stayed.lower, stayed.upper) == pytest.approx((1 - left.upper, 1 - left.lower))


def test_errors_under_clusters_equal_a_jackknife_of_both_steps():
    """Clusters shift the items and the column together, which correlates the two steps."""
    rng, cluster = np.random.default_rng(1), np.repeat(np.arange(20), 150)
    classes, shift = rng.choice(2, len(cluster), p=SHARES), rng.normal(size=20)[cluster]
    log_odds = np.where(classes, -0.9, 0.9) + 0.4 * shift
    frame = pd.DataFrame(rng.logistic(log_odds, size=(5, len(cluster))).T > 0, columns=ITEMS)
    frame = frame.assign(cluster=cluster.astype(str), score=3 * classes + 0.1 * shift)
    keys = SETTINGS | {"optimiser": {"starts": 2}, "cores": 1}
    estimates = [
        hibermimo.fit(rows, **keys).profile(rows, ["score"]).estimate.sort_values()
        for rows in (frame[cluster != index] for index in range(20))
    ]
    profile = hibermimo.fit(frame, clusters="cluster", **keys).profile(frame, ["score"])
    expected = np.sqrt(19 * np.var(estimates, axis=0))
    np.testing.assert_allclose(profile.sort_values("estimate").sd, expected, rtol=5 * 0.032)


def test_a_loaded_fit_refuses_other_weights_than_the_fitted_ones(tmp_path):
    rng = np.random.default_rng(1)
    frame = simulate_items(rng.choice(2, 300, p=SHARES), rng).assign(
        id=range(300), w=rng.uniform(1, 3, 300), score=rng.normal(size=300)
    )
    hibermimo.fit(frame, group="id", weights="w", **SETTINGS).save(tmp_path)
    loaded = hibermimo.load(tmp_path)
    assert len(loaded.profile(frame, ["score"])) == 2
    with pytest.raises(hibermimo.InputError, match="weights differ from the fitted ones"):
        loaded.profile(frame.assign(w=frame.w**2), ["score"])
