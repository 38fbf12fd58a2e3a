"""Averages, effects and joint tests under a sampling design, against a direct linearisation."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

import hibermimo

ML = {"outcome": "y", "method": "ml", "cores": 1}
DESIGN = ML | {"weights": "w", "strata": "stratum", "clusters": "psu"}
# Five standard errors of an sd from 500 antithetic pairs.
SD_TOLERANCE = 5 * 0.032


def simulate_survey(stratum_count=15, cluster_size=40):
    """Simulate two clusters in each stratum, which differ in `x` and beyond it."""
    rng = np.random.default_rng(1)
    psu = np.repeat(np.arange(2 * stratum_count), cluster_size)
    x, unexplained = rng.normal(size=(2, 2 * stratum_count))[:, psu]
    frame = pd.DataFrame({"psu": psu, "stratum": psu // 2, "w": rng.uniform(1, 4, len(psu))})
    frame["x"], frame["job"] = x + rng.normal(size=len(psu)), rng.choice(list("abcd"), len(psu))
    frame["region"] = np.where(frame.stratum < 3, "north", "south")
    log_odds = 1.5 * frame.x + (frame.job == "b") + 0.3 * unexplained
    return frame.assign(y=1 * (rng.logistic(log_odds) > 0))


def compute_covariance(influence, frame, unit="psu"):
    """Return the with-replacement covariance of the sums of `influence`, by (row, column)."""
    totals = pd.DataFrame(influence).groupby([frame.stratum, frame[unit]]).sum()
    strata = [rows.to_numpy() for _, rows in totals.groupby(level=0)]
    return sum(len(rows) * np.atleast_2d(np.cov(rows.T)) for rows in strata)


def build_matrix(frame):
    dummies = [frame.job == job for job in "bcd"]
    return np.column_stack([np.ones(len(frame)), frame.x, *dummies]).astype(float)


def compute_coefficient_influence(fit, frame):
    x, weight = build_matrix(frame), frame.w.to_numpy()
    p = expit(x @ fit.estimates.estimate.to_numpy())
    information = x.T @ (x * (weight * p * (1 - p))[:, None])
    return (x * (weight * (frame.y.to_numpy() - p))[:, None]) @ np.linalg.inv(information)


def compute_mean_influence(fit, frame, scenario, in_domain=1):
    """Return each row's influence on a mean, through the coefficients and as a row of the mean."""
    x, weight = build_matrix(frame.assign(**scenario)), (frame.w * in_domain).to_numpy()
    p, weight = expit(x @ fit.estimates.estimate.to_numpy()), weight / weight.sum()
    gradient = (weight * p * (1 - p)) @ x
    return compute_coefficient_influence(fit, frame) @ gradient, weight * (p - weight @ p)


def compute_se(influence, frame, unit="psu"):
    return np.sqrt(compute_covariance(influence, frame, unit).item())


@pytest.fixture(scope="module")
def frame():
    return simulate_survey()


@pytest.fixture(scope="module")
def fit(frame):
    return hibermimo.fit(frame, predictors="x + job", **DESIGN)


def test_an_average_has_the_rows_variance_over_the_sample_and_not_over_a_census(frame, fit):
    coefficient_part, row_part = compute_mean_influence(fit, frame, {})
    full_se, census_se = (compute_se(coefficient_part + row_part * k, frame) for k in (1, 0))
    assert full_se * (1 - SD_TOLERANCE) > census_se * (1 + SD_TOLERANCE)
    average = fit.average().iloc[0]
    assert average.sd == pytest.approx(full_se, rel=SD_TOLERANCE)
    margin = (average.upper - average.lower) / 2
    assert margin == pytest.approx(stats.t.isf(0.025, 15) * full_se, rel=SD_TOLERANCE)
    census = fit.average(data=frame, weights="w").iloc[0]
    assert census.estimate == pytest.approx(average.estimate)
    assert census.sd == pytest.approx(census_se, rel=SD_TOLERANCE)


def test_margins_their_differences_and_the_tables_share_the_linearisation(frame, fit):
    influence = [sum(compute_mean_influence(fit, frame, {"job": job})) for job in "abcd"]
    margins = fit.average(at={"job": list("abcd")})
    expected = [compute_se(values, frame) for values in influence]
    np.testing.assert_allclose(margins.sd, expected, rtol=SD_TOLERANCE)
    effect, se = fit.effect("job").iloc[0], compute_se(influence[1] - influence[0], frame)
    assert effect.sd == pytest.approx(100 * se, rel=SD_TOLERANCE)
    assert margins.difference(1, 0).sd.item() == pytest.approx(effect.sd / 100)
    statistic = stats.t.isf(0.025, 15) * effect.estimate / (effect.estimate - effect.lower)
    assert effect.p_value == pytest.approx(2 * stats.t.sf(statistic, 15))
    limits = ["lower", "upper"]
    curve = fit.curves.query("predictor == 'job'")  # from thinned draws
    np.testing.assert_allclose(
        curve.upper - curve.lower, margins.upper - margins.lower, rtol=SD_TOLERANCE
    )
    np.testing.assert_allclose(
        fit.effects.query("predictor == 'job'")[limits], fit.effect("job")[limits]
    )


def test_a_subgroup_is_a_domain_with_its_own_degrees_of_freedom(frame, fit):
    averages = fit.average(by="region").set_index("region")
    for region, degrees in (("north", 3), ("south", 12)):
        is_inside = frame.region == region
        influence = sum(compute_mean_influence(fit, frame, {}, is_inside))
        se = compute_se(influence, frame)
        row = averages.loc[region]
        assert row.sd == pytest.approx(se, rel=SD_TOLERANCE)
        log_odds_margin = np.diff(stats.logistic.ppf([row.lower, row.upper])).item() / 2
        t = np.where(is_inside, *stats.t.isf(0.025, [degrees, 15]))
        expected = compute_se(t * influence, frame) / (row.estimate * (1 - row.estimate))
        assert log_odds_margin == pytest.approx(expected, rel=SD_TOLERANCE)


