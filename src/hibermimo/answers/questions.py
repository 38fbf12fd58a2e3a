"""Users' questions: effects and averages in subgroups, at stated values, and in other rows."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from math import prod
from typing import Self

import numpy as np
import pandas as pd

from hibermimo.answers.answer import RESERVED_COLUMNS, Answer
from hibermimo.answers.effects import get_effect_budget, subtract_reference
from hibermimo.answers.estimand import MAX_STORED_VALUES, Budget, Estimand
from hibermimo.answers.input_columns import compute_quartiles
from hibermimo.answers.question_rows import QuestionRows, list_subgroup_columns
from hibermimo.answers.question_values import (
    is_class_column,
    is_component_keyword,
    parse_settings,
    parse_values,
)
from hibermimo.arrays import Floats, Ints
from hibermimo.errors import InputError
from hibermimo.fitting.draws import ParameterDraws
from hibermimo.likelihood.pointwise import compute_row_weights
from hibermimo.likelihood.probabilities import remove_labels
from hibermimo.model.structure import Model
from hibermimo.prediction.new_levels import NewLevels
from hibermimo.prediction.predictor import Predictor
from hibermimo.prediction.rows import is_far_outside_range
from hibermimo.prediction.scenarios import ColumnValue, Scenario, is_group_membership_predictor
from hibermimo.readers.labels import format_label
from hibermimo.study.load import translate_validation_errors
from hibermimo.study.questions import COMPONENT, Question
from hibermimo.threads import limit_to_one_thread

log = logging.getLogger(__name__)

_MAX_ANSWER_ROWS = 20_000
_MEMBERSHIP_DRAW_COUNT = 20


def parse_question(**keys: object) -> Question:
    """Validate the keyword arguments of `fit.effect` or `fit.average`. None means not given."""
    with translate_validation_errors(Question):
        return Question.model_validate({key: v for key, v in keys.items() if v is not None})


def validate_question(
    model: Model, question: Question, rows: QuestionRows, labels_given: bool
) -> None:
    """Raise `InputError` for anything that is wrong with the question. This needs no fit."""
    _ResolvedQuestion.from_question(model, question, rows, labels_given).validate_scenarios()


def answer_question(
    draws: ParameterDraws, question: Question, rows: QuestionRows, labels_given: bool
) -> Answer:
    """Return a row for each setting of `at`, contrast, class and subgroup, in that order.

    Unless `labels_given`, known labels are marginalised over.
    """
    resolved = _ResolvedQuestion.from_question(draws.model, question, rows, labels_given)
    if (resolved.by_component or resolved.sets_class) and not draws.identified:
        raise InputError(
            "the fit is unidentified, so its components cannot be interpreted. "
            "Ask about the whole mixture, or fit fewer components."
        )
    resolved.warn_of_extrapolation()
    resolved.warn_of_unmodelled_domains()
    estimand = resolved.build_estimand(draws)
    try:
        with limit_to_one_thread():
            estimate = estimand.compute_estimate(draws, resolved.budget).flatten_quantities()
    except InputError:
        resolved.validate_scenarios()  # its message counts the user's rows, not the merged ones
        raise
    totals = [np.bincount(resolved.subgroups, estimand.weights[k]) for k in resolved.outputs]
    has_weight = np.ravel(totals) > 0
    if not has_weight.all():
        log.warning("%d combination(s) of by have no weight, and no row.", (~has_weight).sum())
    kept = np.flatnonzero(np.resize(has_weight, len(estimate.value)))
    keys = resolved.build_keys().iloc[kept]
    return Answer.from_estimate(keys, estimate[kept], is_contrast=bool(question.predictor))


@dataclass(frozen=True)
class _ResolvedQuestion:
    """A question whose names and values have been checked against a model and its rows."""

    model: Model
    question: Question
    rows: QuestionRows
    labels_given: bool
    settings: dict[str, list[ColumnValue]]  # of `at`
    values: list[ColumnValue]  # of the predictor, the reference first; with `step`, the shifts
    subgroup_keys: pd.DataFrame
    subgroups: Ints  # each row's index in `subgroup_keys`

    @classmethod
    def from_question(
        cls, model: Model, question: Question, rows: QuestionRows, labels_given: bool
    ) -> Self:
        """Convert the question's values and find its subgroups, or raise `InputError`."""
        settings = parse_settings(model, question)
        _validate_column_names(model, question)
        values = _choose_contrast_values(model, question, rows) if question.predictor else []
        subgroups = rows.find_subgroups(list_subgroup_columns(model, question))
        resolved = cls(model, question, rows, labels_given, settings, values, *subgroups)
        if resolved.answer_row_count > _MAX_ANSWER_ROWS:
            raise InputError(
                f"the answer would have {resolved.answer_row_count:,} rows, and the limit is "
                f"{_MAX_ANSWER_ROWS:,}. Name fewer columns in by, or fewer values in at."
            )
        return resolved

    @property
    def changed_columns(self) -> list[str]:
        """The columns under `at`, and the predictor."""
        return [*self.settings, *filter(None, [self.question.predictor])]

    @property
    def sets_class(self) -> bool:
        """Whether the question assigns every row to one class."""
        return any(is_class_column(self.model, name) for name in self.changed_columns)

    @property
    def by_component(self) -> bool:
        """Whether the answer is for each class's members."""
        is_named = COMPONENT in self.question.by and COMPONENT not in self.settings
        return is_named and is_component_keyword(self.model, COMPONENT)

    @property
    def outputs(self) -> range:
        """The outputs to report: each component from 1, or 0 for the whole model."""
        return range(1, 1 + self.model.spec.components) if self.by_component else range(1)

    @property
    def setting_count(self) -> int:
        """The number of combinations of the values under `at`."""
        return prod(map(len, self.settings.values()))

    @property
    def answer_row_count(self) -> int:
        """The product of the numbers of settings, contrasts, outputs and subgroups."""
        contrast_count = max(len(self.values) - 1, 1)
        return self.setting_count * contrast_count * len(self.outputs) * len(self.subgroup_keys)

    @property
    def budget(self) -> Budget:
        """That of an effect, shared between the settings of `at`.

        Rows are sampled only for an effect that the `effects` table could list, so that the two
        agree. Any other question sees every row.
        """
        question, budget = self.question, get_effect_budget(max(len(self.values), 1))
        is_default_effect = (
            question.predictor
            and self.rows.membership is not None
            and not (question.at or question.step or question.weights or self.sets_class)
            and self.subgroup_keys.columns.empty
        )
        return Budget(
            thinning_cost=budget.thinning_cost // self.setting_count,
            sampling_cost=budget.sampling_cost if is_default_effect else None,
            max_draw_count=MAX_STORED_VALUES // self.answer_row_count,
        )

    def validate_scenarios(self) -> None:
        """Raise `InputError` if a value leaves a term undefined."""
        predictor = Predictor(self.model, self.rows.design, self.rows.table)
        for scenario in self._build_scenarios():
            predictor.encode_scenarios([scenario])

    def build_estimand(self, draws: ParameterDraws) -> Estimand:
        """Return the estimand. `draws` only weights new rows in an answer by component."""
        model, rows, subgroup_columns = self.model, self.rows, self.subgroup_keys.columns
        uses_labels = self.labels_given or model.spec.label_column in subgroup_columns
        design = rows.design if uses_labels else remove_labels(rows.design)
        predictor = Predictor(model, design, rows.table)
        if rows.membership is not None:
            estimand = Estimand.from_membership(predictor, rows.weight, rows.membership)
        elif self.by_component:
            membership = self._predict_membership(draws)
            estimand = Estimand.from_membership(predictor, rows.weight, membership)
        else:
            estimand = Estimand(predictor, rows.weight[None])
        estimand = replace(
            estimand,
            scenarios=self._build_scenarios(),
            subgroups=self.subgroups,
            outputs=self.outputs,
            sampling_variation=rows.sampling_variation,
            new_levels=NewLevels.from_rows(model, rows.table, design),
            # Over a whole survey, the variance between its units holds that of their classes.
            spans_group_classes=(
                model.spec.per_group
                and not self.by_component
                and not (rows.sampling_variation and subgroup_columns.empty)
            ),
        )
        if self.values:
            contrast = partial(subtract_reference, value_count=len(self.values))
            estimand = replace(estimand, contrast=contrast)
        # A fitted group's effects in another class would compensate for the change of class.
        changes_group_class = (model.spec.per_group and self.sets_class) or any(
            is_group_membership_predictor(model, name) for name in self.changed_columns
        )
        return estimand.move_to_new_groups() if changes_group_class else estimand

    def build_keys(self) -> pd.DataFrame:
        """Return the answer's leading columns, with a row for each quantity of the estimand."""
        by, predictor = self.question.by, self.question.predictor
        factors = [pd.DataFrame({name: values}) for name, values in self.settings.items()]
        if predictor:
            reference, *levels = map(format_label, self.values)
            if self.question.step is not None:
                reference, levels = "own value", [f"own value {self.question.step:+g}"]
            factors.append(pd.DataFrame({"level": levels, "reference": reference}))
        if self.by_component:
            factors.append(pd.DataFrame({COMPONENT: self.model.components}))
        keys = self.subgroup_keys
        for factor in reversed(factors):
            keys = factor.merge(keys, how="cross")
        varied = [name for name, values in self.settings.items() if values[1:] and name not in by]
        return keys[[*by, *varied, *(["level", "reference"] if predictor else [])]]

    def warn_of_extrapolation(self) -> None:
        """Log a warning for each column that is set far outside its fitted range."""
        encoder, name, step = self.model.encoder, str(self.question.predictor), self.question.step
        reached = self.settings | {name: self.values}
        if step is not None:
            reached[name] = np.add(self.settings.get(name, encoder.ranges[name]), step).tolist()
        for name, values in reached.items():
            if (
                name in encoder.ranges
                and is_far_outside_range(encoder, name, np.array(values)).any()
            ):
                log.warning("This question takes %r far outside its fitted range.", name)

    def warn_of_unmodelled_domains(self) -> None:
        """Log a warning for each column of `by` that a survey's model knows nothing of."""
        encoder = self.model.encoder
        known = {*encoder.inputs, *self.model.grouping_columns, encoder.label_column}
        for name in self.subgroup_keys.columns if self.rows.sampling_variation else ():
            if name not in known:
                log.warning(
                    "%r is not in the model, so its subgroups differ only by their predictors. "
                    "For each subgroup's own prevalence, add it to the predictors.",
                    name,
                )

    def _build_scenarios(self) -> list[Scenario]:
        """Return a scenario for each setting of `at` and then each value of the predictor."""
        name, scenarios = self.question.predictor, []
        for combination in product(*self.settings.values()):
            setting = dict(zip(self.settings, combination, strict=True))
            if not name:
                scenarios.append(self._build_scenario(setting))
            elif self.question.step is None:
                scenarios += [self._build_scenario(setting | {name: v}) for v in self.values]
            elif name in setting:
                values = [float(setting[name]) + float(shift) for shift in self.values]
                scenarios += [self._build_scenario(setting | {name: v}) for v in values]
            else:
                scenario = self._build_scenario(setting)
                scenarios += [replace(scenario, shifts={name: float(v)}) for v in self.values]
        return scenarios

    def _build_scenario(self, values: dict[str, ColumnValue]) -> Scenario:
        """Separate the class, if `values` names one, from the raw columns."""
        columns, component = {}, None
        for name, value in values.items():
            if is_class_column(self.model, name):
                component = self.model.components.index(str(value))
            else:
                columns[name] = value
        return Scenario(columns, component=component)

    def _predict_membership(self, draws: ParameterDraws) -> Floats:
        """Return class probabilities by (component, row), from labels and predictors alone."""
        design, point = self.rows.design, draws.thin_sample(_MEMBERSHIP_DRAW_COUNT).point
        shares = point.compute_mean(compute_row_weights(point.parameters, design))
        return np.where(design.label >= 0, np.eye(len(shares))[design.label].T, shares)


