"""Evaluate the batches in DIRECTORY, plot the rank histograms, and exit with 1 if a check fails."""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy import stats

from hibermimo.comparison.table import TIE_THRESHOLD
from hibermimo.files import write_text
from validation import recovery, three_levels
from validation.calibration import RANKED_DRAWS
from validation.jobs import CHECKS, list_batches

SIGNIFICANCE_LEVEL = 0.01  # for each case, shared equally between its quantities
BIN_COUNT = 10
LOO_LIMIT = 0.05  # of the refitted total's standard error
# Counts are discrete, so near a boundary no interval can cover just 95% of the time.
MIN_COVERAGE = 0.9


def check_ranks(case, rows, directory):
    """Test that the ranks are uniform, or for the case `wrong-prior` that they are not."""
    counts = pd.crosstab(rows["quantity"], rows["rank"] * BIN_COUNT // (RANKED_DRAWS + 1))
    counts = counts.reindex(columns=range(BIN_COUNT), fill_value=0)
    _plot_rank_histograms(case, counts, directory)
    min_p_value = stats.chisquare(counts, axis=1).pvalue.min()
    threshold = SIGNIFICANCE_LEVEL / len(counts)
    is_uniform = min_p_value > threshold
    failed_count = rows.loc[rows["status"] == "failed", "replicate"].nunique()
    summary = (
        f"{len(counts)} quantities, smallest p {min_p_value:.2g} against {threshold:.2g}; "
        f"{failed_count} of {rows['replicate'].nunique()} fits failed"
    )
    return summary, is_uniform != (case == "wrong-prior")


def check_coverage(case, rows, directory):
    """Test each quantity's coverage against 95%."""
    covered_counts, replicate_count = (
        rows.groupby("quantity")["covered"].sum(),
        rows["replicate"].nunique(),
    )
    min_p_value = min(stats.binomtest(k, replicate_count, 0.95).pvalue for k in covered_counts)
    shares = covered_counts / replicate_count
    summary = f"{shares.min():.1%} to {shares.max():.1%} in {replicate_count} replicates"
    return summary, min_p_value > SIGNIFICANCE_LEVEL / len(covered_counts)


def check_three_levels(case, rows, directory):
    """Test the coverage, and report each mean estimate with lme4's in brackets."""
    ours, lme4 = (
        three_levels.summarise_estimates(rows),
        three_levels.summarise_estimates(pd.read_csv(three_levels.LME4)),
    )
    truth, replicate_count = pd.Series(three_levels.TRUTH), rows["replicate"].nunique()
    summary = "; ".join(
        f"{name}, truly {truth[name]:.3g}: {our_row['mean']:.3f} ({lme4_row['mean']:.3f}), "
        f"covered {our_row['coverage']:.0%}"
        + f" ({lme4_row['coverage']:.0%})"
        * pd.notna(lme4_row["coverage"])
        for (name, our_row), (_, lme4_row) in zip(ours.iterrows(), lme4.iterrows(), strict=True)
    )
    covered_counts = (ours["coverage"] * replicate_count).round().astype(int)
    min_p_value = min(stats.binomtest(k, replicate_count, 0.95).pvalue for k in covered_counts)
    return summary, min_p_value > SIGNIFICANCE_LEVEL / len(covered_counts)


def check_boundary_coverage(case, rows, directory):
    """Require `MIN_COVERAGE` of every quantity."""
    shares = rows.groupby("quantity")["covered"].mean()
    summary = f"{shares.min():.1%} ({shares.idxmin()}) to {shares.max():.1%}"
    return f"{summary} in {rows['replicate'].nunique()} replicates", shares.min() >= MIN_COVERAGE


def check_shrinkage(case, rows, directory):
    """Require `MIN_COVERAGE`, and a mean elpd gain that is at worst a tie with BBMARM."""
    mean, gain_in_se = rows.mean(numeric_only=True), rows["gain"] / rows["se"]
    summary = (
        f"coverage {mean['coverage']:.1%}, elpd over BBMARM {mean['gain']:+.1f} "
        f"(se {mean['se']:.1f}; in se, {gain_in_se.min():+.1f} to {gain_in_se.max():+.1f}), "
        f"high k {mean['high_k']:.2%}, {(rows['status'] != 'ok').sum()} of {len(rows)} not ok"
    )
    is_not_worse = mean["gain"] > -TIE_THRESHOLD * mean["se"] and (rows["status"] == "ok").all()
    return summary, mean["coverage"] >= MIN_COVERAGE and is_not_worse


def check_leave_one_out(case, rows, directory):
    """Compare LOO with the refits. WAIC equals them only in large samples, so it is not tested."""
    units = rows.groupby("unit").first()
    total, se = units.sum(), np.sqrt(len(units)) * units["exact"].std()
    summary = (
        f"refitted {total['exact']:.2f} (se {se:.1f}), LOO {total['elpd_loo']:.2f}, "
        f"WAIC {total['elpd_waic']:.2f}"
    )
    return summary, abs(total["elpd_loo"] - total["exact"]) < LOO_LIMIT * se


def check_bootstrap_size(case, rows, directory):
    """Test the share of rejected true models against 5%."""
    rejected_count = int((rows["p_value"] <= 0.05).sum())
    summary = f"{rejected_count / len(rows):.1%} of {len(rows)} true models rejected at 0.05"
    return summary, stats.binomtest(rejected_count, len(rows), 0.05).pvalue > SIGNIFICANCE_LEVEL


def check_small_area_coverage(case, rows, directory):
    """Test the coverage against 95%.

    A replicate's areas share one fit, so the standard error is that between replicates.
    """
    shares = rows.groupby("areas")["covered"].agg(["mean", "sem"])
    summary = ", ".join(
        f"{kind} {mean:.1%} (se {se:.1%})" for kind, mean, se in shares.itertuples()
    )
    limit = stats.norm.isf(SIGNIFICANCE_LEVEL / 2 / len(shares)) * shares["sem"]
    return summary, bool(((shares["mean"] - 0.95).abs() < limit).all())


def _plot_rank_histograms(case, counts, directory):
    row_count, total = -(-len(counts) // 4), counts.iloc[0].sum()
    figure, axes = plt.subplots(
        row_count, 4, figsize=(10, 1.4 * row_count + 0.5), sharey=True, layout="constrained"
    )
    for panel in axes.flat[len(counts) :]:
        panel.remove()
    for panel, (name, row) in zip(axes.flat, counts.iterrows(), strict=False):
        panel.axhspan(*stats.binom.interval(0.99, total, 1 / BIN_COUNT), color="0.88")
        panel.bar(row.index, row, width=0.9, color="0.35")
        panel.set_xticks([])
        panel.set_title(name, fontsize=8)
    figure.suptitle(f"{case}: ranks of the truth in {total} simulated data sets, with 99% bands")
    figure.savefig(directory / f"ranks-{case}.svg")


if __name__ == "__main__":
    directory = Path(sys.argv[1])
    checks = {
        "ranks": check_ranks,
        "term-ranks": check_ranks,
        "three-levels": check_three_levels,
        "coverage": check_coverage,
        "boundaries": check_boundary_coverage,
        "shrinkage": check_shrinkage,
        "leave-out": check_leave_one_out,
        "bootstrap": check_bootstrap_size,
        "small-areas": check_small_area_coverage,
        "recovery": recovery.check_recovery,
    }
    lines, passes = ["| Check | Case | Found | As it should be |", "|---|---|---|---|"], []
    for check, (_, cases, _) in CHECKS.items():
        for case in cases:
            files = [
                directory / name for name in list_batches() if name.startswith(f"{check}/{case}/")
            ]
            summary, passed = checks[check](case, pd.concat(map(pd.read_csv, files)), directory)
            lines.append(f"| {check} | {case} | {summary} | {'yes' if passed else 'NO'} |")
            passes.append(passed)
    print("\n".join(lines))
    if not all(passes):
        sys.exit(1)
    write_text(directory / "verdicts.md", "\n".join(lines) + "\n")
