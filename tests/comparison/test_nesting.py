"""Which pairs of fits get a likelihood-ratio test, and against which null distribution."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from scipy.special import expit
from simulation import build_test_model

import hibermimo
from hibermimo.comparison.chi_bar_squared import compute_cone_weights
from hibermimo.comparison.nesting import SketchedModel, find_null_distribution
from hibermimo.fitting.boundary_information import compute_boundary_information
from hibermimo.fitting.column_sketch import ColumnSketch

SETTINGS = {"outcome": "y", "method": "ml", "cores": 1}
LATENT = {"components": 2, "membership": {"per": "group"}}
LABELLED = {"components": 2, "membership": {"per": "group", "known": "kind"}}


@pytest.fixture(scope="module")
def frame():
    rng, group = np.random.default_rng(3), np.arange(320) // 4
    frame = pd.DataFrame({"g": group, "x": rng.lognormal(0, 0.5, 320), "z": rng.normal(size=320)})
    return frame.assign(
        y=(rng.logistic(frame.x - 1) > 0).astype(int),
        job=rng.choice(list("abc"), 320),
        w=rng.normal(size=80)[group],
        kind=np.array(list("ab"))[group % 2],
        h=group // 4,
    )


@pytest.fixture(scope="module")
def find_distribution(frame):
    """A function of two models' keys and any changed columns of the second. It fits neither."""

    def sketch_model(rows, keys):
        keys = {"predictors": keys} if isinstance(keys, str) else keys
        model, design = build_test_model(rows, method="ml", **keys)
        return SketchedModel(model, ColumnSketch.from_design(model, design, 24))

    return lambda sub, full, **changes: find_null_distribution(
        sketch_model(frame, sub), sketch_model(frame.assign(**changes), full)
    )


@pytest.mark.parametrize(
    ("sub", "full", "changes", "df"),
    [
        ("x", "x + z", {"x": lambda rows: np.log(rows.x)}, None),
        ("x", "x + z", {"x": lambda rows: 2000 + 12 * rows.x}, 1),
        ("x", "dose + z", {"dose": lambda rows: rows.x}, 1),
        ("x", "poly(x, 2)", {}, 1),
        ("x", "bs(x, df=4)", {}, 3),
        ("I(x**2)", "x + z", {}, None),
        ("job", "job + z", {"job": lambda rows: rows.job.replace("a", "last")}, 1),
        ("job", "job + z", {"job": lambda rows: np.roll(rows.job, 1)}, None),
        ("z + offset(x)", "z + x", {}, 1),
        ("offset(x)", "z + offset(x)", {}, 1),
        ("offset(x)", "z + offset(x)", {"x": lambda rows: 2 * rows.x}, None),
        ("(1 | h)", "z + (1 | h)", {"h": lambda rows: rows.h % 10}, None),
        ("(1 | h)", "z + (1 | site)", {"site": lambda rows: 50 - rows.h}, 1),
        ("x + (0 + x | g)", "x + (1 + z | g)", {}, None),
        ("x + (1 + x || g)", "x + z + (1 + x || g)", {"x": lambda rows: rows.x + 1}, None),
        ("x + (1 + x | g)", "x + z + (1 + x | g)", {"x": lambda rows: rows.x + 1}, 1),
        ("x + (1 + x | g)", "x + z + w + (1 + x || g)", {}, None),
        (
            "w + (1 | g)",
            {"predictors": "x", "varying": "intercept", "group_predictors": "w"},
            {},
            1,
        ),
        (LATENT | {"predictors": "x", "shared": "x"}, LATENT | {"predictors": "x"}, {}, 1),
        (LATENT | {"predictors": "x"}, LATENT | {"predictors": "x + z", "shared": "x"}, {}, None),
        (LATENT | {"predictors": ["x", "z"]}, LATENT | {"predictors": ["z + w", "x"]}, {}, 1),
        (
            LABELLED | {"predictors": ["x", "z"]},
            LABELLED | {"predictors": ["z + w", "x"]},
            {},
            None,
        ),
        (
            {"predictors": "x", "components": 2, "membership": {"per": "group", "predictors": "w"}},
            {"predictors": "x + z", "components": 2}
            | {"membership": {"per": "group", "predictors": "w"}},
            {"w": lambda rows: rows.w**3},
            None,
        ),
    ],
)
def test_nesting_is_judged_on_the_columns(find_distribution, sub, full, changes, df):
    distribution = find_distribution(sub, full, **changes)
    assert (distribution and distribution.df) == df


