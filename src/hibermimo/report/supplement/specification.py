"""One model's heading and status, and its definition in words and equations."""

from hibermimo.data.coding import INTERCEPT
from hibermimo.fitting.warnings import format_warning
from hibermimo.model.random_terms import RandomTerm
from hibermimo.report.equation import ModelEquation, describe_priors
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.text import Markup, fill_template, format_count, join_items
from hibermimo.study.description import describe_model_kind
from hibermimo.study.schema import MEAN_GROUP_WEIGHTS

_STATUS_TEMPLATES = {
    "failed": "**The fit failed**: {warnings}. It is not ranked and not interpreted.",
    "unidentified": "**The fit is unidentified**: {warnings}. It "
    "predicts and is compared, but its parameters are not interpreted.",
    "ok": "The fit is usable, but {warnings}.",
}


def write_model_heading(section: ReportSection, fit: FitSummary) -> None:
    """Add the heading, and any warnings with the status, which are also a problem."""
    section.heading(f"Model {fit.name}", 1, "model")
    section.appendix.heading(f"Model {fit.name}")
    warnings = "; ".join(map(format_warning, fit.record.warnings))
    if warnings or fit.status != "ok":
        section.say(_STATUS_TEMPLATES[fit.status], warnings=warnings)
        section.add_problem(_STATUS_TEMPLATES[fit.status], warnings=warnings)


def write_equations(section: ReportSection, fit: FitSummary) -> None:
    """Add the model's equation, the meaning of its symbols, and any priors."""
    model, equation = fit.model, ModelEquation([fit])
    section.say(
        "This is a {kind}. For row $i${group}{component}:",
        kind=describe_model_kind(fit.spec),
        group=Markup(" of group $j$" if equation.has_group_index else ""),
        component=Markup(" in component $c$" if fit.is_mixture else ""),
    )
    section.add_equation(*equation.format_lines(), name="model")
    section.add_paragraph(
        [
            _describe_formulas(fit),
            *_describe_varying_term(fit),
            *(_describe_formula_term(*pair) for pair in enumerate(fit.formula_terms, start=1)),
            _describe_offsets(fit),
            _describe_membership(fit),
            _describe_shared_terms(fit),
            _describe_sampling_design(fit),
        ]
    )
    if model.priors:
        section.say(
            "The priors act on predictors that are {centred}divided by their standard deviations "
            "(half the range, for a predictor with two values): {priors}.{products} Estimates are "
            "in the data's own units.",
            products=Markup(
                " A square or a product is first freed of its terms of lower order."
                if model.x_scaling.lower_order
                else ""
            ),
            centred=Markup("centred and " if any(model.x_scaling.centre) else ""),
            priors=describe_priors(model.priors),
        )


def _describe_formulas(fit: FitSummary) -> Markup:
    """State the one formula with its number of terms, or each component's formula."""
    model, formulas = fit.model, fit.spec.fixed_formulas
    if len(formulas) == 1:
        return fill_template(
            "The formula {formula} makes {count} $x_k$.",
            formula=f"“{formulas[0]}”",
            count=format_count(int(model.in_formula.any(axis=0).sum()), "term"),
        )
    pairs = zip(formulas, model.components, strict=True)
    return fill_template(
        "The formulas are {formulas}; a term $x_k$ that a component lacks has a coefficient of "
        "zero.",
        formulas=join_items(
            (f"“{text}” for {fit.formatter.format_component(c)}" for text, c in pairs), max_count=20
        ),
    )


def _describe_varying_term(fit: FitSummary) -> list[Markup]:
    """Define the effects u of the key `varying`, and any group predictors w."""
    model, term = fit.model, fit.varying_term
    if not term:
        return []
    if not term.has_slopes:
        lines = [Markup("Each group adds its own $u$ to the intercept; the slopes do not vary.")]
    else:
        names = (
            "the intercept" if model.is_intercept[index] else model.terms[index]
            for index in model.layout.hierarchical_terms
        )
        centring = " itself"
        if model.x_scaling.lower_order or any(model.x_scaling.centre):
            centring = " less its mean"
            if model.x_scaling.lower_order:
                centring += " and its regression on any terms of lower order"
            centring += ", or 1 for the intercept"
        lines = [
            fill_template(
                "The terms $V$ that vary by group are {terms}. Their effects $u$ are independent, "
                "and $\\tilde x$ is the term{centring}.",
                terms=join_items(names)
                if len(model.layout.non_hierarchical_terms)
                else "all of them",
                centring=centring,
            )
        ]
    if len(model.group_terms) > 1:
        lines.append(
            fill_template(
                "The group predictors $w_l$ are {names}, and $\\bar w_l$ is a mean over groups.",
                names=join_items(model.group_terms[1:], max_count=12),
            )
        )
    return lines


