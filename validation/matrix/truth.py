"""A true model, its simulated outcomes and its true answers. Nothing here uses the package."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.special import expit

from validation.matrix.population import Dependence


@dataclass(frozen=True)
class MatrixQuestion:
    """The arguments of `Fit.average`, or with a `predictor` those of `Fit.effect`."""

    predictor: str | None = None
    values: tuple | None = None
    by: str | None = None

    def __str__(self):
        name = f"effect of {self.predictor}" if self.predictor else "average"
        return f"{name} by {self.by}" if self.by else name

    @property
    def output(self):
        """The row of the matrix that the answer belongs to."""
        return "subgroups" if self.by else "effects" if self.predictor else "averages"


@dataclass(frozen=True)
class TrueModel:
    """A logistic model of people at occasions.

    Among `variables`, `component` is a person's class, from 0, and `effect` their random
    intercept in units of `sigma`.
    """

    variables: dict
    coefficients: tuple[dict, ...]  # for each class, by the term's name in `Fit.estimates`
    occasion_column: str = "time"
    occasions: tuple = (0,)
    sigma: float = 0.0
    outcome_dependence: Dependence = field(default_factory=Dependence)

    def simulate_people(self, sampler, repeat_count):
        """Return the people, and their outcomes by (person, occasion and its repeat)."""
        people = pd.DataFrame({name: v.draw_values(sampler) for name, v in self.variables.items()})
        probabilities = self._compute_probabilities(people).repeat(repeat_count, axis=1)
        uniforms = [sampler.draw_uniform(self.outcome_dependence) for _ in probabilities.T]
        return people, (np.transpose(uniforms) < probabilities).astype(float)

    def compute_answer(self, question, people):
        """Return the true answer by subgroup, over `people` by `mass` and over every occasion."""
        if question.predictor:
            reference, level = (
                self._compute_probabilities(people, {question.predictor: value})
                for value in question.values
            )
            values = 100 * (level - reference).mean(axis=1)
        else:
            values = self._compute_probabilities(people).mean(axis=1)
        subgroups = people[question.by].to_numpy() if question.by else np.full(len(people), "")
        masses = people["mass"].to_numpy()
        return {
            subgroup: np.average(values, weights=masses * (subgroups == subgroup))
            for subgroup in np.unique(subgroups).tolist()
        }

    def match_classes(self, fitted_coefficients):
        """Return each true class's index in `fitted_coefficients`, by the nearest profiles."""
        columns = {self.occasion_column: np.array(self.occasions)}
        true, fitted = (
            np.array([expit(_compute_log_odds(by_term, columns)) for by_term in coefficients])
            for coefficients in (self.coefficients, fitted_coefficients)
        )
        return linear_sum_assignment(((true[:, None] - fitted) ** 2).sum(axis=2))[1]

    def _compute_probabilities(self, people, settings=None):
        """Return probabilities by (person, occasion), with the columns in `settings` replaced."""
        columns = {name: people[name].to_numpy()[:, None] for name in self.variables}
        columns |= {self.occasion_column: np.array(self.occasions)} | (settings or {})
        log_odds = np.zeros((len(people), len(self.occasions)))
        for index, by_term in enumerate(self.coefficients):
            log_odds += (columns.get("component", 0) == index) * _compute_log_odds(by_term, columns)
        return expit(log_odds + self.sigma * columns.get("effect", 0))


def _compute_log_odds(coefficients, columns):
    """Sum `coefficients` times their terms, such as `Intercept`, `job[b]` or `time:treated`."""
    total = 0
    for term, coefficient in coefficients.items():
        product = coefficient
        for factor in [] if term == "Intercept" else term.split(":"):
            name, _, level = factor.removesuffix("]").partition("[")
            product = product * (columns[name] == level if level else columns[name])
        total = total + product
    return total
