"""The computed abstract: the question, the data, the answer and the main caveat."""

import re

from hibermimo.report.article import comparison, findings, methods, sample
from hibermimo.report.article.limitations import list_limitations
from hibermimo.report.article.phrases import describe_models
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.study import StudySummary
from hibermimo.report.text import Markup, fill_template, join_items

MAX_WORDS = 200
_REFERENCES = re.compile(r" \(@[^()]*\)| \[@[^\]]*\]")  # cross-references and citations


def write_abstract(section: ReportSection, summary: StudySummary) -> None:
    """Set `section.findings` to the abstract, and `section.problems` to the limitations."""
    section.problems = list(list_limitations(summary))
    fit, caveat = summary.focal_fit, section.problems[0]
    required = [
        _describe_question(summary),
        sample.describe_row_filter(summary),
        sample.describe_size(summary),
        *comparison.describe_verdicts(summary),
    ]
    optional: list[Markup] = []
    if fit:
        effects = findings.describe_effects(fit, max_count=3)
        effects = effects or [findings.describe_unclear_effects(fit)]
        template = "We fitted {kind}."
        if len(summary.ranking) > 1:
            template = "The estimates are from {model}, {kind}."
        model = describe_models(summary.formatter, fit.name)
        required += [
            fill_template(template, model=model, kind=methods.describe_kind(fit)),
            effects[0],
        ]
        optional += effects[1:]
        if fit.status == "ok" and fit.is_mixture:
            optional[1:] = [findings.describe_weights(fit), findings.describe_class_difference(fit)]
        elif fit.status == "ok":
            optional.append(findings.describe_icc(fit))
    while optional and len(" ".join([*required, *optional, caveat]).split()) > MAX_WORDS:
        optional.pop()
    lines = [*required, *optional, caveat]
    section.findings = [_REFERENCES.sub("", line) for line in lines if line]


def _describe_question(summary: StudySummary) -> Markup:
    """Return the opening sentence, which names the outcome and the predictors of interest."""
    formatter = summary.formatter
    inputs = (summary.focal_fit or summary.first_fit).model.predictor_inputs
    names = [formatter.wording.focus.predictor] if formatter.wording.focus.predictor else inputs
    if not names:
        return fill_template("We estimate the probability of {outcome}.", outcome=formatter.outcome)
    return fill_template(
        "We ask how the probability of {outcome} varies with {names}"
        + (", allowing for other variables" if len(names) < len(inputs) else "")
        + ".",
        outcome=formatter.wording.nouns.outcome or "a yes/no outcome",
        names=join_items(map(formatter.format_column, names))
        if len(names) < 6
        else f"{len(names)} variables",
    )
