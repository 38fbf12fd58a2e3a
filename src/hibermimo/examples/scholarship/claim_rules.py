"""The publication's claims, evaluated on our results.

A claim about the applicants needs their records: simulated ones would only echo our generator.
A claim about the sampler can be tried on simulated applicants too.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from hibermimo.api.facade import Fit
from hibermimo.comparison.table import TIE_THRESHOLD
from hibermimo.diagnostics.stationarity import STATIONARITY_LEVEL
from hibermimo.examples.scholarship import published
from hibermimo.examples.scholarship.batches import STUDY_PRIORS
from hibermimo.examples.scholarship.coefficients import DISTRICTS, TABLE_3, WEIGHTS
from hibermimo.examples.scholarship.evidence import (
    ALL,
    assign_variable_symbols,
    extract_figure_4_draws,
    select_district_betas,
    select_indicator_gammas,
)
from hibermimo.examples.scholarship.roles import BBMARM, HIBERMIMO, TITLES
from hibermimo.examples.verdicts import (
    ARITHMETIC,
    BY_CONSTRUCTION,
    OUR_REMARK,
    REAL_DATA,
    SIMULATION,
    Claim,
    format_verdict,
)
from hibermimo.report.summary.intervals import flag_nonzero_intervals

WAIC_TOLERANCE = 0.05  # as a share of the published value
ACCURACY_TOLERANCE = 0.05
MAX_SD_RATIO = 2  # as a factor
MIN_COVERED_SHARE = 0.9
MAX_GELMAN_RUBIN = 1.1
MAX_CORRELATION = 0.3
MIN_PASS_RATE = 0.9  # of thousands of tests, some fail by chance
TOLERANCES = (
    f"A difference counts from {TIE_THRESHOLD} standard errors, a correlation from "
    f"{MAX_CORRELATION}, and a test of convergence if {MIN_PASS_RATE:.0%} of its cases pass."
)
_READINGS = {"summed": "labels summed out", "given": "labels given"}


def evaluate_waic_claims(waic: pd.DataFrame, is_real_data: bool) -> Iterator[Claim]:
    """Yield the claims about WAIC."""
    table = waic.set_index(["model", "labels"])
    ours = {name: waic[waic["model"] == name].set_index("labels")["waic"] for name in TITLES}
    waic_difference = published.WAIC[HIBERMIMO] - published.WAIC[BBMARM]
    for reading, label in _READINGS.items():
        difference, se = (table[key][HIBERMIMO, reading] for key in ("difference", "se_diff"))
        yield Claim(
            f"Hibermimo has a smaller WAIC than BBMARM ({label})",
            _format_change(waic_difference),
            f"{_format_change(difference)} (se {se:.1f})",
            format_verdict(difference < -TIE_THRESHOLD * se, is_real_data),
        )
    for name, value in published.WAIC.items():
        close = ((ours[name] / value - 1).abs() <= WAIC_TOLERANCE).any()
        yield Claim(
            f"{TITLES[name]}'s WAIC",
            f"{value}",
            _format_both_readings(ours[name]),
            format_verdict(close, is_real_data),
        )


def evaluate_gain_claims(gains: pd.DataFrame) -> Iterator[Claim]:
    """Yield whether Hibermimo predicts better on the simulated districts that differ most."""
    rows = gains[(gains["priors"] == STUDY_PRIORS) & (gains["status"] == "ok")]
    rows = rows[rows["spread"] == rows["spread"].max()]
    if len(rows):
        yield Claim(
            "Hibermimo can predict better than BBMARM",
            "yes",
            f"by {rows['gain'].mean():.0f} in log score, at a spread of {rows['spread'].max():g}",
            format_verdict((rows["gain"] > TIE_THRESHOLD * rows["se"]).all()),
            SIMULATION,
        )


def _format_change(difference: float) -> str:
    """Return `1.5 lower` for a negative `difference`, and otherwise `1.5 higher`."""
    return f"{abs(difference):.1f} {'lower' if difference < 0 else 'higher'}"


def _format_both_readings(values: pd.Series, spec: str = ".1f") -> str:
    """Format a value with the labels marginalised out, and then with the labels given."""
    return f"{values['summed']:{spec}}, or {values['given']:{spec}} given the labels"


def evaluate_accuracy_claims(accuracy: pd.DataFrame, is_real_data: bool) -> Iterator[Claim]:
    """Yield the claim about accuracy, and our comparison with the majority class."""
    hibermimo_rows = accuracy[accuracy["model"] == HIBERMIMO]
    shares, overall = hibermimo_rows["fitted_given"].iloc[:-1], hibermimo_rows.iloc[-1]
    yield Claim(
        "Hibermimo's compliance in each district, read as accuracy on the fitted applicants",
        f"about {published.COMPLIANCE:.0%}",
        f"{shares.min():.1%} to {shares.max():.1%}",
        format_verdict(
            ((shares - published.COMPLIANCE).abs() <= ACCURACY_TOLERANCE).all(), is_real_data
        ),
    )
    sample_label = "in sample" if np.isnan(overall["held_out"]) else "out of sample"
    yield Claim(
        "Hibermimo's accuracy, beside always guessing the majority",
        "",
        f"{overall['majority'] + overall['gain']:.1%} {sample_label} "
        f"against {overall['majority']:.1%}",
        OUR_REMARK,
        REAL_DATA if is_real_data else SIMULATION,
    )


def evaluate_baseline_claims(classification: pd.DataFrame, is_real_data: bool) -> Iterator[Claim]:
    """Yield the comparison with the baselines, which the publication leaves for further work."""
    table = classification.pivot(index="model", columns="metric", values="estimate")
    baselines = {"random_forest": "random forest", "smote_bagging": "SMOTE-bagging"}
    if not {HIBERMIMO, *baselines} <= set(table.index):
        return
    for metric, label in (("auc", "AUC"), ("g_mean", "g-mean")):
        values = table[metric]
        others = " and ".join(f"{values[name]:.2f}" for name in baselines)
        yield Claim(
            f"Hibermimo's {label}, beside {' and '.join(baselines.values())}",
            "left for further work",
            f"{values[HIBERMIMO]:.2f} against {others}",
            OUR_REMARK,
            REAL_DATA if is_real_data else SIMULATION,
        )


def evaluate_structure_claims(
    bbmarm_fit: Fit, hibermimo_fit: Fit, rank: int, is_real_data: bool
) -> Iterator[Claim]:
    """Yield the claims about the number of coefficients, their significance and their sds."""
    model = hibermimo_fit.model
    ours = (
        len(bbmarm_fit.model.terms),
        len(model.layout.hierarchical_terms),
        len(model.group_terms),
    )
    theirs = (published.BBMARM_TERMS, *published.HIBERMIMO_SHAPE)
    yield Claim(
        "A component's coefficients, in BBMARM and in Hibermimo's upper level",
        "{} and {} × {}".format(*theirs),
        "{} and {} × {}".format(*ours),
        BY_CONSTRUCTION if ours == theirs else OUR_REMARK,
        ARITHMETIC,
    )
    yield Claim(
        "Combinations of a term's upper-level coefficients that the data determine",
        "",
        f"{rank} of {len(model.group_terms)}, from {len(model.groups)} districts",
        OUR_REMARK,
        ARITHMETIC,
    )
    is_significant = flag_nonzero_intervals(select_indicator_gammas(hibermimo_fit.estimates))
    yield Claim(
        "The district indicators' effects are significant",
        "all",
        f"{is_significant.sum()} of {len(is_significant)}",
        format_verdict(is_significant.all(), is_real_data),
    )
    sd = select_district_betas(hibermimo_fit.estimates)["sd"].median()
    yield Claim(
        "Median posterior sd of a district's coefficient (their Table 3)",
        f"{published.MEDIAN_SD:.2f}",
        f"{sd:.2f}",
        format_verdict(1 / MAX_SD_RATIO <= sd / published.MEDIAN_SD <= MAX_SD_RATIO, is_real_data),
    )


def evaluate_estimate_claims(
    bbmarm_fit: Fit, hibermimo_fit: Fit, is_real_data: bool
) -> Iterator[Claim]:
    """Yield the claims about the weights, the coefficients and which variables are significant."""
    weights = {BBMARM: (bbmarm_fit, published.BBMARM_WEIGHTS), HIBERMIMO: (hibermimo_fit, WEIGHTS)}
    for name, (fit, theirs) in weights.items():
        ours = fit.estimates[fit.estimates["parameter"] == "weight"].nlargest(1, "estimate").iloc[0]
        yield Claim(
            f"{TITLES[name]}'s larger weight",
            f"{theirs[0]}",
            f"{ours['estimate']:.3f} (HPD {ours['lower']:.3f} to {ours['upper']:.3f})",
            format_verdict(ours["lower"] <= theirs[0] <= ours["upper"], is_real_data),
        )
    for title, fit, values in (
        ("BBMARM's coefficients (their Table 2)", bbmarm_fit, get_table_2_means(bbmarm_fit)),
        (
            "Hibermimo's coefficients (their Table 3)",
            hibermimo_fit,
            _get_table_3_means(hibermimo_fit),
        ),
    ):
        if len(values):
            rows = fit.estimates.loc[values.index]
            inside = values.between(rows["lower"], rows["upper"])
            our_result = f"{inside.sum()} inside our HPD intervals"
            holds = inside.mean() >= MIN_COVERED_SHARE
            yield Claim(
                title, f"{len(values)} means", our_result, format_verdict(holds, is_real_data)
            )

    variables = assign_variable_symbols(hibermimo_fit.model)
    significance = _flag_significant(
        bbmarm_fit.estimates[bbmarm_fit.estimates["parameter"] == "beta"], variables
    )
    in_both = significance.groupby(["variable", "component"], sort=False)["marked"].any()
    significant = _list_flagged(in_both.groupby("variable", sort=False).all())
    yield Claim(
        "Variables that are significant in both of BBMARM's components",
        *_format_overlap(published.BBMARM_SIGNIFICANT, significant),
        format_verdict(significant == published.BBMARM_SIGNIFICANT, is_real_data),
    )
    significance = _flag_significant(select_district_betas(hibermimo_fit.estimates), variables)
    never = _list_flagged(~significance.groupby("variable", sort=False)["marked"].any())
    yield Claim(
        "Variables that are significant in no district in Hibermimo",
        *_format_overlap(published.HIBERMIMO_NOT_SIGNIFICANT, never),
        format_verdict(never == published.HIBERMIMO_NOT_SIGNIFICANT, is_real_data),
    )


def _format_overlap(theirs: tuple[str, ...], ours: tuple[str, ...]) -> tuple[str, str]:
    """Return the cells `published` and `ours` for two sets of variables."""
    same = f", with {len(set(theirs) & set(ours))} in common" if ours else ""
    return f"{len(theirs)} variables", f"{len(ours)}{same}"


def get_table_2_means(bbmarm_fit: Fit) -> pd.Series:
    """Return Table 2's means by our parameter names, or none if the terms differ in number."""
    model = bbmarm_fit.model
    printed = published.TABLE_2 if len(model.terms) == published.BBMARM_TERMS else {}
    means = {
        f"beta[{component},{model.terms[k]}]": mean
        for k, both in printed.items()
        for component, mean in zip(model.components, both, strict=True)
    }
    return pd.Series(means, dtype=float)


