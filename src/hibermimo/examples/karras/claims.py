"""Combine the replicates, and evaluate the publication's claims on them."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from hibermimo.errors import InputError
from hibermimo.examples.karras import published, summaries
from hibermimo.examples.karras.published import PARAMETERS
from hibermimo.examples.karras.summaries import DESIGNS, NEAR_MAXIMUM
from hibermimo.examples.reproductions import REPRODUCTIONS
from hibermimo.examples.verdicts import SIMULATION, Claim, build_claims_table, format_verdict
from hibermimo.report.text import format_number
from hibermimo.results_layout import ResultsLayout
from hibermimo.spreadsheets import read_csv, write_csv
from hibermimo.study.schema import Study

SYMBOLS = dict(zip(PARAMETERS, ("β1", "β2", "σ1", "σ2", "π1"), strict=True))
MEAN_TOLERANCE = 0.1  # relative; wide, since the publication omits part of its design
MIN_CONVERGED_SHARE = 0.9
TOLERANCES = (
    f"A mean agrees if it is within {MEAN_TOLERANCE:.0%}, an error if it is no larger than "
    f"theirs, and convergence if {MIN_CONVERGED_SHARE:.0%} of the experiments end within "
    f"{NEAR_MAXIMUM} of the highest log-likelihood. A squared error is from the exact maximum, "
    "as in their Eq. 28, and leaves out maxima on the boundary."
)


def check_study(study: Study) -> None:
    """Raise InputError unless the study's data are declared simulated."""
    if not study.data.simulated:
        raise InputError(
            "`reproduction: karras` repeats a simulation study, and says nothing about your table. "
            "Remove it, or set data.rows to data/karras/visits.csv."
        )


def write_tables(study: Study, results: ResultsLayout, quick: bool, tables_directory: Path) -> None:
    """Write the reproduction's tables from the stored batches of replicates."""
    batches = REPRODUCTIONS["karras"].list_batches(quick)
    rows = pd.concat(
        read_csv(results.get_batch_path(name), ["design", "estimator"]) for name in batches
    )
    for name, table in build_tables(rows).items():
        write_csv(tables_directory / f"{name}.csv", table)


def build_tables(rows: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Return the reproduction's tables by file name, from the rows of all batches."""
    is_path = rows["estimator"] == "path"
    replicates = rows[~is_path].drop(columns="iteration")
    summary_tables = {
        "replicates": replicates,
        "replicate_paths": rows.loc[is_path, ["design", "replicate", "iteration", *PARAMETERS]],
        "first_experiment": summaries.tabulate_first_experiment(replicates),
        "running_means": summaries.compute_running_means(replicates),
        "spread": summaries.summarise_estimators(replicates),
        "maxima": summaries.summarise_maxima(replicates),
        "mse": summaries.compute_squared_errors(replicates),
    }
    claims = [claim for design in DESIGNS for claim in _evaluate_claims(summary_tables, design)]
    return summary_tables | {"claims": build_claims_table(claims)}


def _evaluate_claims(summary_tables: dict[str, pd.DataFrame], design: str) -> Iterator[Claim]:
    """Yield the verdict on each published claim under one reading of the design."""

    def build_claim(
        text: str, published_value: str, our_value: str, holds: object, testable: bool = True
    ) -> Claim:
        return Claim(
            text,
            published_value,
            our_value,
            format_verdict(holds, testable),
            SIMULATION,
            DESIGNS[design],
        )

    em = summary_tables["spread"].query("estimator == 'mcem'")
    mean = em[em["design"] == design].set_index("parameter")["mean"]
    published_value, truth = map(
        _index_by_parameter, (published.RUNNING_MEANS[1000], published.TRUTH)
    )
    is_fresh = design != "reseeded"  # the means of one data set are that data set's
    for text, names in (
        ("The slopes’ means", ["beta_1", "beta_2"]),
        ("The means of σ1 and σ2", ["sigma_1", "sigma_2"]),
        ("The mean of π1", ["pi_1"]),
    ):
        agrees = ((mean[names] / published_value[names] - 1).abs() <= MEAN_TOLERANCE).all()
        yield build_claim(
            text,
            _format_values(published_value[names]),
            _format_values(mean[names]),
            agrees,
            is_fresh,
        )
    their_bias, bias = (means / truth - 1 for means in (published_value, mean))
    holds = bias.abs().max() <= their_bias.abs().max()
    yield build_claim(
        "The estimates are near the truth",
        _format_largest_bias(their_bias),
        _format_largest_bias(bias),
        holds,
        is_fresh,
    )

    converged_share = summary_tables["maxima"].set_index("design")["near_maximum"][design]
    text = f"EM converges in {published.ITERATION_COUNT} iterations"
    yield build_claim(
        text, "all parameters", f"{converged_share:.0%}", converged_share >= MIN_CONVERGED_SHARE
    )

    mse = summary_tables["mse"].query("against == 'maximum'")
    errors = mse[mse["design"] == design][list(PARAMETERS)].iloc[-1]
    if errors.isna().any():
        return  # every maximum is on the boundary
    worst = f"{format_number(errors.max())}, for {SYMBOLS[str(errors.idxmax())]}"
    limit, of_pi = published.MAX_MSE, published.MSE_OF_PI
    yield build_claim(
        "The largest mean squared error", f"at most {limit}", worst, errors.max() <= limit
    )
    yield build_claim(
        "That of π1", f"about {of_pi}", format_number(errors["pi_1"]), errors["pi_1"] <= of_pi
    )


def _index_by_parameter(values: tuple[float, ...]) -> pd.Series:
    return pd.Series(values, index=list(PARAMETERS))


def _format_values(values: pd.Series) -> str:
    return " and ".join(f"{value:.2f}" for value in values)


def _format_largest_bias(bias: pd.Series) -> str:
    """Name the parameter with the largest absolute relative `bias`, and give its size."""
    name = str(bias.abs().idxmax())
    return f"{SYMBOLS[name]} off by {abs(bias[name]):.0%}"
