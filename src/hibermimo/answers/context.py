"""A fit together with its rows: everything that the answer tables are computed from."""

import pkgutil
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, cast

import numpy as np
import pandas as pd

from hibermimo.answers.averaged_rows import AveragedRows
from hibermimo.answers.estimand import Estimand
from hibermimo.answers.fingerprint import DataFingerprint
from hibermimo.answers.input_columns import InputColumn, list_input_columns
from hibermimo.answers.panel import Panel, find_panel
from hibermimo.answers.question_rows import QuestionRows
from hibermimo.answers.registry import ANSWER_TABLES
from hibermimo.answers.sampling_variation import SamplingVariation
from hibermimo.answers.tables import build_table
from hibermimo.arrays import Floats
from hibermimo.data.design import Design
from hibermimo.data.prepare import Dataset
from hibermimo.data.source import SourceTables
from hibermimo.fitting.draws import ParameterDraws
from hibermimo.fitting.result import FitResult
from hibermimo.likelihood.pointwise import compute_row_weights
from hibermimo.likelihood.probabilities import estimate_cost_per_draw, remove_labels
from hibermimo.model.structure import Model
from hibermimo.prediction.predictor import Predictor
from hibermimo.prediction.rows import estimate_probabilities
from hibermimo.prediction.scores import compute_pointwise_scores
from hibermimo.study.questions import Question
from hibermimo.study.schema import CompareSpec
from hibermimo.threads import limit_to_one_thread

_ROW_ESTIMATE_COST = 16_000_000  # in inverse links
_MIN_ROW_ESTIMATE_DRAWS = 20


@dataclass(frozen=True)
class FittedRows:
    """The rows that were fitted, and the study's settings for the answers."""

    dataset: Dataset
    design: Design
    seed: int
    labels: Literal["summed", "given"]  # whether predictions use the known labels
    source: SourceTables  # the user's tables, with the columns that no model uses


