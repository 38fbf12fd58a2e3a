"""`hibermimo predict`: predictions of a stored fit for the rows of a table."""

import sys
from argparse import Namespace

import numpy as np

from hibermimo.api.queries import predict_table
from hibermimo.fitting.storage import load_result
from hibermimo.pipeline.exit_status import EXIT_FAILED_FIT, EXIT_SUCCESS
from hibermimo.readers.formats import read_sheet
from hibermimo.spreadsheets import format_csv


def run_command(options: Namespace) -> int:
    """Print the predictions as CSV, and warn of empty rows, which get no line."""
    result = load_result(options.model)
    encoder = result.model.encoder
    table = encoder.convert_sheet(read_sheet(options.table, encoder.read_request))
    print(format_csv(predict_table(result, None, table)), end="")
    row_numbers = table.cells.index
    if len(empty_rows := np.setdiff1d(np.arange(row_numbers[0], row_numbers[-1]), row_numbers)):
        print(
            f"hibermimo: {table.source}: {len(empty_rows):,} row(s) without data, the first of "
            f"them row {empty_rows[0]}, have no line. "
            "Delete them before pasting this beside the table.",
            file=sys.stderr,
        )
    return EXIT_FAILED_FIT if result.status == "failed" else EXIT_SUCCESS
