"""The author's questions: a sentence and a figure for each."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from hibermimo.plots import basic
from hibermimo.plots.style import NON_COMPONENT_STYLE_INDEX, create_panels, wrap_label
from hibermimo.report.article.findings import describe_difference
from hibermimo.report.article.phrases import describe_models
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.intervals import ESTIMATE_COLUMNS
from hibermimo.report.summary.study import StudySummary
from hibermimo.report.text import (
    Markup,
    escape_markdown,
    fill_template,
    format_estimate,
    format_sentence_start,
    join_items,
)
from hibermimo.study.label_formatter import LabelFormatter
from hibermimo.study.questions import COMPONENT, StudyQuestion

_MAX_STATED_ROWS = 4  # a longer answer is stated as a range
_MAX_LABELLED_ROWS = 30  # in a figure
_MAX_CURVES = 6
_MAX_ARTICLE_FIGURES = 3  # the others go to the supplement


def write_questions(section: ReportSection, summary: StudySummary) -> None:
    """Add a sentence and a figure for each of the study's questions."""
    if summary.study.questions:
        section.heading("Specific questions", name="questions")
    figure_count = 0
    for name, question in summary.study.questions.items():
        rows, formatter = summary.read_question(name), summary.fits[question.model].formatter
        if rows.empty:
            template = "{Model} could not answer the question “{name}” (@sec-limitations)."
            section.say(
                template,
                Model=format_sentence_start(describe_models(formatter, question.model)),
                name=name,
            )
            continue
        answer, stem = AnswerFormatter(question, rows, formatter), f"question-{name}"
        section.say(
            "{text} See {figure}.",
            text=answer.describe_answer(),
            figure=section.ref("fig", stem),
        )
        figure_count += len(rows) > 1
        is_in_article = len(rows) > 1 and figure_count <= _MAX_ARTICLE_FIGURES
        part = section if is_in_article else section.appendix
        part.figure(stem, answer.draw_figure(), answer.format_caption())