def _validate_column_names(model: Model, question: Question) -> None:
    """Raise if `by`, `at` and `predictor` conflict with each other or with the answer's columns."""
    by, at, predictor = question.by, question.at, question.predictor
    for name in (*by, *at):
        if name in RESERVED_COLUMNS:
            raise InputError(f"the column name {name!r} is reserved in an answer. Rename yours.")
    class_name_count = sum(is_class_column(model, name) for name in {*by, *at, predictor})
    if class_name_count > 1 or (is_class_column(model, predictor) and predictor in by):
        raise InputError("the question names the classes twice. Name them once.")
    for name in by:
        if len(at.get(name, ())) == 1 and not is_class_column(model, name):
            raise InputError(
                f"by and at both name {name!r}, and at gives every row one value. To divide "
                "the rows by their observed values, copy the column under another name for by."
            )


def _choose_contrast_values(
    model: Model, question: Question, rows: QuestionRows
) -> list[ColumnValue]:
    """Return the predictor's values to compare, the reference first. With `step`, two shifts."""
    name, encoder = str(question.predictor), model.encoder
    values = parse_values(model, name, question.values or ())
    if question.step is not None:
        if name not in encoder.numeric_inputs:
            raise InputError(f"{name!r} is categorical, so it has no step. Give two values.")
        return [0.0, question.step]
    if values and values[0] == values[1]:
        raise InputError("values must be two that differ: the reference, and then the level.")
    if values:
        return values
    if is_class_column(model, name) or name in encoder.levels:
        return parse_values(model, name, encoder.levels.get(name, model.components))
    numbers = rows.table.get_numbers(name)
    if np.ptp(numbers) == 0:
        raise InputError(f"{name!r} has one value in these rows, and no quartiles. Give values.")
    return list(compute_quartiles(numbers, rows.weight))
