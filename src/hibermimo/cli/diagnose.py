"""`hibermimo diagnose`: convergence diagnostics of draws from any sampler."""

from argparse import Namespace

from hibermimo.diagnostics.draws import read_draws
from hibermimo.diagnostics.table import build_diagnostics_table, summarise_diagnostics
from hibermimo.pipeline.exit_status import EXIT_SUCCESS
from hibermimo.spreadsheets import format_csv


def run_command(options: Namespace) -> int:
    """Print the summary table, or with `--csv` every statistic of every chain."""
    table = build_diagnostics_table(*read_draws(options.files))
    if options.csv:
        print(format_csv(table), end="")
        return EXIT_SUCCESS
    print(summarise_diagnostics(table).to_string(float_format="{:.4g}".format, na_rep="-"))
    print("\nEach test shows its worst chain, and --csv shows them all.")
    for value in table.loc[table["statistic"] == "gelman_rubin_multivariate", "value"]:
        print(f"Multivariate Gelman-Rubin factor: {value:.4g}")
    return EXIT_SUCCESS
