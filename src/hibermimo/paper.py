"""The paper's computed parts, as the bundled notebooks write them. docs/paper.md has an example.

Each method appends its text, tables and figures, and adds nothing where it does not apply.

To add a section:

1. Put any number that it needs on `StudySummary` or `FitSummary`, under report/summary/.
2. Write a `write_*(section, summary)` function in report/article/ or report/supplement/.
3. Call that function from a new method here, and that method from its notebook in reports/.

The name of a table or figure must be unique across `Article` and `Overview`, or the assembly raises
InputError. `Overview` and `ModelPages` may read only part of the summary: see their docstrings.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from hibermimo.api.facade import Fit
from hibermimo.plots.style import use_style
from hibermimo.report.article.abstract import write_abstract
from hibermimo.report.article.comparison import write_comparison
from hibermimo.report.article.estimates import write_estimates
from hibermimo.report.article.methods import write_methods
from hibermimo.report.article.prediction import write_prediction
from hibermimo.report.article.profiles import write_profiles
from hibermimo.report.article.questions import write_questions
from hibermimo.report.article.sample import write_sample
from hibermimo.report.engine_text import get_engine_text
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.study import StudySummary
from hibermimo.report.supplement.algorithms import write_algorithms
from hibermimo.report.supplement.checks import write_checks
from hibermimo.report.supplement.components import write_components
from hibermimo.report.supplement.effects import write_effects
from hibermimo.report.supplement.estimates import write_coefficients, write_group_variation
from hibermimo.report.supplement.held_out import write_classification
from hibermimo.report.supplement.joint_tests import write_joint_tests
from hibermimo.report.supplement.scores import write_scores
from hibermimo.report.supplement.specification import write_equations, write_model_heading
from hibermimo.results_layout import ResultsLayout
from hibermimo.study.load import load_study
from hibermimo.study.schema import Study

type StudyLike = Path | str | Mapping[str, Any]


class Pages(ReportSection):
    """Blank pages, to fill by `heading`, `say`, `table` and `figure`, and then to `save`.

    Args:
        study: a study file, or its keys.
        results: the results directory of its run.
        destination: the directory to write into.
        quick: whether that was a quick run.
    """

    def __init__(
        self, study: StudyLike, results: Path | str, destination: Path | str, quick: bool = False
    ) -> None:
        use_style()
        parsed = Study(**study) if isinstance(study, Mapping) else load_study(Path(study))
        self.summary = StudySummary(parsed, ResultsLayout(Path(results)), quick)
        super().__init__(Path(destination), self._prefix, parsed.data.simulated)

    @property
    def _prefix(self) -> str:
        """The prefix of the section's file names and labels."""
        return ""


class Article(Pages):
    """The article from its data to its results. The author's Markdown goes around these."""

    @property
    def fits(self) -> dict[str, Fit]:
        """Every model's `Fit`, by name."""
        return {name: fit.results for name, fit in self.summary.fits.items()}

    @property
    def ranking(self) -> pd.DataFrame:
        """comparison.csv, with one row for each model."""
        return self.summary.ranking

    def data(self) -> None:
        """Add the sample's description and table."""
        write_sample(self, self.summary)

    def methods(self) -> None:
        """Add the models' equation, and how they were fitted and compared."""
        write_methods(self, self.summary)

    def comparison(self) -> None:
        """Add the ranking of the models."""
        write_comparison(self, self.summary)

    def estimates(self) -> None:
        """Add the regression table, and the focal model's effects, classes and probabilities."""
        write_estimates(self, self.summary)
        write_profiles(self, self.summary)

    def questions(self) -> None:
        """Add the answers to the study's questions."""
        write_questions(self, self.summary)

    def prediction(self) -> None:
        """Add the focal model's held-out accuracy."""
        write_prediction(self, self.summary)

    def abstract(self) -> None:
        """Set the abstract and the limitations, whose positions do not depend on the call order."""
        write_abstract(self, self.summary)


class Overview(Pages):
    """The supplement's sections on all the models.

    Its job does not depend on the fits' answers or diagnostics. Of `summary`, it may use `study`,
    `sample`, `records`, `comparison`, `held_out`, `read_question` and `read_profile`, but nothing
    that calls `load_fit`, such as `fits`, `focal_fit`, `ranking` or `formatter`.
    """

    def algorithms(self) -> None:
        """Add the table of fits, and the rules for statuses and scores."""
        write_algorithms(self, self.summary)

    def scores(self) -> None:
        """Add WAIC, LOO and the maximised likelihoods."""
        write_scores(self, self.summary)

    def classification(self) -> None:
        """Add the cross-validated metrics and curves."""
        write_classification(self, self.summary)


class ModelPages(Pages):
    """The supplement's sections on one model. Its files and labels start with the model's name.

    Its job depends on no other model, so its builders take that model's `FitSummary`.
    """

    def __init__(
        self,
        model: str,
        study: StudyLike,
        results: Path | str,
        destination: Path | str,
        quick: bool = False,
    ) -> None:
        self.model = model
        super().__init__(study, results, destination, quick)
        self._fit_summary = self.summary.load_fit(model)
        self._engine = get_engine_text(self._fit_summary.spec)
        write_model_heading(self, self._fit_summary)

    @property
    def _prefix(self) -> str:
        return f"{self.model}-"

    @property
    def fit(self) -> Fit:
        return self._fit_summary.results

    def equations(self) -> None:
        """Add the model's equation and priors."""
        write_equations(self, self._fit_summary)

    def convergence(self) -> None:
        """Add the convergence of the chains, or of the search for a maximum."""
        self._engine.write_convergence(self, self._fit_summary, self._engine.abbreviation)

    def estimates(self) -> None:
        """Add the coefficients, their tests, the variation between groups, and the components."""
        write_coefficients(self, self._fit_summary)
        write_joint_tests(self, self._fit_summary)
        write_group_variation(self, self._fit_summary)
        write_components(self, self._fit_summary)

    def effects(self) -> None:
        """Add every average effect, and the curves."""
        write_effects(self, self._fit_summary)

    def checks(self) -> None:
        """Add the predictive checks and the prior sensitivity."""
        write_checks(self, self._fit_summary)

    def coda(self) -> None:
        """Add the CODA table and the plots of the chains."""
        if self._engine.write_diagnostics:
            self._engine.write_diagnostics(self, self._fit_summary)
