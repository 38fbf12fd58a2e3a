"""The simulated model families, and the cells of the matrix that each one's fit supplies."""

from dataclasses import dataclass, field, replace

import numpy as np
from scipy.special import logit

from validation.matrix.designs import DESIGNS, INCOMPLETE_DESIGNS, SURVEY_DESIGNS
from validation.matrix.population import Dependence, Discrete, Region, StandardNormal
from validation.matrix.truth import MatrixQuestion, TrueModel


@dataclass(frozen=True)
class Family:
    """A true model, how it is fitted, and what the fit is asked."""

    model: TrueModel
    person_count: int
    model_keys: dict  # of `hibermimo.fit`
    cells: dict  # from an output to the designs under which this family measures it
    questions: tuple[MatrixQuestion, ...] = ()
    null_term: str | None = None  # a factor without an effect
    # Formulas for likelihood-ratio tests: without `null_term`, and with a variance that is 0.
    reduced_formula: str | None = None
    boundary_formula: str | None = None
    # By column outside the model, each class's mean. `score` is that mean plus `noise`.
    class_means: dict = field(default_factory=dict)
    replicate_share: float = 1  # of the run's replicates; less only if others supply its cells too

    def list_outputs(self, design):
        """Return the outputs that this family measures under `design`."""
        return [output for output, designs in self.cells.items() if design in designs]


def _encode_item_profile(probabilities):
    """Return the coefficients of `item` that give `probabilities`, by item."""
    first, *others = logit(probabilities)
    return {"Intercept": first} | {
        f"item[{item}]": value - first for item, value in zip(_ITEMS[1:], others, strict=True)
    }


_ITEMS = ("q1", "q2", "q3", "q4", "q5")
_ANSWERS = ("averages", "effects", "subgroups")
_CHECKS = ("predictive checks", "calibration bins")
_PROFILES = ("profile intervals", "profile test")
_MIXTURE_KEYS = {"components": 2, "membership": {"per": "group"}, "optimiser": {"starts": 3}}
_TREATED = Discrete({0: 0.5, 1: 0.5})
# Mostly a property of the cluster, so the rows' own variation dominates an average's variance.
_DEPRIVATION = Discrete.from_equal_shares((-1, 0, 1), Dependence(0.7, stratum_bit=0))
_COMPONENT = Discrete({0: 0.6, 1: 0.4}, Dependence(0.15, stratum_bit=0))
_DISTAL_VARIABLES = {
    "noise": Discrete.from_equal_shares((-1, 0, 1), Dependence(0.15, stratum_bit=1)),
    "marker": Discrete({0: 0.6, 1: 0.4}, Dependence(0.15)),
}
_CLASS_MEANS = {"score": (0, 1), "marker": (0.4, 0.4)}

REGRESSION = Family(
    TrueModel(
        {
            "deprivation": _DEPRIVATION,
            "treated": _TREATED,
            "job": Discrete.from_equal_shares("abcdef"),
            "region": Region(),
        },
        (
            {"Intercept": -0.6, "deprivation": 1.2, "treated": 0.7}
            | {f"job[{level}]": 0 for level in "bcdef"},
        ),
        outcome_dependence=Dependence(0.05, stratum_bit=1),
    ),
    person_count=960,
    model_keys={"predictors": "deprivation + treated + job"},
    cells=dict.fromkeys(("coefficients", "likelihood-ratio test"), ("counts", *SURVEY_DESIGNS))
    | dict.fromkeys(("joint Wald test", *_ANSWERS, *_CHECKS), SURVEY_DESIGNS),
    questions=(
        MatrixQuestion(),
        MatrixQuestion("treated", (0, 1)),
        MatrixQuestion(by="region"),
    ),
    null_term="job",
    reduced_formula="deprivation + treated",
)