def test_a_subgroup_that_borrows_nothing_has_the_interval_of_its_own_fit(frame):
    by_region = hibermimo.fit(frame, predictors="region", **DESIGN).average(by="region").iloc[0]
    kept = (
        hibermimo.fit(frame, predictors="1", keep={"region": "north"}, **DESIGN).average().iloc[0]
    )
    assert by_region.upper - by_region.lower == pytest.approx(
        kept.upper - kept.lower, rel=SD_TOLERANCE
    )


def test_rows_that_outnumber_the_draws_keep_their_variance():
    frame = simulate_survey(cluster_size=100).reset_index(names="person")
    fit = hibermimo.fit(frame, predictors="x + job", weights="w", strata="stratum", **ML)
    se = compute_se(sum(compute_mean_influence(fit, frame, {})), frame, "person")
    assert fit.average().sd.item() == pytest.approx(se, rel=SD_TOLERANCE)


def test_drawn_group_effects_count_for_one_group_and_not_again_for_a_population():
    rng, group = np.random.default_rng(2), np.repeat(np.arange(400), 3)
    frame = pd.DataFrame({"g": group, "stratum": 0})
    frame["y"] = 1 * (rng.logistic(1.3 * rng.normal(size=400)[group]) > 0)
    fit = hibermimo.fit(frame, predictors="1 + (1 | g)", clusters="g", **ML)
    se = compute_se((frame.y - frame.y.mean()) / len(frame), frame, "g")
    # The draws' sd has no Monte Carlo error here, since each unit has its own orthogonal noise.
    assert fit.average().sd.item() == pytest.approx(se, rel=0.03)
    by_group, predictions = fit.average(by="g"), fit.predict(frame[::3])
    np.testing.assert_allclose(
        by_group[["lower", "upper"]], predictions[["lower", "upper"]], 0, 1e-6
    )


def test_a_domain_without_events_has_a_narrow_upper_limit(frame):
    rows = frame.assign(y=frame.y * (frame.region == "south"))
    north = hibermimo.fit(rows, predictors="region", **DESIGN).average(by="region").iloc[0]
    assert north.lower < 1e-6
    # The limit of Korn and Graubard (1998), for 240 rows and 3 degrees of freedom, is 0.04.
    assert 3 / 240 < north.upper < 0.1


@pytest.mark.parametrize("keys", [ML, DESIGN], ids=["plain", "design"])
@pytest.mark.parametrize("random_term", ["", " + (1 | psu)"])
def test_many_coefficients_do_not_shift_the_interval_of_a_prevalence(frame, keys, random_term):
    rng = np.random.default_rng(3)
    rows = frame.assign(y=1 * (rng.random(len(frame)) < 0.15), cell=frame.index % 24)
    keys = keys | ({"group_weights": "mean"} if random_term and "weights" in keys else {})
    average = hibermimo.fit(rows, predictors="C(cell)" + random_term, **keys).average().iloc[0]
    # Uncorrected, the draws lie 24 (1 - 2p) / (2n) too high, which is 0.7 standard errors.
    midpoint = (average.lower + average.upper) / 2
    assert abs(midpoint - average.estimate) < 0.35 * average.sd


def test_a_joint_test_is_the_adjusted_f_also_after_saving(frame, fit, tmp_path):
    covariance = compute_covariance(compute_coefficient_influence(fit, frame), frame)[2:, 2:]
    coefficients = fit.estimates.estimate.to_numpy()[2:]
    statistic = coefficients @ np.linalg.solve(covariance, coefficients)
    expected = [statistic, stats.f.sf(statistic * 13 / (3 * 15), 3, 13)]
    row = fit.tests.set_index("term").loc["job", ["statistic", "p_value"]]
    np.testing.assert_allclose(row.astype(float), expected, rtol=1e-5)
    fit.save(tmp_path / "fit")
    loaded, keys = hibermimo.load(tmp_path / "fit"), {"data": frame, "weights": "w"}
    pd.testing.assert_frame_equal(
        pd.DataFrame(loaded.effect("job", **keys)), pd.DataFrame(fit.effect("job", **keys))
    )


def test_no_joint_test_has_more_coefficients_than_degrees_of_freedom(frame):
    fit = hibermimo.fit(frame.query("stratum < 2"), predictors="job", **DESIGN)
    assert fit.tests.query("df > 1").p_value.isna().all()


@pytest.mark.parametrize("keys", [ML, DESIGN], ids=["plain", "design"])
def test_no_joint_test_depends_on_a_reference_level_or_an_origin(frame, keys):
    rows = frame.assign(
        shift=np.resize(list("uvw"), len(frame)), sex=np.resize(list("fm"), len(frame))
    )
    recodings = [(rows, {}), (rows.assign(x=rows.x + 5), {"job": "c", "shift": "w", "sex": "m"})]
    first, second = (
        hibermimo.fit(table, predictors="job * (x + shift + sex)", categorical=levels, **keys)
        .tests.query("df > 1 or term == 'sex'")
        .set_index("term")
        for table, levels in recodings
    )
    assert first.index.tolist() == ["job", "shift", "sex", "job:x", "job:shift", "job:sex"]
    np.testing.assert_allclose(first.p_value, second.p_value, rtol=1e-4, equal_nan=False)
