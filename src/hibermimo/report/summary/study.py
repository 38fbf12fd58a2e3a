"""A study's results, as the tables that the report formats."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from hibermimo.comparison.table import count_bic_units
from hibermimo.data.prepare import Dataset
from hibermimo.fitting.record import FitRecord, read_record
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.summary.held_out import HeldOutSummary
from hibermimo.report.summary.pseudonyms import assign_group_pseudonyms
from hibermimo.report.summary.ranking import (
    compute_estimate_shifts,
    find_repeated_fits,
    read_comparison,
)
from hibermimo.report.summary.sample import SampleSummary
from hibermimo.results_layout import ResultsLayout
from hibermimo.spreadsheets import read_csv
from hibermimo.study.label_formatter import LabelFormatter
from hibermimo.study.schema import Study


@dataclass(frozen=True)
class StudySummary:
    """Each table is read from `layout`, or computed, when it is first used.

    A model's pages are built while other models are still being fitted, so they must use only
    `load_fit`. The overview does not wait for answers or diagnostics, so it must not use it.
    """

    study: Study
    layout: ResultsLayout
    quick: bool = False  # whether the results are those of a quick run
    _loaded_fits: dict[str, FitSummary] = field(default_factory=dict, init=False, repr=False)

    def load_fit(self, name: str) -> FitSummary:
        """Return the summary of model `name`, which is read once. No other model is read."""
        if name not in self._loaded_fits:
            pseudonyms = self.sample.pseudonyms
            self._loaded_fits[name] = FitSummary.from_results(
                self.study, self.layout, name, pseudonyms
            )
        return self._loaded_fits[name]

    @cached_property
    def fits(self) -> dict[str, FitSummary]:
        """Every model's summary, in the order of the study file."""
        return {name: self.load_fit(name) for name in self.study.models}

    @cached_property
    def records(self) -> dict[str, FitRecord]:
        """Every model's fit.json, which is much faster to read than `fits`."""
        get_directory = self.layout.get_model_directory
        return {name: read_record(get_directory(name)) for name in self.study.models}

    @property
    def first_fit(self) -> FitSummary:
        """The summary of the first model in the study file."""
        return self.load_fit(next(iter(self.study.models)))

    @cached_property
    def focal_fit(self) -> FitSummary | None:
        """The fit that the article interprets: `text.focus.model`, or the best usable one."""
        focus = self.study.text.focus
        names = [focus.model] if focus.model else self.comparison["model"]
        candidates = [
            fit
            for fit in map(self.load_fit, names)
            if fit.status != "failed"
            and (not focus.predictor or focus.predictor in fit.model.predictor_inputs)
        ]
        return min(candidates, key=lambda fit: fit.status != "ok", default=None)

    @cached_property
    def formatter(self) -> LabelFormatter:
        """The study's nouns and labels, for text that is about no single model."""
        numeric = frozenset(
            name for fit in self.fits.values() for name in fit.formatter.numeric_columns
        )
        return replace(self.first_fit.formatter, numeric_columns=numeric, label_column=None)

    @cached_property
    def sample(self) -> SampleSummary:
        """The summary of the analysed rows, with pseudonyms for the small groups."""
        dataset, data = Dataset.from_directory(self.layout.dataset), self.study.data
        return SampleSummary(dataset, data, assign_group_pseudonyms(dataset, data))

    @cached_property
    def weighted_event_share(self) -> float:
        """The share of events under the sampling weights."""
        design = self.first_fit.design
        return float(np.average(design.successes / design.trials, weights=design.weighted_trials))

    @cached_property
    def comparison(self) -> pd.DataFrame:
        """comparison.csv: one row for each fit, best first."""
        return read_comparison(self.layout)

    @cached_property
    def repeated_fits(self) -> dict[str, str]:
        """Maps each refit of a model by another method to the fit that represents the model."""
        focal_name = self.focal_fit.name if self.focal_fit else None
        models = {name: fit.model for name, fit in self.fits.items()}
        return find_repeated_fits(self.comparison, models, focal_name)

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """`comparison` without the repeated fits, so with one row for each model."""
        return self.comparison[~self.comparison["model"].isin(list(self.repeated_fits))]

    @property
    def ranked_fits(self) -> list[FitSummary]:
        """The summaries of the fits in `ranking`, best first."""
        return [self.fits[name] for name in self.ranking["model"]]

    @cached_property
    def estimate_shifts(self) -> dict[str, dict[str, float]]:
        """`compute_estimate_shifts` for each of `repeated_fits`."""
        return {
            name: compute_estimate_shifts(self.fits[first].estimates, self.fits[name].estimates)
            for name, first in self.repeated_fits.items()
        }

    @cached_property
    def bic_sample_size(self) -> int:
        """The number of independent units in the penalty of BIC."""
        names = self.comparison.dropna(subset="bic")["model"]
        return count_bic_units(self.records[name] for name in names)

    @cached_property
    def regression_table(self) -> pd.DataFrame:
        """tables/models.csv: the regression table of every `ok` fit, of which one must exist."""
        tables = {
            name: fit.regression_table for name, fit in self.fits.items() if fit.status == "ok"
        }
        return pd.concat(tables, names=["model"]).reset_index("model").reset_index(drop=True)

    @property
    def fold_unit(self) -> str:
        """What cross-validation holds out whole: "cluster", "group" or "row"."""
        return "cluster" if self.study.data.clusters else self.study.compare.unit

    @cached_property
    def held_out(self) -> HeldOutSummary | None:
        """The cross-validated predictions, or None if the study has no folds."""
        if not self.study.compare.folds:
            return None
        return HeldOutSummary.from_results(self.layout, self.comparison)

    def read_question(self, name: str) -> pd.DataFrame:
        """Return a question's answer. The columns before `estimate` are its keys, as text."""
        path = self.layout.get_question_path(name)
        header = list(pd.read_csv(path, nrows=0).columns.str.removeprefix("'"))
        return read_csv(path, header[: header.index("estimate")])

    def read_profile(self, model_name: str) -> pd.DataFrame:
        """Return a mixture's class profiles. The table is empty if the fit has none."""
        return read_csv(self.layout.get_profile_path(model_name), ["column", "level", "component"])
