"""The methods section: the models' one equation, and how they were fitted and ranked."""

from hibermimo.comparison.table import TIE_THRESHOLD
from hibermimo.report.article.averaging import describe_averaging
from hibermimo.report.article.phrases import (
    describe_models,
    describe_random_term,
    format_fold_units,
    format_supplement_reference,
)
from hibermimo.report.engine_text import list_engine_texts, list_inference_texts
from hibermimo.report.equation import FactorTerms, ModelEquation, describe_priors
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.summary.study import StudySummary
from hibermimo.report.text import Markup, fill_template, join_items
from hibermimo.study.description import describe_model_kind
from hibermimo.study.label_formatter import LabelFormatter


def write_methods(section: ReportSection, summary: StudySummary) -> None:
    """Add the equation, a paragraph on fitting, and one on comparison and effects."""
    section.heading("Methods", 1, "methods")
    _write_equation(section, summary)
    section.add_paragraph(
        [*_describe_fitting(summary), _describe_sampling_design(summary), _describe_priors(summary)]
    )
    section.add_paragraph(
        [
            *_describe_criteria(summary),
            _define_effects(summary.formatter),
            *describe_averaging(summary.ranked_fits),
            *_describe_interval_scope(summary),
        ]
    )


def describe_kind(fit: FitSummary) -> Markup:
    """Return, for example, `a multilevel logistic regression`."""
    citation = fit.model.link.citation
    return Markup(f"a {describe_model_kind(fit.spec)}" + (f" [@{citation}]" if citation else ""))


def _write_equation(section: ReportSection, summary: StudySummary) -> None:
    """Add the equation that covers every ranked model, and define its symbols."""
    formatter, fits = summary.formatter, summary.ranked_fits
    equation, introduction = ModelEquation(fits), "We fitted {kind}."
    if fits[1:]:
        quantifier = "all" if fits[2:] else "both"
        introduction = f"We fitted {{count}} models, {quantifier} special cases of one equation."
    indices = " For {row} $i$" + (" of {group} $j$" if equation.has_group_index else "") + ","
    section.say(
        introduction + indices,
        count=len(fits),
        kind=describe_kind(fits[0]),
        row=formatter.get_noun("row"),
        group=formatter.get_noun("group"),
    )
    section.add_equation(*equation.format_lines(), name="model")
    references = fill_template(
        "{table} says which of these parts each model has, and the supplement gives its own "
        "equation and terms, from {section}.",
        table=section.ref("tbl", "ranking"),
        section=format_supplement_reference("sec", "fits"),
    )
    section.add_paragraph(
        [*_define_symbols(formatter, equation), references if fits[1:] else Markup()]
    )


def _define_symbols(formatter: LabelFormatter, equation: ModelEquation) -> list[Markup]:
    """Return the sentences that define the symbols of `equation`."""
    values = {
        "outcome": formatter.outcome,
        "group": formatter.get_noun("group"),
        "component": formatter.get_noun("component"),
        "links": " or ".join(link.adjective for link in equation.links),
    }
    for symbol in "xwm":
        values[symbol] = join_items(
            map(formatter.format_column, equation.list_inputs(symbol)), max_count=9
        )
    templates = [
        "Here $p$ is the probability of {outcome}"
        + (", and the terms $x$ code {x}" if values["x"] else "")
        + "."
        + (" The link $g$ is the model’s own: {links}." if equation.links[1:] else "")
    ]
    if equation.has_varying:
        templates.append(
            "For each {group} there is an effect $u$"
            + (
                " on each of the terms $V$ that vary, centred as $\\tilde x$"
                if equation.has_varying_slopes
                else " on the intercept"
            )
            + (", whose mean depends on {w} ($w$)." if values["w"] else ".")
        )
    if any(fit.spec.shared for fit in equation.fits):
        templates.append("Some parameters may be the same in every {component}.")
    if any(fit.spec.offsets for fit in equation.fits):
        templates.append("The offset $o$ has a fixed coefficient of one.")
    return [
        *(fill_template(template, **values) for template in templates),
        *(_define_factor(formatter, *pair) for pair in enumerate(equation.factors, start=1)),
        _define_membership(formatter, equation, values["m"]),
    ]


def _define_factor(formatter: LabelFormatter, number: int, factor: FactorTerms) -> Markup:
    """Define the effects v with subscript `number`."""
    effects = dict.fromkeys(f"a random {describe_random_term(*pair)}" for pair in factor.terms)
    is_correlated = any(len(term.pairs[0]) for _, term in factor.terms)
    return fill_template(
        "For each {level}, {v} is {effects}{terms}.{correlation}",
        level=formatter.get_factor_noun(factor.factor),
        v=Markup(f"$v_{number}$"),
        effects=", or else ".join(effects),
        terms=Markup(f", and $s_{number}$ holds its terms" if factor.has_slope else ""),
        correlation=" Its parts may be correlated." if is_correlated else "",
    )


def _define_membership(
    formatter: LabelFormatter, equation: ModelEquation, predictors: str
) -> Markup:
    """Define the component z. `predictors` lists the predictors of membership, or is empty."""
    if not equation.mixtures:
        return Markup()

    def describe_source(fit: FitSummary) -> str:
        """Say whether the membership in `fit` is latent or given by a column."""
        condition = " where it is recorded" if fit.has_unlabelled_rows else ""
        return (
            f"given by {formatter.format_column(fit.spec.label_column)}{condition}"
            if fit.spec.label_column
            else "latent"
        )

    template = "The {component} $z$ of each {unit} is {sources}"
    template += ", and its probability depends on {m} ($m$)." if predictors else "."
    is_per_group = equation.is_membership_per_group
    if not is_per_group and any(fit.spec.per_group for fit in equation.mixtures):
        template += " In a mixture of {groups}, all the {rows} of one share it."
    return fill_template(
        template,
        component=formatter.get_noun("component"),
        unit=formatter.get_noun("group" if is_per_group else "row"),
        sources=", or ".join(dict.fromkeys(map(describe_source, equation.mixtures))),
        m=predictors,
        groups=formatter.get_plural_noun("group"),
        rows=formatter.get_plural_noun("row"),
    )