PANEL = Family(
    TrueModel(
        {
            "deprivation": _DEPRIVATION,
            "treated": _TREATED,
            "job": Discrete.from_equal_shares("abc"),
            "effect": StandardNormal(Dependence(0.1, stratum_bit=1)),
        },
        # The treatment's effect grows with time, so weighting people by their visits biases it.
        (
            {"Intercept": -0.3, "time": -0.3, "treated": 0, "time:treated": 0.8}
            | {"deprivation": 0.8, "job[b]": 0, "job[c]": 0},
        ),
        occasions=(0, 1, 2, 3),
        sigma=1.3,
    ),
    person_count=256,
    model_keys={"predictors": "time * treated + deprivation + job + (1 | person)"},
    cells=dict.fromkeys(
        ("coefficients", "sigma", "ICC", "joint Wald test", *_ANSWERS, *_CHECKS), tuple(DESIGNS)
    )
    | {"likelihood-ratio test": ("plain", *INCOMPLETE_DESIGNS)},
    questions=(
        MatrixQuestion(),
        MatrixQuestion("treated", (0, 1)),
        MatrixQuestion("time", (0, 3), by="treated"),
    ),
    null_term="job",
    reduced_formula="time * treated + deprivation + (1 | person)",
)

# A fit with two random effects costs as much as all the panel's other outputs.
SLOPE = replace(
    PANEL,
    cells={"likelihood-ratio test": ("plain",)},
    boundary_formula="time * treated + deprivation + (1 + time | person)",
    replicate_share=0.5,
)

ITEMS = Family(
    TrueModel(
        {"component": _COMPONENT} | _DISTAL_VARIABLES,
        (
            _encode_item_profile(np.array([0.2, 0.15, 0.25, 0.2, 0.3])),
            _encode_item_profile(np.array([0.8, 0.75, 0.8, 0.7, 0.85])),
        ),
        occasion_column="item",
        occasions=_ITEMS,
    ),
    person_count=640,
    model_keys=_MIXTURE_KEYS,
    cells=dict.fromkeys(
        ("coefficients", "class shares", *_PROFILES, "item fit test", "item residuals"),
        tuple(DESIGNS),
    ),
    class_means=_CLASS_MEANS,
)

TRAJECTORIES = Family(
    TrueModel(
        {"component": _COMPONENT} | _DISTAL_VARIABLES,
        ({"Intercept": 1.5, "time": -0.1}, {"Intercept": 0.5, "time": -1.0}),
        occasions=(0, 1, 2, 3, 4),
    ),
    person_count=480,
    model_keys=_MIXTURE_KEYS | {"predictors": "time"},
    cells=dict.fromkeys(
        ("coefficients", "class shares", *_PROFILES), ("plain", "survey", "dropout")
    )
    | dict.fromkeys(_ANSWERS, ("plain", "survey", "dropout"))
    | dict.fromkeys(_CHECKS, ("dropout",)),
    questions=(
        MatrixQuestion(),
        MatrixQuestion("time", (0, 4)),
        MatrixQuestion("time", (0, 4), by="component"),
    ),
    class_means=_CLASS_MEANS,
    replicate_share=0.5,
)

GROWTH = Family(
    TrueModel(
        {"component": _COMPONENT, "effect": StandardNormal(Dependence(0.1, stratum_bit=1))},
        ({"Intercept": -1.5, "time": 0.7}, {"Intercept": 1.5, "time": -0.7}),
        occasions=(0, 1, 2, 3, 4, 5),
        sigma=1.0,
    ),
    person_count=320,
    model_keys=_MIXTURE_KEYS | {"predictors": "time + (1 | person)", "shared": "sigma"},
    cells=dict.fromkeys(("coefficients", "sigma", "class shares"), ("plain", "survey", "dropout")),
    replicate_share=0.5,
)

FAMILIES = {
    "regression": REGRESSION,
    "panel": PANEL,
    "items": ITEMS,
    "trajectories": TRAJECTORIES,
    "growth": GROWTH,
    "slope": SLOPE,
}
