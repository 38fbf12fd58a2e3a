"""Simulated scholarship applicants, in tables of the published shape.

The publication names the variables and counts their dummies. It gives no levels, frequencies or
correlations, so the levels here are made up, equally likely, and independent of each other.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit

from hibermimo.arrays import Floats
from hibermimo.examples.scholarship.coefficients import DISTRICTS, TABLE_3, WEIGHTS

SEED = 2021
BUNDLED = {"bidikmisi": (2100, 4, None), "province": (21_000, 38, 0.5)}  # arguments of `simulate`
COMPONENTS = ("Mix-1", "Mix-2")
# Of the variance between districts, the share that their indicators account for.
EXPLAINED_SHARE = 0.75

# The reference level comes first, and the rest in sorted order, as the encoder has them.
_JOBS = ("employee", "farmer", "fisher", "none", "trader")
_SCHOOLING = ("college", "junior", "primary", "senior")
_SIZES = ("large", "medium", "small")
LEVELS = {
    "father_job": _JOBS,
    "mother_job": _JOBS,
    "father_education": _SCHOOLING,
    "mother_education": _SCHOOLING,
    "home": ("owned", "rented", "shared"),
    "land_area": _SIZES,
    "floor_area": _SIZES,
    "toilet": ("own", "shared"),
    "water": ("piped", "well"),
}
NUMERIC = ("household_size", "city_distance", "rank_4", "rank_5")
# The mean and sd of each indicator. The formulas standardise them, so no coefficient changes.
INDICATORS = {
    "poverty": (20, 4),
    "school_years": (6, 0.8),
    "out_of_school": (80, 4),
    "poor_roof": (10, 2.5),
    "wooden_walls": (20, 5),
    "subsidies": (60, 9),
    "student_aid": (15, 3.5),
    "internet": (16, 4),
}
TERMS = (
    "Intercept",
    *(f"{name}[{level}]" for name, levels in LEVELS.items() for level in levels[1:]),
    *(f"scale({name})" for name in NUMERIC),
)
GROUP_TERMS = ("Intercept", *(f"scale({name})" for name in INDICATORS))


@dataclass(frozen=True)
class Simulation:
    """The tables, and the true coefficients of `TERMS` and `GROUP_TERMS`."""

    applicants: pd.DataFrame
    districts: pd.DataFrame
    beta: Floats  # (component, district, term)
    gamma: Floats | None  # (component, term, group term); None where beta is Table 3 itself

    @property
    def files(self) -> dict[str, pd.DataFrame]:
        """The simulated tables, by file name."""
        return {"applicants.csv": self.applicants, "districts.csv": self.districts}

    @property
    def truth(self) -> pd.DataFrame:
        """The key columns of estimates.csv, and `truth`."""
        names = list(self.districts["district"])
        parts = [
            _build_truth_rows("weight", np.array(WEIGHTS)),
            _build_truth_rows("beta", self.beta, group=names, term=list(TERMS)),
        ]
        if self.gamma is not None:
            parts.append(
                _build_truth_rows(
                    "gamma", self.gamma, term=list(TERMS), group_term=list(GROUP_TERMS)
                )
            )
        keys = ["parameter", "component", "term", "group", "group_term"]
        table = pd.concat(parts, ignore_index=True)
        return table.reindex(columns=[*keys, "truth"], fill_value="").fillna("")


def simulate(
    rows: int = 2100, districts: int = 4, spread: float | None = None, seed: int = SEED
) -> Simulation:
    """Simulate applicants. `spread` is each coefficient's sd between districts, about Table 3.

    At zero the districts do not differ. Without it each district has its own column of Table 3.
    """
    if spread is None and districts != len(DISTRICTS):
        raise ValueError(f"Table 3 has {len(DISTRICTS)} districts. For {districts}, give a spread.")
    district_rng, effect_rng, rng = np.random.default_rng(seed).spawn(3)
    district_table = _simulate_districts(districts, district_rng)
    district = np.arange(rows) * districts // rows
    beta, gamma = np.reshape(TABLE_3, (len(TERMS), 2, -1)).transpose(1, 2, 0), None
    if spread is not None:
        # A formula scales a district's indicator over the applicants, not over the districts.
        by_applicant = _standardise_columns(district_table[list(INDICATORS)].iloc[district])
        indicators = by_applicant[np.unique(district, return_index=True)[1]]
        beta, gamma = _simulate_coefficients(beta.mean(axis=1), indicators, spread, effect_rng)

    component = rng.choice(len(WEIGHTS), rows, p=WEIGHTS)
    applicants = _simulate_applicants(rows, rng)
    dummies = [applicants[name] == level for name, levels in LEVELS.items() for level in levels[1:]]
    x = np.column_stack([np.ones(rows), *dummies, _standardise_columns(applicants[list(NUMERIC)])])
    accepted = rng.random(rows) < expit((x * beta[component, district]).sum(axis=1))
    applicants.insert(0, "district", district_table["district"].to_numpy()[district])
    applicants["condition"] = np.array(COMPONENTS)[component]
    applicants["accepted"] = np.where(accepted, "yes", "no")
    return Simulation(applicants, district_table, beta, gamma)


def build_bidikmisi_tables() -> dict[str, pd.DataFrame]:
    """The published design: 2,100 applicants in four districts that hardly differ."""
    return simulate(*BUNDLED["bidikmisi"]).files


def build_province_tables() -> dict[str, pd.DataFrame]:
    """Ten times the applicants, in as many districts as East Java has, which really differ."""
    return simulate(*BUNDLED["province"]).files


def _simulate_districts(count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return a table of `count` districts with normally distributed indicators."""
    numbered = [f"District {j:0{len(str(count))}}" for j in range(1, count + 1)]
    columns = {name: rng.normal(*shape, count).round(2) for name, shape in INDICATORS.items()}
    return pd.DataFrame({"district": DISTRICTS if count == len(DISTRICTS) else numbered, **columns})