@dataclass(frozen=True)
class AnswerContext:
    """Computes a fit's answers on request, and caches what several of them share."""

    result: FitResult
    rows: FittedRows
    _cache: dict[object, object] = field(default_factory=dict, init=False, repr=False)

    def get_table(self, name: str) -> pd.DataFrame:
        """Compute the table `name` of `ANSWER_TABLES`. A failed fit's tables are empty."""
        if self.result.status == "failed":
            return build_table(name, [])
        compute_parts = pkgutil.resolve_name(f"hibermimo.answers.{ANSWER_TABLES[name].function}")
        with limit_to_one_thread():
            return build_table(name, compute_parts(self))

    def get_tables(self) -> dict[str, pd.DataFrame]:
        """Compute every table of `ANSWER_TABLES`."""
        return {name: self.get_table(name) for name in ANSWER_TABLES}

    def get_scores(self, compare: CompareSpec) -> pd.DataFrame:
        """Return the table of scores.csv, for the unit and labels of `compare`."""
        key = (compare.unit, compare.labels)
        if key not in self._cache:
            design = self.rows.design
            self._cache[key] = compute_pointwise_scores(
                self.model, self.draws.sample, design, compare
            )
        return cast(pd.DataFrame, self._cache[key])

    def get_question_rows(self, question: Question) -> QuestionRows:
        """Return the averaged rows, with the columns that `question` names."""
        dataset, source = self.rows.dataset, self.rows.source
        return replace(
            QuestionRows.from_fitted(self.model, question, dataset, self.averaged_rows, source),
            membership=self.averaged_membership,
            sampling_variation=self._averaged_variation,
        )

    def compute_once[Result](self, function: Callable[[AnswerContext], Result]) -> Result:
        """Return `function(self)`, cached for the other tables that need it."""
        if function not in self._cache:
            self._cache[function] = function(self)
        return cast(Result, self._cache[function])

    def estimate_row_probabilities(self, design: Design) -> Floats:
        """Return point estimates of P(event) by (output, row), from thinned draws if costly."""
        draw_count = _ROW_ESTIMATE_COST // estimate_cost_per_draw(self.model, design)
        return estimate_probabilities(
            self.draws.thin_sample(max(draw_count, _MIN_ROW_ESTIMATE_DRAWS)), design
        )

    @property
    def model(self) -> Model:
        return self.result.model

    @property
    def draws(self) -> ParameterDraws:
        return self.result.draws

    @cached_property
    def design(self) -> Design:
        """The fitted rows as they are predicted: without their labels, unless those are given."""
        return self._apply_label_setting(self.rows.design)

    @cached_property
    def panel(self) -> Panel | None:
        """Each fitted row's person and occasion, if the rows are or may be a panel."""
        return find_panel(self.model, self.rows.design, self.rows.dataset, self.rows.source)

    @cached_property
    def averaged_rows(self) -> AveragedRows:
        """The rows that averages run over: the fitted ones, and a panel's missed occasions."""
        rows = self.rows
        return AveragedRows.from_fitted(
            self.model, rows.design, rows.dataset.rows, rows.source.columns, self.panel
        )

    @cached_property
    def averaged_membership(self) -> Floats:
        """`membership` for the averaged rows. Per row, an added one has its prior probabilities."""
        rows = self.averaged_rows
        membership, is_added = self.membership[:, rows.source_rows], ~rows.is_observed
        if is_added.any() and len(membership) > 1 and not self.model.spec.per_group:
            point = self.draws.thin_sample(_MIN_ROW_ESTIMATE_DRAWS).point
            shares = compute_row_weights(point.parameters, rows.design.take_rows(is_added))
            membership[:, is_added] = point.compute_mean(shares)
        return np.asarray(membership)

    @cached_property
    def membership(self) -> Floats:
        """Each fitted row's probability of each class given the outcomes, by (component, row)."""
        spec = self.model.spec
        by_unit = self.result.membership["probability"].to_numpy().reshape(-1, spec.components)
        return (by_unit[self.rows.design.group] if spec.per_group else by_unit).T

    @cached_property
    def sampling_variation(self) -> SamplingVariation | None:
        """How the fitted rows vary between samples, if the fit has design-based errors."""
        linearisation = self.result.linearisation
        if not (self.model.encoder.survey and linearisation and self.draws.identified):
            return None
        return SamplingVariation.from_fit(self.model, self.rows.design, linearisation)

    @cached_property
    def input_columns(self) -> list[InputColumn]:
        """The data columns that the model's predictors are computed from."""
        return list_input_columns(self.model, self.rows.dataset.rows)

    @property
    def row_mean(self) -> Estimand:
        """The mean probability of the averaged rows, and of each component's members."""
        rows = self.averaged_rows
        predictor = Predictor(self.model, self._apply_label_setting(rows.design), rows.table)
        mean = Estimand.from_membership(predictor, rows.weight, self.averaged_membership)
        variation = self._averaged_variation
        spans_classes = self.model.spec.per_group and not variation
        return replace(mean, sampling_variation=variation, spans_group_classes=spans_classes)

    @cached_property
    def distinct_row_mean(self) -> Estimand:
        """`row_mean`, with equal rows merged."""
        return self.row_mean.merge_rows()

    @cached_property
    def fingerprint(self) -> DataFingerprint:
        """The content of answers/origin.json."""
        rows = self.rows
        update = {
            "labels": rows.labels,
            "numbered_ids": self.numbered_ids,
            "averaging": self.averaged_rows.record,
        }
        return DataFingerprint.from_rows(
            rows.design, rows.dataset, rows.source, self.model.spec.per_group
        ).model_copy(update=update)

    @property
    def numbered_ids(self) -> list[str]:
        """The grouping columns that held whole numbers in the user's table."""
        encoder = self.model.encoder
        names = dict.fromkeys(filter(None, [encoder.group_column, *encoder.factor_labels]))
        return self.rows.source.find_integer_ids(list(names))

    @cached_property
    def _averaged_variation(self) -> SamplingVariation | None:
        """`sampling_variation` for the averaged rows."""
        variation = self.sampling_variation
        return variation and variation.take_rows(self.averaged_rows.source_rows)

    def _apply_label_setting(self, design: Design) -> Design:
        return design if self.rows.labels == "given" else remove_labels(design)