@pytest.mark.parametrize(
    ("sub", "full", "keys", "expected"),
    [
        ("x + (1 | g)", "x + (1 + x | g)", {}, (2, (0.5, 0.5), "mixture")),
        ("x + (1 | g)", "x + (1 + x || g)", {}, (1, (0.5, 0.5), "mixture")),
        ("x + (1 | g)", "x + (1 | g) + (1 | h)", {}, (1, (0.5, 0.5), "mixture")),
        ("x + (1 + x || g)", "x + (1 + x | g)", {}, (1, (1,), "chi-squared")),
        ("x", "x + (1 | g)", LABELLED, (2, (0.25, 0.5, 0.25), "mixture")),
        ("x", "x + (1 | g)", LATENT, (2, (0.5, 0.5), "bound")),
        ("x", "x + (1 | g)", LATENT | {"shared": "sigma"}, (1, (0.5, 0.5), "mixture")),
    ],
)
def test_only_variances_that_are_zero_are_on_a_boundary(
    find_distribution, sub, full, keys, expected
):
    sub_keys = {key: value for key, value in keys.items() if key != "shared"}
    actual = find_distribution(sub_keys | {"predictors": sub}, keys | {"predictors": full})
    assert (actual.df, actual.weights, actual.kind) == expected


def test_isotropic_information_gives_the_weights_of_a_circular_cone():
    outer, inner = (2 - np.sqrt(2)) / 4, np.sqrt(2) / 4
    assert compute_cone_weights(np.diag([1, 1, 0.5])) == pytest.approx((outer, inner, inner, outer))
    assert compute_cone_weights(np.ones((3, 3))) is None


def test_cone_weights_equal_the_shares_of_projected_normal_draws():
    rng, count = np.random.default_rng(1), 200_000
    information = np.array([[3, 1.2, 0.5], [1.2, 1, -0.2], [0.5, -0.2, 0.8]])
    estimates = rng.multivariate_normal(np.zeros(3), np.linalg.inv(information), count)
    a, b, c = estimates.T
    u, v, w = (estimates @ information).T
    interior, apex = ((a > 0) & (4 * a * b > c**2)).mean(), ((u < 0) & (u * v > w**2)).mean()
    weights = compute_cone_weights(information)
    assert (weights[3], weights[0]) == pytest.approx((interior, apex), abs=5 * 0.5 / count**0.5)

    root = np.linalg.cholesky(information[:2, :2]).T
    ranks = [(optimize.nnls(root, draw)[0] > 0).sum() for draw in rng.normal(size=(10_000, 2))]
    expected = np.bincount(ranks) / 10_000
    assert compute_cone_weights(information[:2, :2]) == pytest.approx(expected, abs=5 * 0.005)


@pytest.fixture(scope="module")
def pair_fit(frame):
    return hibermimo.fit(frame, predictors="x + (1 + x | g)", **SETTINGS)


def test_boundary_information_is_the_covariance_of_simulated_scores(frame, pair_fit):
    design, count = pair_fit.answer_source.rows.design, 20_000
    z = design.x @ pair_fit.model.random_terms[0].basis.T
    p = expit(design.x @ pair_fit.result.maximum.beta[0, 0])
    residuals = (np.random.default_rng(1).random((count, len(p))) < p) - p
    sums = np.einsum("sgi,gie->esg", residuals.reshape(count, -1, 4), z.reshape(-1, 4, 2))
    scores = np.column_stack(
        [
            ((sums[a] * sums[b]).sum(axis=1) - p * (1 - p) @ (z[:, a] * z[:, b])) / 2
            for a, b in ((0, 0), (1, 1), (0, 1))
        ]
    )
    nuisance = residuals @ design.x
    scores -= nuisance @ np.linalg.lstsq(nuisance, scores)[0]
    products = scores[:, :, None] * scores[:, None]
    error = compute_boundary_information(pair_fit.result, design) - products.mean(axis=0)
    assert (np.abs(error) < 5 * products.std(axis=0) / count**0.5).all()


def test_loaded_fits_give_the_same_test_and_none_without_a_sketch(frame, pair_fit, tmp_path):
    fits = {"plain": hibermimo.fit(frame, predictors="x", **SETTINGS), "pair": pair_fit}
    expected = hibermimo.compare(fits).set_index("model")
    statistic = 2 * (expected.log_likelihood["pair"] - expected.log_likelihood["plain"])
    information = compute_boundary_information(pair_fit.result, pair_fit.answer_source.rows.design)
    tails = stats.chi2.sf(statistic, [1, 2, 3])
    assert statistic > 1e-3 and expected.lrt_reference["pair"] == "mixture"
    assert expected.lrt_p["pair"] == pytest.approx(tails @ compute_cone_weights(information)[1:])

    for name, fit in fits.items():
        fit.save(tmp_path / name)
    loaded = {name: hibermimo.load(tmp_path / name) for name in fits}
    for mixed in (loaded, fits | {"pair": loaded["pair"]}, loaded | {"pair": pair_fit}):
        actual = hibermimo.compare(mixed).set_index("model")
        assert actual.lrt_p["pair"] == pytest.approx(expected.lrt_p["pair"])
    loaded["plain"].answer_source.fingerprint.sketch = None
    assert "lrt_p" not in hibermimo.compare(loaded)
