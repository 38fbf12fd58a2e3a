"""The exit statuses of `hibermimo` and of `snakemake` in a checkout."""

import sys

from hibermimo.errors import DISK_FULL_MESSAGE, InputError, is_disk_full

EXIT_SUCCESS, EXIT_ERROR, EXIT_BAD_INPUT, EXIT_FAILED_FIT = 0, 1, 2, 3


def report_error(error: Exception) -> int:
    """Print the error's message without a traceback, and return the exit status for it."""
    print(f"hibermimo: {DISK_FULL_MESSAGE if is_disk_full(error) else error}", file=sys.stderr)
    return EXIT_BAD_INPUT if isinstance(error, InputError) else EXIT_ERROR
