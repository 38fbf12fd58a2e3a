"""A domain's standard errors, against a NumPy sandwich over the whole simulated sample."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from simulation import build_test_model

import hibermimo
from hibermimo.errors import InputError
from hibermimo.model.sampling_units import SamplingUnits

KEYS = {"outcome": "y", "predictors": "x", "method": "ml", "weights": "w", "strata": "stratum"}


@pytest.fixture
def frame():
    """Six strata of three clusters. The domain has no, one, two or three of a stratum's."""
    rng, cluster = np.random.default_rng(5), np.repeat(np.arange(18), 20)
    x = rng.normal(size=len(cluster))
    is_in_domain = np.isin(cluster, [3, 6, 7, 9, 10, 11, 12, 14, 15, 16, 17])
    return pd.DataFrame(
        {
            "stratum": np.array(["north", "east", "south", "west", "coast", "hills"])[cluster // 3],
            "psu": cluster % 3,
            "g": cluster,
            "x": x,
            "y": 1 * (rng.random(len(x)) < expit(x + rng.normal(size=18)[cluster])),
            "w": rng.uniform(1, 4, len(x)),
            "domain": 1 * (is_in_domain & (rng.random(len(x)) < 0.8)),
        }
    )


def compute_domain_errors(frame, coefficients, unit):
    x, weight = np.column_stack([np.ones(len(frame)), frame.x]), frame.w * frame.domain
    p = expit(x @ coefficients)
    scores = pd.DataFrame(x * (weight * (frame.y - p)).to_numpy()[:, None], frame.index)
    totals = scores.groupby([frame.stratum, unit]).sum()
    middle = sum(len(part) * np.cov(part.T) for _, part in totals.groupby(level=0))
    bread = np.linalg.inv(x.T * (weight * p * (1 - p)).to_numpy() @ x)
    return np.sqrt(np.diag(bread @ middle @ bread))


@pytest.mark.parametrize("clusters", ["psu", None])
@pytest.mark.parametrize("route", ["keep", "zero weights", "missing"])
def test_units_outside_a_domain_stay_in_the_variance(frame, route, clusters):
    rows, keys = {
        "keep": (frame, {"keep": {"domain": 1}}),
        "zero weights": (frame.assign(w=frame.w * frame.domain), {}),
        "missing": (frame.assign(x=frame.x.where(frame.domain == 1)), {"missing": "drop"}),
    }[route]
    fit = hibermimo.fit(rows, clusters=clusters, **KEYS, **keys)
    unit = frame.psu if clusters else frame.index
    expected = compute_domain_errors(frame, fit.estimates.estimate.to_numpy(), unit)
    np.testing.assert_allclose(fit.estimates.sd, expected, rtol=1e-6)
    assert fit.record.design_df == (11 if clusters else frame.domain.sum()) - 5


def test_keep_and_the_design_may_be_in_the_group_table(frame, tmp_path):
    frame["domain"] = frame.groupby("g").domain.transform("max")
    names = ["stratum", "psu", "domain"]
    groups = frame.groupby("g")[names].first().reset_index()
    groups.loc[len(groups)] = [99, "east", 7, 0]  # has no rows, so it was not sampled
    keys = KEYS | {"clusters": "psu", "group": "g", "keep": {"domain": 1}}
    fit = hibermimo.fit(frame.drop(columns=names), groups=groups, **keys)
    expected = compute_domain_errors(frame, fit.estimates.estimate.to_numpy(), frame.psu)
    np.testing.assert_allclose(fit.estimates.sd, expected, rtol=1e-6)
    fit.save(tmp_path / "fit")
    assert hibermimo.load(tmp_path / "fit").model.encoder.stratum_sizes == [3] * 5


def get_stratum_sizes(frame, **keys):
    model, design = build_test_model(
        frame, strata="stratum", keep={"domain": 1}, method="ml", **{"predictors": "x"} | keys
    )
    return SamplingUnits.from_design(model, design).stratum_sizes.tolist()


def test_rows_outside_the_domain_may_have_blank_or_respelled_cells(frame):
    outside = frame.index[frame.domain == 0]
    frame = frame.assign(psu="Site " + frame.psu.astype(str)).astype({"x": object})
    frame.loc[outside, "x"] = "refused"
    frame.loc[outside, "stratum"] = frame.stratum.str.upper()
    frame.loc[outside[::2], "psu"] = frame.psu.str.lower()
    frame.loc[outside[::5], "psu"] = None
    frame.loc[outside[::7], "stratum"] = None
    assert get_stratum_sizes(frame, clusters="psu") == [3] * 5


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"predictors": "x + (1 | g)"}, 3),
        ({"predictors": "x + (1 | pair) + (1 | g)"}, 3),
        ({"components": 2, "membership": {"per": "group"}}, 3),
        ({"counts": "n"}, 60),
        ({"counts": "two_clusters", "clusters": "psu"}, 2),
        ({"outcome": ["y", "z"], "group": None, "predictors": "item"}, 60),
        ({"outcome": ["y", "z"], "group": None, "predictors": "item", "counts": "twice"}, 120),
    ],
)
def test_every_kind_of_sampling_unit_is_counted_in_the_whole_file(frame, keys, expected):
    frame = frame.assign(
        pair=frame.index // 5, n=frame.index % 3, two_clusters=frame.psu < 2, twice=2, z=frame.x > 0
    )
    frame = frame.astype({"two_clusters": int, "z": int})
    assert get_stratum_sizes(frame, **keys) == [expected] * 5


def test_a_stratum_is_a_singleton_only_in_the_whole_file(frame):
    with pytest.raises(InputError, match="1 of the strata in 'stratum' have a single"):
        get_stratum_sizes(frame[~frame.g.isin([4, 5])], clusters="psu")
    with pytest.raises(InputError, match="the rows have a single sampling unit"):
        get_stratum_sizes(frame.assign(domain=1 * (frame.g == 3)), clusters="psu")
