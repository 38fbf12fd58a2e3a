"""The registry of answer tables. Reading it needs no numerical library.

To add a table, write a function `(AnswerContext) -> list[DataFrame]` in this package, and give it
an entry in `ANSWER_TABLES`. It is then computed, saved as `answers/<name>.csv`, loaded, declared to
Snakemake and available as `fit.<name>`. The function returns the table in parts, and no parts for
a fit to which it does not apply.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class AnswerTable:
    """How one table is computed, and its columns."""

    function: str  # "module.function" in this package, imported when the table is first computed
    # Separated by spaces, in order: `name` is a float, `name:str` text and `name:int` a count.
    columns: str
    description: str

    @property
    def module(self) -> str:
        """The dotted name of the module that computes the table."""
        return f"hibermimo.answers.{self.function.rpartition('.')[0]}"

    @property
    def column_types(self) -> dict[str, str]:
        """The dtype of each column, parsed from `columns`. The default is float."""
        entries = (column.partition(":") for column in self.columns.split())
        return {name: dtype or "float" for name, _, dtype in entries}

    @property
    def text_columns(self) -> list[str]:
        return [name for name, dtype in self.column_types.items() if dtype == "str"]


_INTERVAL = "estimate lower upper"
_CHECK = "observed expected lower upper p_value basis:str"
_PARAMETER = "parameter:str component:str term:str group_term:str"

ANSWER_TABLES = {
    "curves": AnswerTable(
        "curves.compute_curves",
        f"predictor:str level:str scope:str group:str component:str value {_INTERVAL}",
        "Average predictions along each predictor, for fitted and new groups.",
    ),
    "bins": AnswerTable(
        "curves.compute_bins",
        "predictor:str level:str component:str value trials observed fitted adjusted",
        "Observed and fitted shares of events along each predictor.",
    ),
    "effects": AnswerTable(
        "effects.compute_effects",
        f"predictor:str level:str reference:str scope:str component:str {_INTERVAL}",
        "Each predictor's average effect in percentage points, overall and in each component.",
    ),
    "differences": AnswerTable(
        "components.compute_differences",
        f"quantity:str term:str level:str reference:str component:str against:str {_INTERVAL}",
        "How the components' effects and coefficients differ.",
    ),
    "icc": AnswerTable(
        "components.compute_intraclass_correlations",
        f"component:str factor:str {_INTERVAL}",
        "Each factor's share of the variance on the latent scale.",
    ),
    "checks": AnswerTable(
        "checks.compute_checks",
        f"statistic:str {_CHECK}",
        "Posterior predictive checks of the whole table.",
    ),
    "group_checks": AnswerTable(
        "checks.compute_group_checks",
        f"group:str trials:int {_CHECK}",
        "Each group's share of events, beside what the model simulates.",
    ),
    "calibration": AnswerTable(
        "checks.compute_calibration",
        f"bin:int trials:int predicted {_CHECK}",
        "The share of events in bins of predicted probability, beside what the model simulates.",
    ),
    "accuracy": AnswerTable(
        "accuracy.compute_accuracy",
        "group:str trials:int accuracy accuracy_given majority",
        "Leave-one-out accuracy beside the majority guess, overall and in each group.",
    ),
    "prior_checks": AnswerTable(
        "checks.compute_prior_checks", f"statistic:str {_CHECK}", "Prior predictive checks."
    ),
    "sensitivity": AnswerTable(
        "sensitivity.compute_sensitivity",
        f"{_PARAMETER} factor:str diagnosis:str prior likelihood",
        "How far each parameter moves when its prior or its likelihood is given more weight.",
    ),
    "tests": AnswerTable(
        "significance.compute_coefficient_tests",
        f"{_PARAMETER} df:int statistic p_value probability_positive contour_probability",
        "The evidence against zero for each coefficient, and jointly for each factor.",
    ),
    "classes": AnswerTable(
        "classes.summarise_classes",
        "component:str share members:int mean_probability odds_correct",
        "Each class's share, its modal members, and how surely they belong to it.",
    ),
    "assignment": AnswerTable(
        "classes.summarise_assignment",
        "assigned:str component:str probability",
        "The mean probability of each class among the units assigned to each.",
    ),
    "membership_odds": AnswerTable(
        "odds.compute_membership_odds",
        f"term:str component:str against:str {_INTERVAL}",
        "Odds ratios for the predictors of membership.",
    ),
    "membership_curves": AnswerTable(
        "membership_curves.compute_membership_curves",
        f"predictor:str level:str component:str value {_INTERVAL}",
        "The average probability of each class along each predictor of membership.",
    ),
    "trajectories": AnswerTable(
        "trajectories.compute_trajectories",
        "predictor:str level:str by:str by_level:str component:str value trials observed "
        f"{_INTERVAL} adjusted",
        "Each class's probability along time or over items, by arm, with the observed shares.",
    ),
    "item_fit": AnswerTable(
        "item_fit.compute_item_fit",
        "statistic:str value df:int people:int p_value",
        "G² and X² of a latent class analysis.",
    ),
    "item_residuals": AnswerTable(
        "item_residuals.compute_item_residuals",
        "item:str other:str observed expected residual",
        "The score test of a direct association between each pair of items.",
    ),
}

# Relative to a model's directory.
FINGERPRINT_FILE = "answers/origin.json"
TABLE_FILE = "answers/{}.csv"
ANSWER_FILES = (FINGERPRINT_FILE, *map(TABLE_FILE.format, ANSWER_TABLES))