def _simulate_applicants(row_count: int, rng: np.random.Generator) -> pd.DataFrame:
    """Return the predictors of `row_count` applicants."""
    return pd.DataFrame(
        {
            **{name: rng.choice(levels, row_count) for name, levels in LEVELS.items()},
            "household_size": 2 + rng.poisson(3, row_count),
            "city_distance": rng.gamma(3, 5, row_count).round(1),
            "rank_4": rng.integers(1, 41, row_count),
            "rank_5": rng.integers(1, 41, row_count),
        }
    )


def _simulate_coefficients(
    mean: Floats, indicators: Floats, spread: float, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Draw each district's coefficients from a regression on its indicators (published Eq. 8).

    `mean` is by (component, term), and the standardised `indicators` by (district, indicator). A
    coefficient has the sd `spread` between districts, and the indicators explain `EXPLAINED_SHARE`
    of that variance. Returns the coefficients, by (component, district, term), and the regression's
    intercept and slopes, by (component, term, 1 + indicator).
    """
    district_count, indicator_count = indicators.shape
    slopes = rng.normal(
        0, spread * np.sqrt(EXPLAINED_SHARE / indicator_count), (*mean.shape, indicator_count)
    )
    district_effects = rng.normal(
        0, spread * np.sqrt(1 - EXPLAINED_SHARE), (len(mean), district_count, len(TERMS))
    )
    beta = mean[:, None] + indicators @ slopes.transpose(0, 2, 1) + district_effects
    return beta, np.dstack([mean, slopes])


def _standardise_columns(columns: pd.DataFrame) -> Floats:
    """Return z-scores, as a formula's `scale` computes them."""
    return ((columns - columns.mean()) / columns.std()).to_numpy(float)


def _build_truth_rows(parameter: str, values: Floats, **labels: list[str]) -> pd.DataFrame:
    """Return a row for each of `values`, whose axes are the components and then `labels`."""
    index = pd.MultiIndex.from_product([COMPONENTS, *labels.values()], names=["component", *labels])
    return index.to_frame(index=False).assign(parameter=parameter, truth=values.ravel())