def _describe_formula_term(number: int, term: RandomTerm) -> Markup:
    """Define the effects v with subscript `number`."""
    names = ["1" if name == INTERCEPT else name for name in term.column_names]
    template = "Rows in one of the {count:,} levels of {factor}{nesting} share the "
    if term.has_slopes:
        template += "effects {v} of the terms {s}: {names}. "
        template += "They are {correlation}reported where those terms are zero."
    else:
        template += "intercept {v}."
    by_block_count = {1: "correlated, and ", len(names): "independent, and "}
    correlation = by_block_count.get(
        len(set(term.block_starts)), "correlated within each written term, and "
    )
    nesting = fill_template(", which is nested in {outer},", outer=join_items(term.within))
    return fill_template(
        template,
        count=len(term.levels),
        factor=term.factor,
        nesting=nesting if term.within else "",
        v=Markup(f"$v_{number}$"),
        s=Markup(f"$s_{number}$"),
        names=join_items(names),
        correlation=correlation if len(names) > 1 else "",
    )


def _describe_offsets(fit: FitSummary) -> Markup:
    if not fit.spec.offsets:
        return Markup()
    return fill_template("The offset $o$ is {sum}.", sum=" + ".join(fit.spec.offsets))


def _describe_membership(fit: FitSummary) -> Markup:
    """State where the component z comes from, and its predictors."""
    spec, model = fit.spec, fit.model
    if not fit.is_mixture:
        return Markup()
    template = "The component $z$ of each {unit} is "
    if not spec.label_column:
        template += "not observed, and is summed out of the likelihood."
    elif fit.has_unlabelled_rows:
        template += "known from {column} for {share:.0%} of the rows, and summed out for the rest."
    else:
        template += "known from {column}: {labels}."
    if len(model.membership_terms) > 1:
        template += (
            " Its predictors $m_l$ are {terms}, with $\\alpha = 0$ in the first "
            "component; $\\pi_c$ is the mean probability of component $c$."
        )
    return fill_template(
        template,
        unit=fit.membership_unit,
        column=spec.label_column,
        labels=join_items(model.components),
        share=fit.labelled_share,
        terms=join_items(["a constant", *model.membership_terms[1:]]),
    )


def _describe_shared_terms(fit: FitSummary) -> Markup:
    if not fit.spec.shared:
        return Markup()
    return fill_template("The components share {names}.", names=join_items(fit.spec.shared))


def _describe_sampling_design(fit: FitSummary) -> Markup:
    """State how weights, clusters and strata enter the estimates and their standard errors."""
    encoder, record = fit.model.encoder, fit.record
    if not (survey := encoder.survey):
        return Markup()
    template = "Standard errors are {kind}, from {units:,} sampling units"
    if "clusters" in survey:
        template += " (the clusters of {clusters})"
    if "strata" in survey:
        template += " in the strata of {strata}"
    template += ", and intervals have {df:,} degrees of freedom."
    empty_count = sum(encoder.stratum_sizes) - (record.sampling_units or 0)
    if empty_count > 0:
        template += " The rows are a domain, so the variance also counts {empty} without any."
    if "weights" in survey:
        template = (
            "The fit maximises the pseudo-likelihood under the weights {weights}. " + template
        )
        if fit.spec.is_grouped:
            has_column = encoder.group_weights not in (None, MEAN_GROUP_WEIGHTS)
            template += (
                " A group counts by "
                + ("its weight {group_weights}" if has_column else "the mean of its rows’ weights")
                + ", and the weights within it are scaled to its size."
            )
    return fill_template(
        template,
        kind="cluster-robust" if set(survey) == {"clusters"} else "design-based",
        units=record.sampling_units,
        df=record.design_df,
        empty=format_count(empty_count, "sampling unit"),
        group_weights=encoder.group_weights,
        **survey,
    )
