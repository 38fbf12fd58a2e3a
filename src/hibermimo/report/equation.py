"""Models in mathematical notation: their priors, and one equation that covers them all."""

from dataclasses import dataclass
from string import Template

from hibermimo.links import LinkFunction
from hibermimo.model.priors import PriorSet
from hibermimo.model.random_terms import RandomTerm
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.text import Markup, join_items

# Replaces `LinkFunction.equation` if the models have different links.
_GENERIC_LINK_TEMPLATE = Template("g($probability) &= $predictor")


@dataclass(frozen=True)
class FactorTerms:
    """The random terms of one grouping factor that formulas write in lme4's notation."""

    factor: str
    terms: list[tuple[FitSummary, RandomTerm]]

    @property
    def has_slope(self) -> bool:
        return any(term.has_slopes for _, term in self.terms)

    @property
    def has_several_effects(self) -> bool:
        """Whether the terms have more than one distinct column, and so a covariance matrix."""
        return len({name for _, term in self.terms for name in term.column_names}) > 1


@dataclass(frozen=True)
class ModelEquation:
    """One equation for several models, with every part that any of `fits` has."""

    fits: list[FitSummary]

    @property
    def mixtures(self) -> list[FitSummary]:
        return [fit for fit in self.fits if fit.is_mixture]

    @property
    def has_varying(self) -> bool:
        """Whether any model has the key `varying`, whose effects are written u."""
        return any(fit.varying_term for fit in self.fits)

    @property
    def has_varying_slopes(self) -> bool:
        return any(fit.varying_term and fit.varying_term.has_slopes for fit in self.fits)

    @property
    def links(self) -> list[LinkFunction]:
        """The distinct link functions of `fits`."""
        return list(dict.fromkeys(fit.model.link for fit in self.fits))

    @property
    def has_group_index(self) -> bool:
        """Whether the equation needs the subscript j, for groups."""
        return self.has_varying or any(fit.spec.per_group for fit in self.fits)

    @property
    def is_membership_per_group(self) -> bool:
        """Whether every mixture assigns whole groups to components."""
        return all(fit.spec.per_group for fit in self.mixtures)

    @property
    def factors(self) -> list[FactorTerms]:
        """The factors of the formulas' random terms, whose effects are written v."""
        by_factor: dict[str, list[tuple[FitSummary, RandomTerm]]] = {}
        for fit in self.fits:
            for term in fit.formula_terms:
                by_factor.setdefault(term.factor, []).append((fit, term))
        return [FactorTerms(factor, terms) for factor, terms in by_factor.items()]

    def list_inputs(self, symbol: str) -> list[str]:
        """Return the data columns behind `symbol`: x (rows), w (groups) or m (membership)."""
        codings = (fit.model.encoder.codings[symbol] for fit in self.fits)
        return list(dict.fromkeys(name for coding in codings for name in coding.inputs))

    def format_lines(self) -> list[str]:
        """Return the TeX of the outcome, the link, each random effect and the membership."""
        row, component = "ij" if self.has_group_index else "i", "c" if self.mixtures else ""
        unit, p = "j" if self.is_membership_per_group else row, f"p_{{{row}{component}}}"
        condition = rf" \mid z_{{{unit}}} = c" if component else ""
        is_binomial = bool(self.fits[0].data.trials)
        outcome = rf"Binomial}}(n_{{{row}}}, {p})" if is_binomial else f"Bernoulli}}({p})"
        link = _GENERIC_LINK_TEMPLATE if self.links[1:] else self.links[0].equation
        lines = [
            rf"y_{{{row}}}{condition} &\sim \operatorname{{{outcome}",
            link.substitute(probability=p, predictor=self._format_linear_predictor(row, component)),
            *self._format_effect_distributions(component),
        ]
        if self.mixtures:
            odds = rf"\propto \exp \sum_l \alpha_{{lc}} \, m_{{l{unit}}}"
            probability = odds if self.list_inputs("m") else r"= \pi_c"
            lines.append(rf"\Pr(z_{{{unit}}} = c) &{probability}")
        return lines

    def _format_effect_distributions(self, component: str) -> list[str]:
        """Return a line for u and for each v. `component` is the subscript c, or empty."""
        sigma_component = component * any(not fit.model.shares_sigma for fit in self.mixtures)
        distributions = {}
        if self.has_varying:
            term = "k" if self.has_varying_slopes else ""
            regression = rf"\sum_l \gamma_{{{term}l{component}}} (w_{{lj}} - \bar w_l)"
            mean = regression if self.list_inputs("w") else "0"
            sigma = rf"\sigma_{{{term}{sigma_component}}}".removesuffix("_{}")
            distributions[f"u_{{{term}j{component}}}"] = f"{mean}, {sigma}^2"
        for number, factor in enumerate(self.factors, start=1):
            subscript = f"_{{{number}{sigma_component}}}"
            variance = (
                rf"\Sigma{subscript}" if factor.has_several_effects else rf"\sigma{subscript}^2"
            )
            distributions[rf"v_{{{number}{component}}}(\cdot)"] = f"0, {variance}"
        return [
            rf"{effect} &\sim \operatorname{{Normal}}\left({arguments}\right)"
            for effect, arguments in distributions.items()
        ]

    def _format_linear_predictor(self, row: str, component: str) -> str:
        """Return the sum of the fixed terms, the random effects and the offset."""
        has_terms = any(fit.model.in_formula.any() for fit in self.fits)
        parts = [rf"\sum_k \beta_{{k{component}}} \, x_{{k{row}}}"] if has_terms else []
        if self.has_varying_slopes:
            parts.append(rf"\sum_{{k \in V}} u_{{kj{component}}} \, \tilde x_{{k{row}}}")
        elif self.has_varying:
            parts.append(f"u_{{j{component}}}")
        for number, factor in enumerate(self.factors, start=1):
            values = rf"s_{{{number}{row}}}^\top " if factor.has_slope else ""
            parts.append(rf"{values}v_{{{number}{component}}}({row})")
        if any(fit.spec.offsets for fit in self.fits):
            parts.append(f"o_{{{row}}}")
        return " + ".join(parts)


def describe_priors(priors: PriorSet) -> Markup:
    """Return `A for the intercept, B for each coefficient and ...`."""
    return join_items(
        Markup(f"{distribution} for {subject}") for distribution, subject in priors.descriptions
    )
