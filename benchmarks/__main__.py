"""Run each case with each tool and seed, check that the tools agree, and write one table.

A measurement is kept in results/benchmarks/, so that an interrupted run goes on from there.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from benchmarks.common import BENCHMARK_DIRECTORY, Measurement
from benchmarks.suites import SUITES, get_measurement, get_our_tools
from hibermimo.files import write_text


def compute_standardised_differences(ours: Measurement, theirs: Measurement) -> np.ndarray:
    """Return the absolute difference of each value between two tools, in combined errors."""
    return np.abs(np.subtract(ours.values, theirs.values)) / np.hypot(ours.errors, theirs.errors)


def compute_disagreement(ours: Measurement, theirs: Measurement) -> float:
    """Return the largest standardised difference, over the limit that 1 run in 1,000 exceeds."""
    return float(
        compute_standardised_differences(ours, theirs).max() / -ndtri(0.0005 / len(ours.values))
    )


def format_table(results: dict[tuple[str, str], list[Measurement]]) -> str:
    """Return the Markdown table of median measures, speed ratios and agreement."""
    lines = ["| Case | Measure | Ours | | Peer | | Ratio | Seeds | Same answer |"]
    lines.append("|---|---|---|--:|---|--:|--:|--:|---|")
    for (case, our_tool), (other_case, tool) in product(results, repeat=2):
        if case != other_case or our_tool not in get_our_tools(case) or tool in get_our_tools(case):
            continue
        both = results[case, our_tool], results[case, tool]
        shown = [np.median([result.shown for result in runs]) for runs in both]
        speed = [np.median([result.speed for result in runs]) for runs in both]
        pairs = list(zip(*both, strict=False))
        disagreement = np.median([compute_disagreement(*pair) for pair in pairs])
        agrees = "yes" if disagreement <= 1 else f"no ({disagreement:.1f} times the limit)"
        if getattr(SUITES[case], "APPROXIMATE", False):
            largest = max(compute_standardised_differences(*pair).max() for pair in pairs)
            agrees = f"off by {largest:.2f} standard errors"
        lines.append(
            f"| {case} | {SUITES[case].MEASURE} | {our_tool} | {shown[0]:.4g} "
            f"| {tool} | {shown[1]:.4g} "
            f"| {speed[0] / speed[1]:.1f} | {len(both[1])} | {agrees} |"
        )
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"default: all of {', '.join(SUITES)}")
    parser.add_argument("--tools", nargs="+", help="default: all")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--jobs", type=int, default=1, help="measurements at a time")
    parser.add_argument(
        "--out", type=Path, default=BENCHMARK_DIRECTORY.parent / "results" / "benchmarks"
    )
    options = parser.parse_args()
    with ProcessPoolExecutor(options.jobs) as pool:
        runs = {
            (case, tool): [
                pool.submit(get_measurement, options.out, case, tool, seed)
                for seed in range(1, options.seeds + 1)
            ]
            for case in options.cases or SUITES
            for tool in (*get_our_tools(case), *SUITES[case].CASES[case])
            if tool in (options.tools or [tool])
        }
        text = format_table(
            {key: [future.result() for future in futures] for key, futures in runs.items()}
        )
    write_text(options.out / "table.md", text)
    print(text)


if __name__ == "__main__":
    main()
