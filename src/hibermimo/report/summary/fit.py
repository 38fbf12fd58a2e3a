"""One model's results, as the tables that the report formats."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import pandas as pd

from hibermimo.answers.averaging import AveragingRecord
from hibermimo.answers.centred_effects import (
    summarise_centred_gammas,
    summarise_centred_intercepts,
)
from hibermimo.api.answer_source import require_answers
from hibermimo.api.facade import Fit
from hibermimo.data.coding import INTERCEPT
from hibermimo.data.design import Design
from hibermimo.engines.parameter_notes import PRIOR_ONLY
from hibermimo.fitting.estimates import convert_intervals
from hibermimo.fitting.record import FitRecord, FitStatus
from hibermimo.model.random_terms import RandomTerm
from hibermimo.model.storage import load_encoded
from hibermimo.model.structure import Model
from hibermimo.report.summary.chains import ChainSummary
from hibermimo.report.summary.checks import CheckSummary
from hibermimo.report.summary.coefficients import build_regression_table
from hibermimo.report.summary.effects import EffectSummary
from hibermimo.report.summary.pseudonyms import pseudonymise_fit, pseudonymise_labels
from hibermimo.report.summary.terms import LabelledTerm, label_terms
from hibermimo.results_layout import ResultsLayout
from hibermimo.spreadsheets import read_csv
from hibermimo.study.label_formatter import LabelFormatter
from hibermimo.study.models import ModelSpec
from hibermimo.study.schema import DataSpec, Study
from hibermimo.study.text import Wording

# The kinds of parameter that describe the distribution of the groups.
VARIATION_PARAMETERS = ["gamma", "sigma", "correlation", "prior_scale"]
_SYMBOLS = {"weight": "π", "alpha": "α", "beta": "β", "gamma": "γ", "sigma": "σ", "shape": "link"}
_SYMBOLS |= {"prior_scale": "τ", "correlation": "ρ"}


@dataclass(frozen=True)
class FitSummary:
    """Each table is computed when it is first used. Treat the tables as read-only."""

    name: str
    data: DataSpec
    label_handling: str  # `compare.labels`: summed or given
    results: Fit  # its answer tables are printed as they are
    design: Design
    diagnostics: pd.DataFrame  # diagnostics.csv
    pseudonyms: Mapping[str, str] = field(default_factory=dict)  # of the small groups
    wording: Wording = field(default_factory=Wording)

    @classmethod
    def from_results(
        cls, study: Study, layout: ResultsLayout, name: str, pseudonyms: Mapping[str, str]
    ) -> Self:
        """Read model `name` from the results under `layout`, and pseudonymise its small groups."""
        directory = layout.get_model_directory(name)
        diagnostics = read_csv(directory / "diagnostics.csv", ["parameter", "statistic"])
        stored = Fit.load(directory)
        stored = replace(stored, result=convert_intervals(stored.result, "equal-tailed"))
        results, diagnostics = pseudonymise_fit(stored, diagnostics, pseudonyms)
        return cls(
            name=name,
            data=study.data,
            label_handling=study.compare.labels,
            results=results,
            design=load_encoded(layout.get_encoded_directory(name))[1],
            diagnostics=diagnostics,
            pseudonyms=pseudonyms,
            wording=study.text,
        )

    @property
    def model(self) -> Model:
        return self.results.model

    @property
    def spec(self) -> ModelSpec:
        return self.model.spec

    @property
    def record(self) -> FitRecord:
        return self.results.record

    @property
    def status(self) -> FitStatus:
        return self.record.status

    @property
    def estimates(self) -> pd.DataFrame:
        return self.results.estimates

    @cached_property
    def formatter(self) -> LabelFormatter:
        """The formatter of the study's nouns and labels, for this model's columns."""
        numeric = frozenset(self.model.encoder.numeric_inputs)
        return LabelFormatter(
            self.wording, self.data.glossary, numeric, self.spec.label_column, self.data.group
        )

    @property
    def is_mixture(self) -> bool:
        return self.spec.components > 1

    @property
    def membership_unit(self) -> Literal["group", "row"]:
        """What belongs to a component as a whole."""
        return "group" if self.spec.per_group else "row"

    @property
    def varying_term(self) -> RandomTerm | None:
        """The random term of the key `varying`."""
        return next((term for term in self.model.random_terms if not term.is_in_formula), None)

    @property
    def formula_terms(self) -> list[RandomTerm]:
        """The random terms that the formula writes in lme4's notation."""
        return [term for term in self.model.random_terms if term.is_in_formula]

    @cached_property
    def labelled_share(self) -> float:
        """The share of the rows whose component is known."""
        return float((self.design.label >= 0).mean())

    @property
    def has_unlabelled_rows(self) -> bool:
        return self.labelled_share < 1

    @cached_property
    def population(self) -> pd.DataFrame:
        """The estimates that belong to no single group, after `label_parameters`."""
        return self.label_parameters(self.estimates[self.estimates["group"] == ""])

    def select_parameters(self, kind: str) -> pd.DataFrame:
        """Return the rows of `population` of one kind, such as `weight` or `sigma`."""
        return self.population[self.population["parameter"] == kind]

    def label_parameters(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Add `label`, such as `β age`, and `full_label`, which also names the component."""
        labels = [
            f"{_SYMBOLS[kind]} {term}".strip()
            + {"": "", INTERCEPT: " (constant)"}.get(group_term, f" on {group_term}")
            for kind, term, group_term in rows[["parameter", "term", "group_term"]].to_numpy()
        ]
        full_labels = [
            f"{label} ({self.formatter.format_component(name)})"
            if self.is_mixture and name
            else label
            for label, name in zip(labels, rows["component"], strict=True)
        ]
        return rows.assign(label=labels, full_label=full_labels)

    def label_terms(self, design_field: str) -> dict[str, LabelledTerm]:
        """Return the terms of `Design.x`, `w` or `m`, with pseudonyms for small groups."""
        return label_terms(
            self.model.encoder.codings[design_field],
            getattr(self.design, design_field),
            self.model.get_separable_terms(design_field),
            pseudonymise_labels(self.formatter, self.pseudonyms),
        )

    @cached_property
    def terms(self) -> dict[str, LabelledTerm]:
        """The terms of the row predictors, then those of the group predictors."""
        row_terms, group_terms = self.label_terms("x"), self.label_terms("w")
        return row_terms | {
            name: term for name, term in group_terms.items() if name not in (*row_terms, INTERCEPT)
        }

    @cached_property
    def variation(self) -> pd.DataFrame:
        """The rows of `population` that describe the groups, as in the printed equation.

        Gamma applies at the predictors' means, and only a group predictor's is listed.
        """
        model = self.model
        rows = self.population[self.population["parameter"].isin(VARIATION_PARAMETERS)].copy()
        is_gamma = rows["parameter"] == "gamma"
        if is_gamma.any() and len(model.layout.gamma_terms) > 1:
            for column, values in summarise_centred_gammas(self.results.result.draws).items():
                rows.loc[is_gamma, column] = values
        is_varying = rows["term"].isin(
            [model.terms[index] for index in model.layout.hierarchical_terms]
        )
        return rows[~is_gamma | (is_varying & (rows["group_term"] != INTERCEPT))]

    @cached_property
    def slopes(self) -> pd.DataFrame:
        """Each term's coefficient. That of a group predictor is its effect on the intercept."""
        rows = self.variation
        gammas = rows[(rows["parameter"] == "gamma") & (rows["term"] == INTERCEPT)]
        return pd.concat([self.select_parameters("beta"), gammas.assign(term=gammas["group_term"])])

    @cached_property
    def prior_determined_predictors(self) -> list[str]:
        """The predictors of which the prior sets every coefficient."""
        is_prior_determined: dict[str, bool] = {}
        for term, note in self.slopes[["term", "note"]].to_numpy():
            for name in self.terms[term].inputs:
                is_prior_determined[name] = is_prior_determined.get(name, True) and (
                    note == PRIOR_ONLY
                )
        return [name for name, flag in is_prior_determined.items() if flag]

    @cached_property
    def icc(self) -> pd.DataFrame:
        """`Fit.icc` without missing estimates, with the `note` PRIOR_ONLY where it applies."""
        rows = self.results.icc.dropna(subset="estimate")
        # A share of variance is no better determined than the sigma behind it.
        is_prior_determined = rows["factor"].isin(self.prior_determined_factors)
        return rows.assign(note=is_prior_determined.map({True: PRIOR_ONLY, False: ""}))

    @property
    def prior_determined_factors(self) -> list[str]:
        """The grouping factors for which the prior sets the sd of a random intercept."""
        rows = self.select_parameters("sigma")
        return list(rows.loc[(rows["term"] == INTERCEPT) & (rows["note"] == PRIOR_ONLY), "factor"])

    @cached_property
    def regression_table(self) -> pd.DataFrame:
        """This model's rows of tables/models.csv: see `coefficients.REGRESSION_COLUMNS`."""
        return build_regression_table(self)

    @property
    def first_varying_term(self) -> str:
        """The name of the first effect of the first random term."""
        return self.model.random_terms[0].effect_names[0]

    @cached_property
    def group_coefficients(self) -> pd.DataFrame:
        """`first_varying_term` in each group and component. An intercept applies at the means.

        With membership per group, a group has only the row of its likeliest component.
        """
        rows, term = self.estimates, self.first_varying_term
        is_first_factor = rows["factor"] == self.model.random_terms[0].factor
        rows = rows[(rows["group"] != "") & (rows["term"] == term) & is_first_factor]
        if term == INTERCEPT:
            draws = self.results.result.draws
            rows = rows.assign(**summarise_centred_intercepts(draws, self.design))
        if not self.spec.per_group:
            return rows
        membership = self.results.membership.sort_values("probability", kind="stable")
        return rows.merge(membership.drop_duplicates("group", keep="last")[["group", "component"]])

    @cached_property
    def effects(self) -> EffectSummary:
        """The average effects, without those of the predictors that only the prior determines."""
        rows = self.results.effects.dropna(subset="estimate")
        return EffectSummary(
            table=rows[~rows["predictor"].isin(self.prior_determined_predictors)],
            differences=self.results.differences,
            components=self.model.components,
            focal_predictor=self.wording.focus.predictor,
        )

    @property
    def averaging(self) -> AveragingRecord:
        """How the fit's averages and effects count its rows."""
        return require_answers(self.results.answer_source).fingerprint.averaging

    @property
    def uses_observed_outcomes(self) -> bool:
        """Whether missed occasions are predicted from the person's own effects or class."""
        factors = {term.factor for term in self.model.random_terms}
        if self.spec.per_group and self.model.encoder.group_column:
            factors.add(self.model.encoder.group_column)
        return self.averaging.added_rows > 0 and self.averaging.person in factors

    @cached_property
    def checks(self) -> CheckSummary:
        return CheckSummary.from_fit(self.results)

    @cached_property
    def chains(self) -> ChainSummary:
        """Requires a fit that has Markov chains."""
        return ChainSummary.from_diagnostics(self.diagnostics, self.population.index)

    @property
    def max_relative_mc_error(self) -> float:
        """The largest ratio of Monte Carlo EM's error to a standard error; NaN if there is none."""
        rows = self.population
        return float((rows["mc_error"] / rows["sd"].where(rows["sd"] > 0)).max())

    def get_relative_path(self, file_name: str) -> str:
        """Return the path of one of this model's files, relative to the results directory."""
        return f"models/{self.name}/{file_name}"