def _get_table_3_means(hibermimo_fit: Fit) -> pd.Series:
    """Return Table 3's means by our parameter names, or none if the terms or districts differ."""
    model = hibermimo_fit.model
    if len(model.terms) != len(TABLE_3) or set(model.groups) != set(DISTRICTS):
        return pd.Series(dtype=float)
    cells = [(component, district) for component in model.components for district in DISTRICTS]
    names = [f"group_beta[{c},{district},{term}]" for term in model.terms for c, district in cells]
    return pd.Series(np.ravel(TABLE_3), index=names)


def _flag_significant(betas: pd.DataFrame, variables: dict[str, str]) -> pd.DataFrame:
    """Return `betas` with each term's `variable`, and `marked` where its interval excludes zero."""
    return betas.assign(variable=betas["term"].map(variables), marked=flag_nonzero_intervals(betas))


def _list_flagged(flags: pd.Series) -> tuple[str, ...]:
    """Return the index labels at which `flags` is true."""
    return tuple(flags.index[flags])


def evaluate_convergence_claims(
    coda: pd.DataFrame, hibermimo_fit: Fit, is_real_data: bool
) -> Iterator[Claim]:
    """Yield the claims about convergence and the correlations of Figure 4."""
    basis = REAL_DATA if is_real_data else SIMULATION
    overall = coda[(coda["model"] == HIBERMIMO) & (coda["kind"] == ALL)].iloc[0]
    yield Claim(
        "Hibermimo's chains converge, by Gelman and Rubin's factor",
        "all parameters",
        f"at most {overall['gelman_rubin']:.3f}",
        format_verdict(overall["gelman_rubin"] < MAX_GELMAN_RUBIN),
        basis,
    )
    yield Claim(
        "They pass the test of stationarity",
        "all parameters",
        f"{overall['heidel_passed']:.1%} of tests at the {STATIONARITY_LEVEL:.0%} level",
        format_verdict(overall["heidel_passed"] >= MIN_PASS_RATE),
        basis,
    )
    yield Claim(
        "Raftery and Lewis's dependence factor in each chain",
        f"below {published.MAX_DEPENDENCE_FACTOR}",
        f"{overall['raftery_passed']:.2%} of tests",
        format_verdict(overall["raftery_passed"] >= MIN_PASS_RATE),
        basis,
    )
    correlation = np.asarray(np.corrcoef(extract_figure_4_draws(hibermimo_fit).reshape(-1, 3).T))
    largest = np.abs(correlation[np.triu_indices(3, 1)]).max()
    yield Claim(
        "A term's beta, gamma and log precision are uncorrelated (their Figure 4)",
        "no correlation",
        f"at most {largest:.2f} in size",
        format_verdict(largest < MAX_CORRELATION),
        basis,
    )
