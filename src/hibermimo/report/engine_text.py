"""Everything in the report that depends on the engine of a fit. A new engine adds a record here."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from hibermimo.fitting.convergence import MAX_DIVERGENT_SHARE, MAX_RHAT, MIN_ESS
from hibermimo.report.section import ReportSection
from hibermimo.report.summary.fit import FitSummary
from hibermimo.report.supplement import chains, maximum
from hibermimo.report.text import Markup, fill_template
from hibermimo.study.models import ModelSpec


@dataclass(frozen=True)
class InferenceText:
    """What engines with the same kind of inference share."""

    sd_header: str  # in a table of estimates
    interval_header: str
    sd_name: str  # in a sentence
    compared_parameters: str  # a key of `compute_estimate_shifts`
    interval_sentence: Markup  # in the article's methods
    multilevel_sentence: Markup  # there, if a model has random effects
    status_sentences: Markup  # in the supplement: how a fit is summarised and judged
    design_status_sentences: Markup  # the same under a sampling design, if the engines take one
    latent_mixture_sentence: Markup  # there, if a model has latent components
    loo_template: str  # there: the scores by LOO and WAIC, with the fields `unit` and `share`
    criteria_sentence: Markup  # there: the comparison by AIC and BIC


@dataclass(frozen=True)
class EngineText:
    inference: InferenceText
    abbreviation: str  # in the supplement
    name: str  # in the article's comparison
    cited_name: Markup  # in the article's methods
    algorithm_sentence: Markup  # in the supplement
    # The builders of a model's pages. The first also takes `abbreviation`.
    write_convergence: Callable[[ReportSection, FitSummary, str], None]
    write_diagnostics: Callable[[ReportSection, FitSummary], None] | None = None
    default_start_sentence: Markup | None = None  # in the methods, if a model gives no start


_POSTERIOR = InferenceText(
    sd_header="SD",
    interval_header="95% CrI",
    sd_name="a posterior standard deviation",
    compared_parameters="all",
    interval_sentence=Markup(
        "Sampled fits are summarised by posterior means and 95% equal-tailed credible "
        "intervals, and were checked by R-hat and effective sample size [@vehtari2021]."
    ),
    multilevel_sentence=Markup(),
    status_sentences=fill_template(
        "A sampled fit is summarised by posterior means and 95% equal-tailed credible "
        "intervals (CrI). It has converged if split R-hat is at most {rhat} and the bulk "
        "and tail effective sample sizes (ESS) are at least {ess} [@vehtari2021], with no "
        "divergent transition. A fit that misses is run again, longer or with smaller "
        "steps, and has *failed* if it still misses or if over {share:.1%} of its "
        "transitions diverge. The CODA diagnostics [@gelman1992; @geweke1992; "
        "@heidelberger1983; @raftery1992] are reported too, and decide nothing.",
        rhat=MAX_RHAT,
        ess=MIN_ESS,
        share=MAX_DIVERGENT_SHARE,
    ),
    design_status_sentences=Markup(),
    latent_mixture_sentence=Markup(
        "Draws of latent components are relabelled first [@stephens2000]."
    ),
    loo_template=(
        "Sampled fits are scored by the expected log predictive density (elpd) of a {unit} "
        "that is left out, estimated by Pareto-smoothed importance sampling "
        "[LOO, @vehtari2017], and by WAIC [@watanabe2010]. LOO names no winner if Pareto k "
        "is too high for over {share:.0%} of a contender's {unit}s."
    ),
    criteria_sentence=Markup(),
)
_LIKELIHOOD = InferenceText(
    sd_header="SE",
    interval_header="95% CI",
    sd_name="a standard error",
    # A group's coefficients are predictions, and a parameter with a note has no standard error.
    compared_parameters="population",
    interval_sentence=Markup("Likelihood fits have 95% confidence intervals."),
    multilevel_sentence=Markup("The likelihood integrates the random effects out by quadrature."),
    status_sentences=Markup(
        "A likelihood fit has standard errors and 95% confidence intervals from the "
        "observed information. A standard deviation’s interval is that of its profile "
        "likelihood, and near a probability of 0 or 1 intervals also follow the likelihood. With "
        "random effects and no latent classes, tests and the other intervals allow for the bias "
        "and the uncertainty of a standard deviation from few groups: coefficients use Student’s "
        "t, or F, with Satterthwaite’s degrees of freedom. The fit has *failed* if it does not "
        "reach a maximum."
    ),
    design_status_sentences=Markup(
        "A likelihood fit has sandwich standard errors, from the variation between the sampling "
        "units. Its 95% confidence intervals use Student's t on the design's degrees of freedom, "
        "or on a subgroup's own. That of a standard deviation follows its profile likelihood, "
        "scaled by the design effect. The fit has *failed* if it does not reach a maximum."
    ),
    latent_mixture_sentence=Markup(),
    loo_template="",
    criteria_sentence=Markup(
        "Likelihood fits are compared by AIC [@akaike1974] and by BIC [@schwarz1978], "
        "whose sample size is the number of units that are independent under all of them, "
        "and whose penalty is never below AIC's."
    ),
)

# By `method`, in the order in which the paper introduces them.
ENGINE_TEXTS = {
    "nuts": EngineText(
        inference=_POSTERIOR,
        abbreviation="NUTS",
        name="NUTS",
        cited_name=Markup("the No-U-Turn sampler [@hoffman2014] in Stan [@carpenter2017]"),
        algorithm_sentence=Markup(
            "NUTS is the No-U-Turn sampler [@hoffman2014] of Stan [@carpenter2017]."
        ),
        write_convergence=chains.write_convergence,
        write_diagnostics=chains.write_diagnostics,
    ),
    "hmc": EngineText(
        inference=_POSTERIOR,
        abbreviation="HMC",
        name="HMC",
        cited_name=Markup("Hamiltonian Monte Carlo with paths of a fixed length [@duane1987]"),
        algorithm_sentence=Markup(
            "HMC is Hamiltonian Monte Carlo with paths of a fixed length [@duane1987], in Stan."
        ),
        write_convergence=chains.write_convergence,
        write_diagnostics=chains.write_diagnostics,
    ),
    "ml": EngineText(
        inference=_LIKELIHOOD,
        abbreviation="ML",
        name="maximum likelihood",
        cited_name=Markup("maximum likelihood"),
        algorithm_sentence=Markup(
            "ML maximises the likelihood directly, with any random effects integrated out by "
            "quadrature."
        ),
        write_convergence=maximum.write_search,
    ),
    "mcem": EngineText(
        inference=_LIKELIHOOD,
        abbreviation="MCEM",
        name="Monte Carlo EM",
        cited_name=Markup("Monte Carlo EM [@wei1990]"),
        algorithm_sentence=Markup(
            "MCEM is the Monte Carlo EM algorithm [@wei1990], whose E-step draws each group's "
            "intercept and any unknown membership by Metropolis-within-Gibbs."
        ),
        write_convergence=maximum.write_em_run,
        default_start_sentence=Markup(
            "In these fits, the exact likelihood chose Monte Carlo EM’s start."
        ),
    ),
}


def get_engine_text(spec: ModelSpec) -> EngineText:
    return ENGINE_TEXTS[spec.method]


def list_engine_texts(specs: Iterable[ModelSpec]) -> list[EngineText]:
    """Return the record of each engine that `specs` use, in the order of `ENGINE_TEXTS`."""
    methods = {spec.method for spec in specs}
    return [text for method, text in ENGINE_TEXTS.items() if method in methods]


def list_inference_texts(specs: Iterable[ModelSpec]) -> list[InferenceText]:
    """Return the record of each kind of inference that `specs` use, once each."""
    return list(dict.fromkeys(engine.inference for engine in list_engine_texts(specs)))