@dataclass(frozen=True)
class AnswerFormatter:
    """Turns the answer to one question into a sentence, a figure and its caption."""

    question: StudyQuestion
    rows: pd.DataFrame  # `StudySummary.read_question`, not empty
    formatter: LabelFormatter

    @property
    def key_columns(self) -> list[str]:
        """The columns of `by` and `at` that distinguish the rows."""
        columns = list(self.rows.columns)
        columns = columns[: columns.index("estimate")]
        return columns[:-2] if self.question.predictor else columns  # less level and reference

    @property
    def has_several_contrasts(self) -> bool:
        """Whether the answer compares more than one level of the predictor with the reference."""
        return bool(self.question.predictor) and self.rows["level"].nunique() > 1

    @property
    def common_contrast(self) -> str:
        """The contrast that every row shares, with a leading space; empty if there is none."""
        if not self.question.predictor or self.has_several_contrasts:
            return ""
        return f" {self._describe_contrast(self.rows.iloc[0])}"

    def describe_answer(self) -> Markup:
        """State every row, or the lowest and the highest of a long answer."""
        rows, is_range = self.rows, len(self.rows) > _MAX_STATED_ROWS
        if is_range:
            rows = rows.sort_values("estimate").iloc[[0, -1]]
        phrases = [
            self._describe_row(row, is_first=not index)
            for index, (_, row) in enumerate(rows.iterrows())
        ]
        return fill_template(
            "In {model}{setting}, the probability of {outcome}{contrast} {verb} {values}.",
            model=describe_models(self.formatter, self.question.model),
            setting=self._describe_setting(),
            outcome=self.formatter.outcome,
            contrast=self.common_contrast,
            verb="ranged from" if is_range else "was",
            values=Markup(", to ".join(phrases)) if is_range else join_items(phrases),
        )

    def format_caption(self) -> str:
        quantity = "The difference in the" if self.question.predictor else "The average"
        model = self.formatter.format_model(self.question.model)
        intervals = ", with 95% intervals" if self.rows["lower"].notna().any() else ""
        return (
            f"{quantity} probability of "
            f"{self.formatter.outcome}{self.common_contrast}, in the {model} "
            f"model{self._describe_setting()}{intervals}."
        )

    def draw_figure(self) -> Figure:
        """Draw curves along a numeric key, or a forest plot, or for many rows ranked points."""
        rows, keys, is_effect = self.rows, self.key_columns, bool(self.question.predictor)
        axis_label = "Difference (percentage points)" if is_effect else "Probability (%)"
        if not is_effect:
            rows = rows.assign(**{column: 100 * rows[column] for column in ESTIMATE_COLUMNS})
        x_key = next(
            (k for k in keys if k in self.formatter.numeric_columns and rows[k].nunique() > 2), None
        )
        series = self._label_rows([key for key in keys if key != x_key])
        if x_key and len(set(series)) <= _MAX_CURVES:
            lines = rows.assign(x=pd.to_numeric(rows[x_key]), y=rows["estimate"], series=series)
            return basic.plot_curves(
                lines.sort_values("x", kind="stable")[["x", "y", "lower", "upper", "series"]],
                self.formatter.format_column_with_unit(x_key),
                axis_label,
                row_height=2.1,
                first_style_index=NON_COMPONENT_STYLE_INDEX * (COMPONENT not in keys),
            )
        if len(rows) <= _MAX_LABELLED_ROWS:
            labelled = rows[ESTIMATE_COLUMNS].assign(label=self._label_rows(keys))
            return basic.plot_forest(labelled, axis_label, reference=0 if is_effect else None)
        figure, (axes,) = create_panels(height=2.3)
        basic.draw_points(axes, rows.sort_values("estimate").assign(x=np.arange(len(rows)) + 1))
        key_names = self.formatter.capitalise_label(
            " by ".join(map(self._label_column, keys)) or "level"
        )
        axes.set(
            xlabel=wrap_label(f"{key_names}, in order of the estimates", 90), ylabel=axis_label
        )
        return figure

    def _describe_row(self, row: pd.Series, is_first: bool) -> Markup:
        """Return a row's value, its contrast unless all rows share it, and its keys."""
        if self.question.predictor:
            value = describe_difference(row, is_first)
        else:
            value = escape_markdown(format_estimate(row, ".1%"))
        contrast = f" {self._describe_contrast(row)}" if self.has_several_contrasts else ""
        return Markup(
            value
            + escape_markdown(contrast)
            + escape_markdown(f" {self._describe_keys(row)}".rstrip())
        )

    def _label_rows(self, keys: list[str]) -> list[str]:
        """Return each row's label in a figure: its values of `keys`, and any needed contrast."""
        shows_contrast = self.has_several_contrasts or (self.question.predictor and not keys)
        labels = []
        for _, row in self.rows.iterrows():
            parts = [
                ("" if key == COMPONENT else f"{self._label_column(key)}: ")
                + self._label_value(key, row[key])
                for key in keys
            ]
            if shows_contrast:
                contrast = self._describe_contrast(row)
                parts.append(contrast.removeprefix("when ").removeprefix("for "))
            labels.append(self.formatter.capitalise_label("; ".join(parts) or "all"))
        return labels

    def _label_column(self, name: str) -> str:
        """Return the display label of a key column of the answer."""
        return (
            self.formatter.get_noun("component")
            if name == COMPONENT
            else self.formatter.format_column(name)
        )

    def _label_value(self, name: str, value: str) -> str:
        """Return `value` of column `name` as a component, an amount with its unit, or a level."""
        if name == COMPONENT:
            return self.formatter.format_component(value)
        if name in self.formatter.numeric_columns and not self.formatter.get_label(name).levels:
            return self.formatter.format_quantity(name, value)
        return self.formatter.format_level(name, value) or "blank"

    def _describe_contrast(self, row: pd.Series) -> str:
        """Return, for example, `when treatment was the drug rather than placebo`."""
        name, step = str(self.question.predictor), self.question.step
        column = self._label_column(name)
        if step:
            amount = self.formatter.format_quantity(name, f"{abs(step):g}")
            return f"when {column} was {amount} {'higher' if step > 0 else 'lower'}"
        if name == COMPONENT:
            level, reference = map(
                self.formatter.format_component, (row["level"], row["reference"])
            )
            return f"for {level} rather than {reference}"
        level, reference = self.formatter.format_contrast_values(
            name, row["level"], row["reference"]
        )
        return f"when {column} was {level} rather than {reference}"

    def _describe_keys(self, row: pd.Series) -> str:
        """Return, for example, `where sex was f and with time set to 2 weeks`."""
        phrases = []
        for key in self.key_columns:
            column, value = self._label_column(key), self._label_value(key, row[key])
            if key == COMPONENT:
                phrases.append(f"in {value}")
            elif key in self.question.at:
                phrases.append(f"with {column} set to {value}")
            else:
                phrases.append(f"where {column} was {value}")
        return " and ".join(phrases)

    def _describe_setting(self) -> str:
        """Return the fixed values, the table and the weights that hold for every row."""
        question = self.question
        fixed = [
            f"{self._label_column(name)} set to {self._label_value(name, values[0])}"
            for name, values in question.at.items()
            if name not in self.key_columns
        ]
        return (
            (f", with {' and '.join(fixed)}" if fixed else "")
            + (f", averaged over the table {question.data.name}" if question.data else "")
            + (f", weighted by {self._label_column(question.weights)}" if question.weights else "")
        )