def _describe_sampling_design(summary: StudySummary) -> Markup:
    """State any weights, strata and clusters, and that `data.keep` selects a domain."""
    data, formatter = summary.study.data, summary.formatter
    parts = [
        f"{adjective} by {formatter.format_column(name)}"
        for adjective, name in (("stratified", data.strata), ("clustered", data.clusters))
        if name
    ]
    if not (data.weights or parts):
        return Markup()
    return fill_template(
        ("Estimates and effects use the sampling weights. " if data.weights else "")
        + "Intervals are design-based{design}."
        + (
            " The selected {rows} are analysed as a domain of the whole sample, so the variance "
            "also counts the sampling units that have none of them."
            if data.keep
            else ""
        ),
        rows=formatter.get_plural_noun("row"),
        design=f", for a sample {' and '.join(parts)}" if parts else "",
    )


def _describe_fitting(summary: StudySummary) -> list[Markup]:
    """Name the engines, and the kind of interval that each gives."""
    specs = [fit.spec for fit in summary.fits.values()]
    names = join_items(engine.cited_name for engine in list_engine_texts(specs))
    multilevel = list_inference_texts(spec for spec in specs if spec.is_multilevel)
    unstarted = list_engine_texts(spec for spec in specs if not spec.optimiser.start)
    return [
        fill_template("Estimation was by {names}.", names=names),
        *(inference.multilevel_sentence for inference in multilevel),
        *(engine.default_start_sentence or Markup() for engine in unstarted),
        *(inference.interval_sentence for inference in list_inference_texts(specs)),
    ]


def _describe_priors(summary: StudySummary) -> Markup:
    """List the priors of the focal model, or else of the first, if it has any."""
    fit = summary.focal_fit or summary.first_fit
    if not fit.model.priors:
        return Markup()
    return fill_template(
        "On standardised predictors, the priors of {model} were {priors}.",
        model=describe_models(summary.formatter, fit.name),
        priors=describe_priors(fit.model.priors),
    )


def _describe_criteria(summary: StudySummary) -> list[Markup]:
    """Describe each criterion that ranks at least two models, and the use of known labels."""
    if len(summary.ranking) < 2:
        return []
    compare, criterion = summary.study.compare, summary.ranking["criterion"]
    criteria, lines = set(criterion[criterion.duplicated()]), []
    if criteria & {"loo", "kfold"}:
        estimator = "{folds}-fold cross-validation"
        if "loo" in criteria:
            estimator = "Pareto-smoothed leave-one-out cross-validation [@vehtari2017]"
        lines.append(
            fill_template(
                "We compared models by the expected log predictive density (elpd) of held-out "
                f"{{units}}, estimated by {estimator}, and call a difference within {{n}} standard "
                "errors a tie.",
                units=format_fold_units(summary),
                folds=compare.folds,
                n=TIE_THRESHOLD,
            )
        )
    if "bic" in criteria:
        lines.append(
            fill_template(
                "We compared likelihood fits by the Bayesian information criterion "
                "[BIC, @schwarz1978], with a sample size of {size:,d}, and call a difference "
                "within {n} points a tie.",
                size=summary.bic_sample_size,
                n=TIE_THRESHOLD,
            )
        )
    if columns := {
        fit.spec.label_column: None for fit in summary.fits.values() if fit.spec.label_column
    }:
        lines.append(
            fill_template(
                "Predictions from a mixture use the known {columns}."
                if compare.labels == "given"
                else "Predictions from a mixture average over {columns}, as if unknown.",
                columns=join_items(map(summary.formatter.format_column, columns)),
            )
        )
    return lines


def _describe_interval_scope(summary: StudySummary) -> list[Markup]:
    """State what the interval of an average or effect covers, and any exceptions."""
    formatter, fits = summary.formatter, summary.ranked_fits
    if summary.study.data.survey_columns:
        template = (
            "The interval of an average or effect is for the population, and includes the "
            "sampling variance of the {rows} that it averages over."
        )
    else:
        template = (
            "The interval of an average or effect is for the analysed {rows}, with their predictors"
            + (" and {groups}" if any(fit.spec.is_grouped for fit in fits) else "")
            + " held fixed."
        )
    templates = [template]
    new_group_predictors = dict.fromkeys(
        name for fit in fits for name in fit.results.effects.query("scope == 'new'")["predictor"]
    )
    if new_group_predictors:
        templates.append("Where membership depends on {names}, the effect is for new {groups}.")
    if any(question.data for question in summary.study.questions.values()):
        templates.append("A question about another table holds that table’s rows fixed.")
    values = {
        "rows": formatter.get_plural_noun("row"),
        "groups": formatter.get_plural_noun("group"),
        "names": join_items(map(formatter.format_column, new_group_predictors)),
    }
    return [fill_template(template, **values) for template in templates]


def _define_effects(formatter: LabelFormatter) -> Markup:
    """Return the sentences that define an average effect."""
    return fill_template(
        "An effect is the change in the average predicted probability when one variable is set to "
        "each of two values for every {row}, and the others stay as they are."
        + (
            " For a number, these are its quartiles, or its nearest two values if they tie."
            if formatter.numeric_columns
            else ""
        ),
        row=formatter.get_noun("row"),
    )
