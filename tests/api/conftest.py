import pytest
from simulation import simulate_mixture_table

import hibermimo


@pytest.fixture(scope="package")
def frame():
    return simulate_mixture_table(400, 8)


@pytest.fixture(scope="package")
def keys():
    return {"outcome": "y", "group": "g", "predictors": "x + job"}


@pytest.fixture(scope="package")
def fits(frame, keys):
    sampler = {"chains": 2, "draws": 1000}
    mixture = {"components": 2, "membership": {"per": "row", "known": "kind"}}
    return {
        "multilevel": hibermimo.fit(frame, **keys, varying="intercept", sampler=sampler),
        "mixture": hibermimo.fit(frame, **keys, **mixture, sampler=sampler),
    }


@pytest.fixture(scope="package")
def likelihood_fit(frame, keys):
    return hibermimo.fit(frame, **keys, method="ml")


@pytest.fixture(scope="package")
def saved_directory(fits, tmp_path_factory):
    """The fits' directories, moved from the path where they were written."""
    directory = tmp_path_factory.mktemp("saved")
    for name, fit in fits.items():
        fit.save(directory / "here" / name)
    return (directory / "here").rename(directory / "else where")
