"""Run the validation matrix, write matrix.md and quantities.csv, and exit with 1 on a failure."""

import argparse
import logging
import math
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pandas as pd

from validation.matrix.designs import DESIGNS
from validation.matrix.families import FAMILIES
from validation.matrix.limits import REPLICATE_COUNT
from validation.matrix.simulation import list_scenarios, run_replicate
from validation.matrix.verdict import format_report, judge_records


def parse_arguments():
    """Parse the command line."""
    parser = argparse.ArgumentParser(prog="python -m validation.matrix", description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--designs", nargs="+", choices=DESIGNS, default=list(DESIGNS))
    parser.add_argument("--replicates", type=int, default=REPLICATE_COUNT)
    parser.add_argument("--cores", type=int, help="the number of processes, by default all cores")
    parser.add_argument("--judge-only", action="store_true", help="judge the stored records")
    arguments = parser.parse_args()
    if arguments.replicates < 1:
        parser.error(f"--replicates must be at least 1, not {arguments.replicates}")
    if not list_scenarios(arguments.families, arguments.designs):
        parser.error("none of --families runs under any of --designs")
    return arguments


def run_matrix(arguments):
    """Simulate and judge the selected scenarios, and return whether all pass."""
    directory = arguments.output_directory
    paths = {
        scenario: directory / "records" / f"{'-'.join(scenario)}.csv"
        for scenario in list_scenarios(arguments.families, arguments.designs)
    }
    if not arguments.judge_only:
        _simulate_scenarios(paths, arguments.replicates, arguments.cores)
    records = pd.concat(pd.read_csv(path, keep_default_na=False) for path in paths.values())
    quantities = judge_records(records)
    report = format_report(quantities)
    quantities.to_csv(directory / "quantities.csv", index=False)
    (directory / "matrix.md").write_text(report, encoding="utf-8")
    print(f"{report}\nThe replicates took {records['cpu_seconds'].sum() / 60:.1f} CPU minutes.")
    return (quantities["failure"] == "").all()


def _simulate_scenarios(paths, replicate_count, process_count):
    """Write the records of each scenario in `paths`, as soon as it ends."""
    # The records hold the statuses, so the fits' warnings are not logged.
    with ProcessPoolExecutor(process_count, initializer=logging.disable) as executor:
        futures = {
            (family, design): [
                executor.submit(run_replicate, family, design, index + 1)
                for index in range(math.ceil(replicate_count * FAMILIES[family].replicate_share))
            ]
            for family, design in paths
        }
        try:
            for scenario, path in paths.items():
                records = pd.concat(future.result() for future in futures.pop(scenario))
                path.parent.mkdir(parents=True, exist_ok=True)
                records.to_csv(path, index=False)
                seconds = records["cpu_seconds"].sum() / records["replicate"].nunique()
                print(f"{path.stem}: {seconds:.2f} CPU s per replicate", file=sys.stderr)
        finally:
            executor.shutdown(cancel_futures=True)


if __name__ == "__main__":
    sys.exit(0 if run_matrix(parse_arguments()) else 1)
